"""The FastAPI dependencies that routes share."""

from functools import partial
from typing import Annotated

from fastapi import Depends, Request
from fastapi.concurrency import run_in_threadpool

from milscope.catalog.projects import project_names
from milscope.catalog.scope import Scope, no_such_project
from milscope.catalog.tables import CohortRecord, JobRecord, SlideRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Caller
from milscope.schemas.projects import DEFAULT_PROJECT
from milscope_service.access import READING_METHODS
from milscope_service.resources.jobs import FinishedJob, finished_job
from milscope_service.resources.models import service_with_model
from milscope_service.resources.records import project_of
from milscope_service.resources.slides import StoredSlide, stored_slide
from milscope_service.service import Service

_OWNED: dict[str, type[SlideRecord | JobRecord | CohortRecord]] = {
    "slide_id": SlideRecord,
    "job_id": JobRecord,
    "cohort_id": CohortRecord,
}


async def _reach(request: Request) -> Service:
    """The service within its caller's projects. Every route gets it from here, and so knows of no others."""
    projects = request.state.caller.projects
    service: Service = request.app.state.service
    return service.within(Scope(projects, projects[0] if projects else DEFAULT_PROJECT))


ReachDep = Annotated[Service, Depends(_reach)]


async def _service(request: Request, service: ReachDep) -> Service:
    """Narrow the service to the one project that the request is about. Only a list may span several."""
    for parameter, table in _OWNED.items():
        if row_id := request.path_params.get(parameter):
            project = await service.recall((parameter, row_id), partial(project_of, service, table, row_id))
            return service.in_project(project) if project else service
    if named := request.state.project:
        if named not in await run_in_threadpool(project_names, service.catalog):
            raise no_such_project()
        return service.in_project(named)
    if model := request.path_params.get("name"):
        service = await run_in_threadpool(service_with_model, service, model)
    if request.method in READING_METHODS:
        return service
    if (projects := service.catalog.scope.projects) and projects[1:]:
        message = f"Name the `project` that this is for, one of: {', '.join(projects)}."
        raise MilscopeError(ErrorCode.INVALID_INPUT, message)
    return service.in_project(service.catalog.scope.home)


async def _whole_service(service: ReachDep) -> Service:
    if service.catalog.scope.projects is not None:
        raise MilscopeError(ErrorCode.FORBIDDEN, "This needs a token that reaches every project.")
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


ServiceDep = Annotated[Service, Depends(_service)]
WholeServiceDep = Annotated[Service, Depends(_whole_service)]
CallerDep = Annotated[Caller, Depends(_caller)]


async def _viewed_slide(slide_id: str, service: ServiceDep, caller: CallerDep) -> StoredSlide:
    slide = await service.recall(("slide", slide_id), lambda: stored_slide(service, slide_id))
    service.audit.viewed(caller, slide_id=slide.id)
    return slide


async def viewed_job(job_id: str, service: ServiceDep, caller: CallerDep) -> FinishedJob:
    job = await service.recall(("job", job_id), lambda: finished_job(service, job_id))
    service.audit.viewed(caller, slide_id=job.slide_id)
    return job


SlideDep = Annotated[StoredSlide, Depends(_viewed_slide)]
FinishedJobDep = Annotated[FinishedJob, Depends(viewed_job)]
