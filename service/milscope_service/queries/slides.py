"""Finding a slide's pixels, and deleting a slide."""

from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.parts import UNFINISHED, end_with_parts
from milscope.catalog.removals import RemovalKind, carry_out_removals, removal
from milscope.catalog.tables import CohortSlideRecord, JobRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Caller, Status
from milscope.schemas.base import Notice
from milscope.slides.content import slide_files
from milscope.slides.digest import state_on_disk
from milscope.storage.buckets import is_address
from milscope.storage.registered_slides import is_as_analysed, registered_path
from milscope_service.queries.jobs import FinishedJob
from milscope_service.queries.records import find_job, find_slide
from milscope_service.service import Service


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
        _withdraw_from_studies(session, slide.id, later_seconds)
        session.delete(slide)
    service.lookups.forget()
    service.audit.record(caller, "deleted", slide_id=slide_id)
    carry_out_removals(service.catalog, service.cache)
    service.catalog.wipe_deleted_rows()


def _withdraw_from_studies(session: Session, slide_id: str, later_seconds: float) -> None:
    """Stop the studies that are learning from the slide or scoring it, and erase it from finished ones."""
    cohorts = sa.select(CohortSlideRecord.cohort_id).filter_by(slide_id=slide_id, is_fixed=True)
    studies = session.scalars(sa.select(JobRecord).where(JobRecord.cohort_id.in_(cohorts))).all()
    message = "One of its slides was deleted. Retry the job to run it without that slide."
    stopped = [job.id for job in studies if job.status in UNFINISHED and job.kind != "analyse"]
    end_with_parts(session, stopped, Notice(code=ErrorCode.CONFLICT, message=message))
    session.add_all(removal(RemovalKind.STUDY, job.id) for job in studies)
    session.add_all(
        removal(RemovalKind.STUDY, job_id, later_seconds) for job_id in stopped
    )  # parts may write
