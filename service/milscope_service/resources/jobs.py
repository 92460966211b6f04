"""Making, reading and cancelling jobs."""

import json
from dataclasses import dataclass
from pathlib import Path

from starlette.concurrency import run_in_threadpool

from milscope.annotations.outline import Outline
from milscope.catalog.parts import end_with_parts
from milscope.catalog.tables import JobRecord, new_id
from milscope.catalog.worklist import list_job
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import (
    ANALYSE_SLIDE,
    HELD_OUT,
    RESULT_KINDS,
    Accepted,
    Job,
    JobOptions,
    JobRow,
    JobState,
    Status,
)
from milscope.schemas.cohorts import StudyAccepted
from milscope.schemas.result import Result
from milscope.schemas.studies import parse_study_job
from milscope.storage.model_store import default_model
from milscope_service.resources.records import find_job, find_slide, job_state, waiting_notice
from milscope_service.resources.studies import start_study
from milscope_service.service import Service

RESULT_IS_GONE = "This job's result is not in the data folder. Analyse the slide again."


@dataclass(frozen=True)
class FinishedJob:
    id: str
    slide_id: str
    slide_name: str
    model: str
    folder: Path  # for Analysis.load; it never changes


def check_options(service: Service, options: JobOptions) -> JobOptions:
    """Refuse what can be refused without opening the slide, and name the model."""
    model = options.model or default_model(service.settings)
    service.models.card(model)
    if options.outline is not None:
        Outline.parse(_as_text(options.outline))
    return options.model_copy(update={"model": model})


def new_job(slide_id: str, checked: JobOptions) -> JobRecord:
    return JobRecord(
        id=new_id(),
        kind=ANALYSE_SLIDE,
        slide_id=slide_id,
        payload=checked.model_dump(include={"model", "mpp", "precision", "detect_tissue", "quality_checks"}),
        attachment=None if checked.outline is None else _as_text(checked.outline),
        priority=checked.priority,
    )


def analyse_again(service: Service, slide_id: str, options: JobOptions) -> Accepted:
    """The newest job's model, pixel size, outline, tissue detection and checks hold unless they are given."""
    with service.catalog.statements() as session:
        newest_job_id = find_slide(session, slide_id).newest_job_id
        earlier = _options_of(find_job(session, newest_job_id, with_attachment=True))
    kept = {"model", "mpp", "outline", "detect_tissue", "quality_checks"} - options.model_fields_set
    return _add_job(service, slide_id, options.model_copy(update=earlier.model_dump(include=kept)))


def retry_job(service: Service, job_id: str) -> Accepted | StudyAccepted:
    with service.catalog.statements() as session:
        job = find_job(session, job_id, with_attachment=True)
    if not Status(job.status).has_ended:
        raise MilscopeError(ErrorCode.CONFLICT, f"This job is still {job.status}. Cancel it first, or wait.")
    if job.cohort_id:
        return start_study(service, job.cohort_id, parse_study_job(job.payload["options"]))
    if job.kind != ANALYSE_SLIDE:
        raise MilscopeError(ErrorCode.CONFLICT, f"This job is a part of {job.parent_id}. Retry that one.")
    return _add_job(service, str(job.slide_id), _options_of(job))


def cancel_job(service: Service, job_id: str) -> JobState:
    """The job and its parts end at once. Their workers notice when they next renew their leases."""
    with service.catalog.transaction() as session:
        end_with_parts(session, [job_id])
    _, row = _job_and_state(service, job_id)
    if row.status != Status.CANCELLED:
        raise MilscopeError(
            ErrorCode.CONFLICT, f"This job has already {row.status}: there is nothing to cancel."
        )
    return Job(**dict(row), result=None) if isinstance(row, JobRow) else row


async def read_job(service: Service, job_id: str) -> JobState:
    job, row = await run_in_threadpool(_job_and_state, service, job_id)
    if not isinstance(row, JobRow):
        return row
    return Job(
        **dict(row), result=await _read_result(service, job) if row.status == Status.SUCCEEDED else None
    )


def finished_job(service: Service, job_id: str) -> FinishedJob:
    with service.catalog.statements() as session:
        job = find_job(session, job_id)
        if job.kind not in RESULT_KINDS:
            raise MilscopeError(ErrorCode.CONFLICT, f"This is for a slide's analysis, not a {job.kind} job.")
        slide = find_slide(session, str(job.slide_id))
    if job.status != Status.SUCCEEDED:
        raise MilscopeError(ErrorCode.CONFLICT, f"This job has no result: its status is {job.status}.")
    return FinishedJob(job.id, slide.id, slide.name, job.payload["model"], result_folder(service, job))


def result_folder(service: Service, job: JobRecord) -> Path:
    """Where a slide's result lies. A held-out one is among its study's files."""
    if job.kind == HELD_OUT:
        return service.folder.root / str(job.payload["folder"])
    return service.folder.result(str(job.slide_id), job.id, job.attempts)


def _as_text(outline: object) -> str:
    return json.dumps(outline, separators=(",", ":"))  # no longer than what was sent


def _options_of(job: JobRecord) -> JobOptions:
    return JobOptions(**job.payload, priority=job.priority, outline=json.loads(job.attachment or "null"))


def _add_job(service: Service, slide_id: str, options: JobOptions) -> Accepted:
    job = new_job(slide_id, check_options(service, options))
    with service.catalog.transaction() as session:
        list_job(find_slide(session, slide_id, lock=True), job)
        session.add(job)
    service.lookups.forget()
    service.waking.run_soon()
    return Accepted(slide_id=slide_id, job_id=job.id)


def _job_and_state(service: Service, job_id: str) -> tuple[JobRecord, JobState]:
    with service.catalog.statements() as session:
        job = find_job(session, job_id)
    return job, job_state(job, waiting_notice(service.catalog, [job]))


async def _read_result(service: Service, job: JobRecord) -> Result:
    text = await service.cache.get(str(job.slide_id), job.id)
    if text is None:
        path = result_folder(service, job) / "result.json"
        try:
            text = await run_in_threadpool(path.read_bytes)
        except FileNotFoundError as error:
            raise MilscopeError(ErrorCode.NOT_FOUND, RESULT_IS_GONE) from error
        await service.cache.put(str(job.slide_id), job.id, text)
    result = Result.model_validate_json(text)
    maps = f"{service.settings.path_prefix}/jobs/{job.id}/maps"
    branches = [
        branch.model_copy(update={"map": f"{maps}/attention_{branch.number}.png"})
        for branch in result.branches
    ]
    return result.model_copy(update={"branches": branches})
