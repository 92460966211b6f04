"""Starting and listing the jobs on a cohort, and finding their files."""

from functools import partial
from pathlib import Path
from typing import TypeVar

import sqlalchemy as sa
from pydantic import BaseModel, ValidationError

from milscope.catalog.parts import locked_slides
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import JobRecord, new_id
from milscope.cohorts.labels import read_cohort, read_cohort_for, read_whole_cohort_for
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Caller, Page, Status
from milscope.schemas.cohorts import STUDY_KINDS, Study, StudyAccepted
from milscope.schemas.studies import AnalyseJob, EvaluateJob, StudyJob, TrainJob, parse_study_job
from milscope.storage.model_store import default_model
from milscope_service.resources.cohort_reading import ReadLabels, read_against_catalog
from milscope_service.resources.cohort_tables import restore_returned_names
from milscope_service.resources.cohorts import check_revision, find_cohort
from milscope_service.resources.matching import record_matches
from milscope_service.resources.models import check_encoder_name, check_name_is_free
from milscope_service.resources.records import find_job, study_state, waiting_notice
from milscope_service.service import Service

Parsed = TypeVar("Parsed", bound=BaseModel)


def start_study(
    service: Service, cohort_id: str, options: StudyJob, seen: int | None = None
) -> StudyAccepted:
    """Check a study as far as possible without opening a slide, and queue it.

    The study gets a snapshot of the cohort, so later changes do not affect it.
    """
    check_encoder_name(options.encoder or "", "Give a short name or a hub repository.")
    restore_returned_names(service, cohort_id)
    with service.catalog.statements() as session:
        cohort = find_cohort(session, cohort_id)
    check_revision(cohort, seen)
    given = cohort.options | options.model_dump(mode="json", exclude_unset=True)
    if not isinstance(options, TrainJob):
        given["model"] = options.model or default_model(service.settings)
    if not isinstance(options, AnalyseJob | EvaluateJob):
        service.models.check_name(options.name, replace=options.replace)
    reading = read_against_catalog(service, cohort, given, _label_reader(service, parse_study_job(given)))
    if not (reading.problems or reading.inputs.files):
        reading.problems.add("None of its slides is left.")
    reading.problems.refuse_if_any(Path(cohort.table_name))

    job = JobRecord(
        id=new_id(),
        kind=options.kind,
        cohort_id=cohort_id,
        payload={"options": given, "revision": cohort.revision},
        attachment=reading.inputs.model_dump_json(),
        priority=options.priority,
    )
    slide_ids = reading.inputs.slide_ids
    with service.catalog.transaction() as session:
        if locked_slides(session, list(slide_ids.values())).keys() != set(slide_ids.values()):
            raise MilscopeError(ErrorCode.CONFLICT, "One of the cohort's slides was just deleted. Try again.")
        check_revision(find_cohort(session, cohort_id, lock=True), cohort.revision)
        check_name_is_free(session, given.get("name"))
        record_matches(session, cohort_id, slide_ids, fix=True)
        session.add_all([job, removal(RemovalKind.STUDY, job.id)])
    service.waking.run_soon()
    return StudyAccepted(cohort_id=cohort_id, job_id=job.id)


def list_studies(service: Service, cohort_id: str, offset: int, limit: int) -> Page[Study]:
    own = JobRecord.cohort_id == cohort_id
    newest_first = sa.select(JobRecord).where(own).order_by(JobRecord.created_at.desc(), JobRecord.id)
    with service.catalog.statements() as session:
        find_cohort(session, cohort_id)
        total = session.execute(sa.select(sa.func.count()).where(own)).scalar_one()
        jobs = session.scalars(newest_first.offset(offset).limit(limit)).all()
    waiting = waiting_notice(service.catalog, jobs)
    return Page(items=[study_state(job, waiting) for job in jobs], total=total, offset=offset, limit=limit)


def is_study(service: Service, job_id: str) -> bool:
    with service.catalog.statements() as session:
        return find_job(session, job_id).kind in STUDY_KINDS


def study_file(service: Service, caller: Caller, job_id: str, name: str) -> bytes:
    with service.catalog.statements() as session:
        job = find_job(session, job_id)
    if job.kind not in STUDY_KINDS:
        raise MilscopeError(ErrorCode.CONFLICT, f"This is for a job on a cohort, not a {job.kind} job.")
    if job.status != Status.SUCCEEDED:
        raise MilscopeError(ErrorCode.CONFLICT, f"This job has no result: its status is {job.status}.")
    service.audit.record(caller, "viewed", job_id=job.id)
    try:
        return (service.folder.result(job.id, job.id, job.attempts) / name).read_bytes()
    except FileNotFoundError as error:
        raise MilscopeError(ErrorCode.NOT_FOUND, f"This {job.kind} job has no {name}.") from error


def parsed_study_file(
    service: Service, caller: Caller, job_id: str, name: str, schema: type[Parsed]
) -> Parsed:
    try:
        return schema.model_validate_json(study_file(service, caller, job_id, name))
    except ValidationError as error:
        message = f"This job's {name} is damaged. Restore it from a backup, or retry the job."
        raise MilscopeError(ErrorCode.CONFLICT, message) from error


def _label_reader(service: Service, options: StudyJob) -> ReadLabels | None:
    """Return the function that reads the labels as this kind of study will."""
    if isinstance(options, TrainJob):
        return partial(read_cohort, classes=[*options.classes, *filter(None, [options.negative_class])])
    card = service.models.card(str(options.model))
    if isinstance(options, EvaluateJob):
        return partial(read_cohort_for, card, is_for_testing=True)
    return None if isinstance(options, AnalyseJob) else partial(read_whole_cohort_for, card)
