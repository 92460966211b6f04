"""The slides that a search for similar tiles may look at, and those that it may show."""

from collections import defaultdict
from contextlib import suppress

import sqlalchemy as sa

from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.errors import MilscopeError
from milscope.schemas.api import RESULT_KINDS, Status
from milscope.stored_features.answers import SimilarTiles
from milscope.stored_features.likeness import StoredResult
from milscope_service.resources.jobs import FinishedJob, finished_job, result_folder
from milscope_service.resources.records import find_slide
from milscope_service.resources.slides import check_maps_fit_slide
from milscope_service.service import Service


def results_of_other_slides(service: Service, job: FinishedJob) -> list[list[StoredResult]]:
    """Each slide's results, newest first. Copies of one file count as one slide.

    They come from the catalog, because a deleted slide's features can stay on disk for a while.
    """
    newest_first = (
        sa.select(JobRecord, SlideRecord.name, SlideRecord.sha256)
        .join(SlideRecord)
        .where(JobRecord.kind.in_(RESULT_KINDS), JobRecord.status == Status.SUCCEEDED)
        .order_by(JobRecord.created_at.desc())
    )
    by_content = defaultdict(list)
    with service.catalog.statements() as session:
        own = find_slide(session, job.slide_id)
        for other, name, sha256 in session.execute(newest_first):
            result = StoredResult(str(other.slide_id), name, other.id, result_folder(service, other))
            by_content[sha256 or other.slide_id].append(result)
    by_content.pop(own.sha256 or own.id, None)
    return list(by_content.values())


def without_outdated_matches(service: Service, found: SimilarTiles) -> SimilarTiles:
    """Leave out slides that were deleted during the search, and those whose file has been overwritten."""
    current = set()
    for job_id in {match.job_id for match in found.matches}:
        with suppress(MilscopeError):
            check_maps_fit_slide(service, finished_job(service, job_id))
            current.add(job_id)
    return found.model_copy(update={"matches": [each for each in found.matches if each.job_id in current]})
