"""The list of slides as summary.csv."""

from milscope.results.summary_csv import SummaryRow, summary_csv
from milscope.schemas.api import SlideRow
from milscope.schemas.base import Notice
from milscope.schemas.result import Result
from milscope_service.queries.jobs import RESULT_IS_GONE
from milscope_service.queries.worklist import SlideFilter, all_slides
from milscope_service.service import Service


def worklist_csv(service: Service, wanted: SlideFilter) -> bytes:
    return summary_csv(_summary_row(service, slide) for slide in all_slides(service.catalog, wanted))


def _summary_row(service: Service, slide: SlideRow) -> SummaryRow:
    """A slide's last result, as the list shows it, or else how its newest job stands."""
    newest, job = slide.job, slide.result_job
    if job is None:
        return SummaryRow(slide.name, error=newest.error, job_id=newest.id, job_status=newest.status)
    try:
        text = (service.folder.result(slide.id, job.id, job.attempts) / "result.json").read_bytes()
    except FileNotFoundError:
        return SummaryRow(slide.name, error=Notice(code="not_found", message=RESULT_IS_GONE), job_id=job.id)
    newer_status = None if newest.id == job.id else newest.status
    return SummaryRow(slide.name, Result.model_validate_json(text), job_id=job.id, newer_status=newer_status)
