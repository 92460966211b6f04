"""Finding a slide's pixels, and deleting a slide."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.database import ROW_ONLY
from milscope.catalog.parts import UNFINISHED, end_with_parts
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import CohortRecord, CohortSlideRecord, JobRecord, SlideRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import RESULT_KINDS, Caller, Status
from milscope.schemas.base import Notice
from milscope.slides.content import slide_files
from milscope.slides.digest import state_on_disk
from milscope.storage.buckets import is_address
from milscope.storage.registered_slides import is_as_analysed, registered_path
from milscope_service.resources.cohort_tables import rows_naming
from milscope_service.resources.erasing import carry_out_removals
from milscope_service.resources.jobs import FinishedJob
from milscope_service.resources.records import find_job, find_slide
from milscope_service.service import Service

_STOPPED = Notice(
    code=ErrorCode.CONFLICT,
    message="One of its slides was deleted. Retry the job to run it without that slide.",
)
_ERASED_ERROR = "It failed. Its message was erased when one of its slides was deleted. Retry the job."


@dataclass(frozen=True)
class StoredSlide:
    id: str
    name: str
    path: Path  # what open_slide takes
    mpp: float | None  # the user's value for the newest job
    version: str  # changes if the pixels do


def stored_slide(service: Service, slide_id: str) -> StoredSlide:
    with service.catalog.statements() as session:
        slide = find_slide(session, slide_id)
        mpp = find_job(session, slide.newest_job_id).payload["mpp"]
    if slide.registered:
        path = registered_path(service.settings, slide.path)
        return StoredSlide(slide.id, slide.name, path, mpp, version=state_on_disk([path]))
    return StoredSlide(slide.id, slide.name, service.folder.root / slide.path, mpp, version=str(slide.sha256))


def check_maps_fit_slide(service: Service, job: FinishedJob) -> None:
    """A registered file can be overwritten, and no map may be drawn on tissue that it did not come from."""
    with service.catalog.statements() as session:
        slide = find_slide(session, job.slide_id)
    if not slide.registered:
        return
    try:
        files = slide_files(registered_path(service.settings, slide.path))
    except MilscopeError:
        return  # then no tissue is shown either
    if not is_as_analysed(job.folder, files):
        raise MilscopeError(
            ErrorCode.CONFLICT,
            "The slide's file has been written since this analysis, so its maps may not fit the tissue. "
            "Analyse the slide again.",
        )


def delete_slide(service: Service, slide_id: str, caller: Caller) -> None:
    is_leased = sa.exists().where(
        JobRecord.slide_id == slide_id,
        JobRecord.status.not_in([Status.SUCCEEDED, Status.FAILED]),
        JobRecord.lease_until > service.catalog.now,
    )
    later_seconds = service.settings.lease_seconds
    with service.catalog.statements() as session:
        slide = find_slide(session, slide_id)
    names = rows_naming(service, slide)
    with service.catalog.transaction() as session:
        slide = find_slide(session, slide_id, lock=True)
        remains = {RemovalKind.RESULTS: slide.id, RemovalKind.CACHE: slide.id}
        if slide.sha256:
            remains |= {RemovalKind.PIXELS: slide.sha256, RemovalKind.FEATURES: slide.sha256}
        if is_address(slide.path):
            remains[RemovalKind.COPY] = slide.path
        session.add_all(removal(kind, key) for kind, key in remains.items())
        # What is under way may still write: a request for a picture, or a worker that dies before tidying.
        again = remains if session.scalar(sa.select(is_leased)) else {RemovalKind.CACHE: slide.id}
        session.add_all(removal(kind, key, later_seconds) for kind, key in again.items())
        _withdraw_from_cohorts(session, slide, names, later_seconds)
        session.delete(slide)
    service.lookups.forget()
    service.audit.record(caller, "deleted", slide_id=slide_id)
    carry_out_removals(service)
    service.catalog.wipe_deleted_rows()


def _withdraw_from_cohorts(
    session: Session, slide: SlideRecord, names: dict[str, set[str]], later_seconds: float
) -> None:
    """`names` are those of each cohort's table that may mean the slide."""
    own_links = sa.select(CohortSlideRecord).filter_by(slide_id=slide.id)
    concerned = {*names, *(link.cohort_id for link in session.scalars(own_links))}
    # Slides are locked first, then cohorts, then jobs. In any other order two requests could deadlock.
    in_order = sa.select(CohortRecord.id).where(CohortRecord.id.in_(concerned)).order_by(CohortRecord.id)
    cohort_ids = session.scalars(in_order.with_for_update(**ROW_ONLY)).all()
    for cohort_id in cohort_ids:
        session.add(removal(RemovalKind.NAMES, cohort_id))
        for name in names.get(cohort_id, ()):
            if not session.get(CohortSlideRecord, (cohort_id, name)):
                session.add(
                    CohortSlideRecord(cohort_id=cohort_id, name=name, slide_id=slide.id, is_fixed=False)
                )
    links = session.scalars(own_links).all()
    _withdraw_from_studies(session, {link.cohort_id for link in links if link.is_fixed}, later_seconds)
    twins = sa.select(SlideRecord.id).filter_by(name=slide.name, sha256=slide.sha256)
    has_twin = bool(slide.sha256 and session.scalar(twins.where(SlideRecord.id != slide.id).limit(1)))
    for link in links:  # the same file, sent twice, takes its place
        link.deleted_at, link.is_fixed = time.time(), link.is_fixed and not has_twin
    session.flush()


def _withdraw_from_studies(session: Session, cohort_ids: Collection[str], later_seconds: float) -> None:
    """Stop the studies that are learning from the slide or scoring it, and erase it from the others."""
    studies = session.scalars(sa.select(JobRecord).where(JobRecord.cohort_id.in_(cohort_ids))).all()
    for job in studies:
        if job.error and job.error["message"] != _STOPPED.message:  # it may quote any slide or annotation
            job.error = {"code": job.error["code"], "message": _ERASED_ERROR}
    stopped = [job.id for job in studies if job.status in UNFINISHED and job.kind != "analyse"]
    end_with_parts(session, stopped, _STOPPED)
    parts = sa.delete(JobRecord).where(JobRecord.parent_id.in_([job.id for job in studies]))
    session.execute(parts.where(JobRecord.kind.not_in(RESULT_KINDS)))  # with their paths and their errors
    session.add_all(removal(RemovalKind.STUDY, job.id) for job in studies)
    session.add_all(removal(RemovalKind.STUDY, it, later_seconds) for it in stopped)  # parts may still write
