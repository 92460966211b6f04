"""Slides: sending, listing, analysing again and deleting."""

from typing import Annotated

from fastapi import APIRouter, Body, Query, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from milscope.catalog.tables import new_id
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Accepted, JobOptions, Page, Registration, SlideCounts, SlideRow
from milscope.storage.scratch import scratch_folder
from milscope_service.dependencies import CallerDep, ServiceDep
from milscope_service.ingest import new_slides
from milscope_service.ingest.body import check_upload_fits, pour_body
from milscope_service.ingest.form import FORM_SCHEMA, SlideForm
from milscope_service.resources import jobs, slides, worklist
from milscope_service.resources.worklist import worklist_csv
from milscope_service.routes.jobs import located

router = APIRouter(prefix="/slides", tags=["slides"])


@router.post(
    "",
    status_code=202,
    openapi_extra={
        "requestBody": {"required": True, "content": {"multipart/form-data": {"schema": FORM_SCHEMA}}}
    },
)
async def upload_slide(request: Request, response: Response, service: ServiceDep) -> Accepted:
    """Send a slide, or a zip of one that has many files, and start its analysis."""
    if request.query_params:
        raise MilscopeError(ErrorCode.INVALID_INPUT, "Options go in the form, not the address: -F model=NAME")
    check_upload_fits(service.settings, int(request.headers.get("Content-Length", 0)))
    async with contextmanager_in_threadpool(scratch_folder(service.folder)) as scratch:
        path = scratch / "upload"
        with path.open("wb") as file:
            form = SlideForm(service, request.headers.get("Content-Type", ""), file)
            await pour_body(request, form.write)
        name, options = await run_in_threadpool(form.finish)
        sha256 = form.digest.hexdigest()
        accepted = await run_in_threadpool(
            new_slides.add_upload, service, new_id(), name, path, options, sha256
        )
    return located(accepted, response, service)


@router.post("/register", status_code=202)
def register_slide(registration: Registration, response: Response, service: ServiceDep) -> Accepted:
    """Analyse a slide in a folder or an S3 bucket that the operator lists. It is never changed there."""
    return located(new_slides.add_registered(service, registration), response, service)


@router.get("")
def list_slides(query: Annotated[worklist.SlideQuery, Query()], service: ServiceDep) -> Page[SlideRow]:
    """`status` goes by each slide's newest job; the other filters and the sorting by its last result."""
    return worklist.list_slides(service.catalog, query)


@router.get("/counts")
def count_slides(service: ServiceDep) -> SlideCounts:
    return worklist.count_slides(service.catalog)


@router.get("/summary.csv", response_class=Response, responses={200: {"content": {"text/csv": {}}}})
def export_slides(
    wanted: Annotated[worklist.SlideFilter, Query()], service: ServiceDep, caller: CallerDep
) -> Response:
    """The whole list, filtered and sorted alike, with each slide's last result."""
    service.audit.record(caller, "exported the list")
    headers = {"Content-Disposition": 'attachment; filename="summary.csv"'}
    return Response(worklist_csv(service, wanted), headers=headers, media_type="text/csv")


@router.get("/{slide_id}")
def read_slide(slide_id: str, service: ServiceDep) -> SlideRow:
    return worklist.read_slide(service.catalog, slide_id)


@router.delete("/{slide_id}", status_code=204)
def delete_slide(slide_id: str, service: ServiceDep, caller: CallerDep) -> None:
    """Erase the slide with its jobs, results, features and annotations. A job that is running stops."""
    slides.delete_slide(service, slide_id, caller)


@router.post("/{slide_id}/jobs", status_code=202)
def analyse_again(
    slide_id: str,
    response: Response,
    service: ServiceDep,
    options: Annotated[JobOptions | None, Body()] = None,
) -> Accepted:
    """The newest job's model, mpp, outline, detect_tissue and quality_checks hold unless they are given."""
    return located(jobs.analyse_again(service, slide_id, options or JobOptions()), response, service)
