"""Cohorts, the studies on them, and a finished study's files."""

from typing import Annotated, Any

from fastapi import APIRouter, Body, File, Query, Response

from milscope.reports.schema import PairedComparison, Report
from milscope.reports.study_folder import INDEX, PREDICTIONS, REPORT_JSON, StudyIndex
from milscope.schemas.api import Page
from milscope.schemas.cohorts import (
    Cohort,
    CohortChange,
    CohortRow,
    LabelChanges,
    Study,
    StudyAccepted,
    StudySlide,
)
from milscope.schemas.studies import StudyJob
from milscope_service.dependencies import CallerDep, ServiceDep
from milscope_service.ingest.new_cohorts import CohortForm, TablesForm, add_cohort, replace_tables
from milscope_service.resources import cohorts, studies
from milscope_service.routes.jobs import located

router = APIRouter(tags=["cohorts"])

Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=500)]


def _answering(media_type: str) -> dict[str, Any]:
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}}}


@router.post("/cohorts", status_code=201)
def create_cohort(
    form: Annotated[CohortForm, File()], response: Response, service: ServiceDep, caller: CallerDep
) -> Cohort:
    """Send a label table. It is kept even if rows have problems: the answer lists them all."""
    cohort_id = add_cohort(service, form)
    service.audit.record(caller, "added", cohort_id=cohort_id)
    response.headers["Location"] = f"{service.settings.path_prefix}/cohorts/{cohort_id}"
    return cohorts.read_cohort(service, cohort_id)


@router.get("/cohorts")
def list_cohorts(service: ServiceDep, offset: Offset = 0, limit: Limit = 50) -> Page[CohortRow]:
    """List the cohorts, newest first."""
    return cohorts.list_cohorts(service, offset, limit)


@router.get("/cohorts/{cohort_id}")
def read_cohort(cohort_id: str, service: ServiceDep, caller: CallerDep) -> Cohort:
    """The table's rows, matched to the slides that the service has now."""
    cohort = cohorts.read_cohort(service, cohort_id)
    service.audit.viewed(caller, cohort_id=cohort_id)
    return cohort


@router.get("/cohorts/{cohort_id}/summary")
def read_cohort_summary(cohort_id: str, service: ServiceDep) -> CohortRow:
    """The cohort without its rows. It is quick to read, and its revision shows whether they have changed."""
    return cohorts.read_summary(service, cohort_id)


@router.get("/slides/{slide_id}/cohorts")
def list_cohorts_of_slide(slide_id: str, service: ServiceDep) -> list[CohortRow]:
    """The cohorts that name this slide."""
    return cohorts.cohorts_using(service, slide_id)


@router.patch("/cohorts/{cohort_id}/tables")
def replace_cohort_tables(
    cohort_id: str, form: Annotated[TablesForm, File()], service: ServiceDep, caller: CallerDep
) -> Cohort:
    """Replace the table, the table of slides, or both. Options, corrections and studies are kept."""
    replace_tables(service, cohort_id, form)
    service.audit.record(caller, "replaced the table", cohort_id=cohort_id)
    return cohorts.read_cohort(service, cohort_id)


@router.patch("/cohorts/{cohort_id}")
def change_cohort(cohort_id: str, change: CohortChange, service: ServiceDep, caller: CallerDep) -> Cohort:
    """Rename the cohort, or change how its table is read, such as its target."""
    cohorts.change_cohort(service, cohort_id, change)
    service.audit.record(caller, "changed", cohort_id=cohort_id)
    return cohorts.read_cohort(service, cohort_id)


@router.patch("/cohorts/{cohort_id}/labels")
def correct_labels(cohort_id: str, changes: LabelChanges, service: ServiceDep, caller: CallerDep) -> Cohort:
    """Correct rows' labels or other cells. Earlier studies keep the labels that they had."""
    cohorts.correct_labels(service, cohort_id, changes)
    service.audit.record(caller, "corrected labels", cohort_id=cohort_id)
    return cohorts.read_cohort(service, cohort_id)


@router.delete("/cohorts/{cohort_id}", status_code=204)
def delete_cohort(cohort_id: str, service: ServiceDep, caller: CallerDep) -> None:
    """Erase the cohort with its studies, reports and held-out results. Slides and models stay."""
    cohorts.delete_cohort(service, cohort_id)
    service.audit.record(caller, "deleted", cohort_id=cohort_id)


@router.post("/cohorts/{cohort_id}/jobs", status_code=202)
def start_study(
    cohort_id: str,
    options: Annotated[StudyJob, Body()],
    response: Response,
    service: ServiceDep,
    caller: CallerDep,
    revision: Annotated[int | None, Query(description="If given, the cohort must still be at it.")] = None,
) -> StudyAccepted:
    """Start a study: train, evaluate, analyse or distil. If the table has problems, the error lists them."""
    accepted = studies.start_study(service, cohort_id, options, revision)
    service.audit.record(caller, "started", cohort_id=cohort_id, job_id=accepted.job_id)
    return located(accepted, response, service)


@router.get("/cohorts/{cohort_id}/jobs")
def list_studies(
    cohort_id: str, service: ServiceDep, caller: CallerDep, offset: Offset = 0, limit: Limit = 50
) -> Page[Study]:
    """List the cohort's studies, newest first, each with its progress or its main scores."""
    page = studies.list_studies(service, cohort_id, offset, limit)
    service.audit.viewed(caller, cohort_id=cohort_id)
    return page


@router.get("/jobs/{job_id}/slides")
def study_slides(job_id: str, service: ServiceDep, caller: CallerDep) -> list[StudySlide]:
    """A finished study's slides, with the labels that it used and the job of each one's own result."""
    return studies.parsed_study_file(service, caller, job_id, INDEX, StudyIndex).slides


@router.get("/jobs/{job_id}/report.json", **_answering("application/json"))
def study_report(job_id: str, service: ServiceDep, caller: CallerDep) -> Response:
    """Every figure of a study's report.html."""
    return Response(studies.study_file(service, caller, job_id, REPORT_JSON), media_type="application/json")


@router.get("/jobs/{job_id}/comparison")
def compare_studies(
    job_id: str,
    against: Annotated[str, Query(description="The other study's job.", max_length=100)],
    service: ServiceDep,
    caller: CallerDep,
) -> PairedComparison:
    """A paired test of two studies' main scores, on the patients that both held out.

    It is refused where they have other targets, or where one has no held-out scores, as an analysis has none.
    """
    from milscope.reports.comparing import compare  # SciPy is slow to import

    return compare(
        *(studies.parsed_study_file(service, caller, it, REPORT_JSON, Report) for it in (job_id, against))
    )


@router.get("/jobs/{job_id}/predictions.csv", **_answering("text/csv"))
def study_predictions(job_id: str, service: ServiceDep, caller: CallerDep) -> Response:
    """One row for each slide that the study held out or analysed."""
    headers = {"Content-Disposition": f"attachment; filename={PREDICTIONS}"}
    return Response(studies.study_file(service, caller, job_id, PREDICTIONS), 200, headers, "text/csv")
