"""Taking a slide into the catalog with a result that was computed without the service."""

import shutil
import time
from pathlib import Path

from milscope.catalog.leases import Success
from milscope.catalog.tables import JobRecord, new_id
from milscope.results.analysis import Analysis
from milscope.schemas.api import Accepted, JobOptions, Summary
from milscope.slides.content import content_sha256, entry_file, slide_files
from milscope.storage.atomic import publish
from milscope.storage.scratch import scratch_folder
from milscope_service.ingest.new_slides import add_staged, new_slide
from milscope_service.queries.jobs import new_job
from milscope_service.service import Service


def add_local_result(service: Service, slide_path: Path, analysis: Analysis, summary: Summary) -> Accepted:
    """The slide is copied into the data folder, as an upload is. Its one job has already succeeded."""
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
