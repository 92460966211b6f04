"""Jobs: following, cancelling and retrying."""

from collections.abc import AsyncIterable, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from typing import Annotated, TypeVar

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from fastapi.sse import EventSourceResponse

from milscope.errors import MilscopeError
from milscope.schemas.api import Accepted, Caller, Job, JobRow, JobState, Page
from milscope.schemas.cohorts import Study, StudyAccepted
from milscope_service.access import identify
from milscope_service.dependencies import CallerDep, ServiceDep
from milscope_service.resources import jobs, worklist
from milscope_service.resources.job_watch import JobWatch
from milscope_service.service import Service

AnyAccepted = TypeVar("AnyAccepted", bound=Accepted | StudyAccepted)


@asynccontextmanager
async def _watching_jobs(app: FastAPI) -> AsyncIterator[None]:
    app.state.job_watch = JobWatch(app.state.service)
    yield


router = APIRouter(prefix="/jobs", tags=["jobs"], lifespan=_watching_jobs)


def located(accepted: AnyAccepted, response: Response, service: Service) -> AnyAccepted:
    response.headers["Location"] = f"{service.settings.path_prefix}/jobs/{accepted.job_id}"
    return accepted


@router.get("")
def list_jobs(
    query: Annotated[worklist.JobQuery, Query()], service: ServiceDep
) -> Page[JobRow | Study | JobState]:
    """Slides' analyses, unless `kind` says otherwise. Newest first, with summaries in place of results."""
    return worklist.list_jobs(service.catalog, query)


@router.get("/{job_id}")
async def read_job(job_id: str, service: ServiceDep, caller: CallerDep) -> Job | Study | JobState:
    return _shown(await jobs.read_job(service, job_id), service, caller)


def _shown(job: JobState, service: Service, caller: Caller) -> JobState:
    """Return the job. If it holds a result, log that the caller has seen it."""
    if isinstance(job, Job) and job.result:
        service.audit.viewed(caller, slide_id=job.slide_id)
    elif isinstance(job, Study) and job.status.has_ended:  # its problems name slides
        service.audit.viewed(caller, cohort_id=job.cohort_id)
    return job


@router.get("/{job_id}/events", response_class=EventSourceResponse)
async def follow_job(
    job: Annotated[JobState, Depends(read_job)], request: Request, service: ServiceDep
) -> AsyncIterable[Job | Study | JobState]:
    """The job now and at each change, until it ends. If the stream ends sooner, ask again."""
    yield job
    if job.status.has_ended:
        return
    async with aclosing(request.app.state.job_watch.follow(job.id)) as states:
        async for latest in states:
            try:
                caller = await identify(service, request)  # the token may since be revoked
            except MilscopeError:
                return  # the next request is told why
            if latest is not job and latest != job:
                yield _shown(latest, service, caller)
            if (job := latest).status.has_ended:
                return


@router.post("/{job_id}/cancel")
def cancel_job(job_id: str, service: ServiceDep, caller: CallerDep) -> Job | Study | JobState:
    job = jobs.cancel_job(service, job_id)
    service.audit.record(caller, "cancelled", job_id=job.id, **job.model_dump(include={"slide_id"}))
    return job


@router.post("/{job_id}/retry", status_code=202)
def retry_job(job_id: str, response: Response, service: ServiceDep) -> Accepted | StudyAccepted:
    """A new job with the options of one that has ended. It reuses the features stored so far."""
    return located(jobs.retry_job(service, job_id), response, service)
