"""Taking a slide into the catalog, with its first job."""

import os
import re
import shutil
import time
import unicodedata
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.leases import Success
from milscope.catalog.removals import RemovalKind, content_locked, removal
from milscope.catalog.scope import Scope
from milscope.catalog.tables import JobRecord, SlideRecord, new_id
from milscope.catalog.worklist import list_job, list_result, name_columns
from milscope.results.analysis import Analysis
from milscope.schemas.api import Accepted, JobOptions, Registration, Summary
from milscope.settings import Settings
from milscope.slides.archive import is_zip, unpack_slide
from milscope.slides.content import content_sha256, entry_file, slide_files
from milscope.storage import buckets
from milscope.storage.atomic import publish
from milscope.storage.free_space import require_room
from milscope.storage.registered_slides import registered_path
from milscope.storage.scratch import scratch_folder
from milscope_service.resources.jobs import check_options, new_job
from milscope_service.service import Service

_LONGEST_NAME = 255


def add_upload(
    service: Service, slide_id: str, name: str, file: Path, checked: JobOptions, sha256: str | None = None
) -> Accepted:
    """Store an uploaded slide. `file` is left in place, so that a resumable upload survives a failure."""
    with scratch_folder(service.folder) as staged:
        if is_zip(file):
            entry, sha256 = unpack_slide(file, staged), None
        else:
            entry = staged / stored_name(name)
            _link_or_copy(file, entry)
        sha256 = sha256 or content_sha256(entry)
        slide = new_slide(slide_id, name, [file], registered=False, sha256=sha256)
        return add_staged(service, slide, new_job(slide.id, checked), staged, entry)


def add_staged(service: Service, slide: SlideRecord, job: JobRecord, staged: Path, entry: Path) -> Accepted:
    """Record a slide whose files fill the scratch folder `staged`; `entry` is the one to open."""
    sha256 = str(slide.sha256)
    undo = removal(RemovalKind.PIXELS, sha256)
    with content_locked(service.folder):
        with service.catalog.transaction() as session:
            session.add(undo)  # carried out if this process dies before the slide is recorded
        slide.path = str(_store_once(service, sha256, staged, entry).relative_to(service.folder.root))
        with service.catalog.transaction() as session:
            session.delete(undo)
            accepted = _add_with_job(session, slide, job)
    service.waking.run_soon()
    return accepted


def add_registered(service: Service, registration: Registration) -> Accepted:
    """Record a slide where it lies. A worker reads it afresh for each analysis, because it may change."""
    if buckets.is_address(registration.path):
        slide = _slide_in_bucket(service.settings, registration.path)
    else:
        path = registered_path(service.settings, registration.path)
        slide = new_slide(new_id(), path.name, slide_files(path), registered=True, path=registration.path)
    checked = check_options(service, registration)
    with service.catalog.transaction() as session:
        accepted = _add_with_job(session, slide, new_job(slide.id, checked))
    service.waking.run_soon()
    return accepted


def _slide_in_bucket(settings: Settings, address: str) -> SlideRecord:
    address = buckets.listed_address(settings, address)
    with buckets.connected(settings, address) as client:
        objects = buckets.slide_objects(client, settings, address)
    slide = new_slide(new_id(), address, [], registered=True, path=address)
    slide.size_bytes = sum(each.size_bytes for each in objects)
    require_room(settings, slide.size_bytes)
    return slide


def _store_once(service: Service, sha256: str, staged: Path, entry: Path) -> Path:
    same_content = (
        sa.select(SlideRecord.path, SlideRecord.project).filter_by(sha256=sha256, registered=False).distinct()
    )
    with service.catalog.within(Scope()).statements() as session:  # projects share the bytes
        stored = [(service.folder.root / path, project) for path, project in session.execute(same_content)]
    twins = [path for path, _ in stored if path.exists()]
    own = {path for path, project in stored if project == service.settings.project}
    for twin in twins:
        # A name from a zip may be a patient's, which messages must not show to another project.
        if twin.name == entry.name or (twin in own and twin.suffix == entry.suffix):
            return twin
    if twins and twins[0].is_file() and list(staged.iterdir()) == [entry]:
        # Some formats are known by their suffix, so the same bytes get a second name.
        entry.unlink()
        _link_or_copy(twins[0], entry)
    home = service.folder.pixels(sha256) / new_id()
    home.parent.mkdir(exist_ok=True)
    publish(staged, home)
    return home / entry.relative_to(staged)


def _link_or_copy(source: Path, target: Path) -> None:
    try:
        os.link(source, target)
    except OSError:  # some network file systems have no hard links
        shutil.copyfile(source, target)


def new_slide(slide_id: str, name: str, files: list[Path], **fields: object) -> SlideRecord:
    size_bytes = sum(file.stat().st_size for file in files)
    name = display_name(name)
    return SlideRecord(id=slide_id, name=name, size_bytes=size_bytes, **name_columns(name), **fields)


def _add_with_job(session: Session, slide: SlideRecord, job: JobRecord) -> Accepted:
    list_job(slide, job)
    session.add(slide)
    session.flush()
    session.add(job)
    if job.summary:  # it was computed without the service
        list_result(session, job.id, Summary.model_validate(job.summary))
    return Accepted(slide_id=slide.id, job_id=job.id)


def display_name(sent: str) -> str:
    """A file's name is its user's text: it is shown and searched, and never becomes a path."""
    last_part = re.split(r"[/\\]", sent)[-1]
    # Control and formatting characters could hide or reorder what a list shows.
    name = "".join(c for c in last_part if unicodedata.category(c) not in ("Cc", "Cf", "Cs")).strip()
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME - 21]}…{name[-20:]}"
    return name or "slide"


def stored_name(sent: str) -> str:
    suffix = re.search(r"\.[a-z0-9]{1,10}$", display_name(sent).lower())
    return f"slide{suffix[0] if suffix else ''}"


def add_local_result(service: Service, slide_path: Path, analysis: Analysis, summary: Summary) -> Accepted:
    """Add a slide with a result that was computed without the service. It is stored as an upload is."""
    entry, files = entry_file(slide_path), slide_files(slide_path)
    slide = new_slide(new_id(), slide_path.name, files, registered=False, sha256=content_sha256(entry))
    job = _succeeded_job(slide.id, analysis, summary)
    result_folder = service.folder.result(slide.id, job.id, job.attempts)
    try:
        with scratch_folder(service.folder) as staged:
            analysis.save(staged)
            result_folder.parent.mkdir()
            publish(staged, result_folder)
        with scratch_folder(service.folder) as staged:
            for file in files:
                copy = staged / file.relative_to(entry.parent)
                copy.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, copy)
            return add_staged(service, slide, job, staged, staged / entry.name)
    except BaseException:
        shutil.rmtree(result_folder.parent, ignore_errors=True)
        raise


def _succeeded_job(slide_id: str, analysis: Analysis, summary: Summary) -> JobRecord:
    made = analysis.result.provenance
    mpp = made.mpp if made.mpp_source == "user" else None
    options = JobOptions(
        mpp=mpp, **made.model_dump(include={"model", "precision", "detect_tissue", "quality_checks"})
    )
    job = new_job(slide_id, options)
    job.attempts, job.created_at, job.started_at = 1, time.time(), time.time()
    for column, value in Success(summary, summary.tile_count).columns().items():
        setattr(job, column, value)
    return job
