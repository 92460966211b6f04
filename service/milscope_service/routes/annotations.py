"""A slide's annotations, as QuPath's GeoJSON, and the tiles that a cohort offers for review."""

import json
import re
from typing import Annotated

from fastapi import APIRouter, Header, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from milscope.annotations.reading import refusing_malformed
from milscope.annotations.storable import NOT_GEOJSON
from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_OUTLINE_BYTES
from milscope.schemas.annotations import AnnotationEdit, AnnotationRevision, Annotations, ReviewQueue
from milscope_service.dependencies import CallerDep, ServiceDep
from milscope_service.ingest.body import pour_body
from milscope_service.problems import problem_response
from milscope_service.resources import annotations, review

router = APIRouter(tags=["annotations"])

_OF_A_SLIDE = "/slides/{slide_id}/annotations"
_GEOJSON_BODY = {"required": True, "content": {"application/json": {"schema": {"type": ["object", "array"]}}}}


@router.get(_OF_A_SLIDE)
def read_annotations(
    slide_id: str,
    response: Response,
    service: ServiceDep,
    caller: CallerDep,
    revision: Annotated[int | None, Query(ge=0, description="By default, the newest.")] = None,
) -> Annotations:
    """Return the slide's annotations as GeoJSON. The ETag is their revision."""
    found = annotations.read(service, slide_id, revision)
    service.audit.viewed(caller, slide_id=slide_id)
    return _tagged(found, response)


@router.put(_OF_A_SLIDE, response_model=Annotations, openapi_extra={"requestBody": _GEOJSON_BODY})
async def replace_annotations(
    slide_id: str,
    request: Request,
    response: Response,
    service: ServiceDep,
    caller: CallerDep,
    if_match: Annotated[str | None, Header(description="The revision that was edited.")] = None,
) -> Annotations | Response:
    """Replace all annotations. To remove or alter any, give the newest revision in If-Match or `revision`."""
    body = bytearray()

    def collect(block: bytes) -> None:
        body.extend(block)
        if len(body) > MAX_OUTLINE_BYTES:
            raise MilscopeError(
                ErrorCode.TOO_LARGE,
                f"The annotations are over {MAX_OUTLINE_BYTES // 2**20} MiB. Export them without cells.",
            )

    def replace() -> Annotations:
        with refusing_malformed(NOT_GEOJSON):
            document = json.loads(body)  # whatever the Content-Type, since curl calls any file a form
        seen = if_match or (document.get("revision") if isinstance(document, dict) else None)
        return annotations.replace(
            service, slide_id, caller, document, _revision(seen), is_required=bool(if_match)
        )

    await pour_body(request, collect)
    try:
        return _tagged(await run_in_threadpool(replace), response)
    except MilscopeError as error:
        if if_match and error.code == ErrorCode.CONFLICT:
            return problem_response(error, 412)
        raise


@router.patch(_OF_A_SLIDE)
def edit_annotations(
    slide_id: str, edit: AnnotationEdit, response: Response, service: ServiceDep, caller: CallerDep
) -> Annotations:
    """Add and remove annotations. Others' changes since `revision` are kept; a clash with one is refused."""
    return _tagged(annotations.edit(service, slide_id, caller, edit), response)


@router.get(f"{_OF_A_SLIDE}/history")
def read_annotation_history(slide_id: str, service: ServiceDep) -> list[AnnotationRevision]:
    """List who changed the slide's annotations and when, newest first."""
    return annotations.read_history(service, slide_id)


@router.get("/cohorts/{cohort_id}/review")
def read_review_queue(
    cohort_id: str,
    service: ServiceDep,
    caller: CallerDep,
    study: Annotated[str | None, Query(description="A training job. By default, the newest.")] = None,
    limit: Annotated[int, Query(ge=1, le=500)] = 50,
) -> ReviewQueue:
    """List the unanswered tiles that the study is least sure of, spread over its training slides."""
    return review.review_queue(service, caller, cohort_id, study, limit)


def _tagged(found: Annotations, response: Response) -> Annotations:
    response.headers["ETag"] = f'"{found.revision}"'
    return found


def _revision(given: object) -> int | None:
    if given is None:
        return None
    if number := re.fullmatch(r'(?:W/)?"?([0-9]{1,9})"?', str(given)):  # a proxy may weaken an ETag
        return int(number[1])
    raise MilscopeError(
        ErrorCode.INVALID_INPUT, 'Name the revision that you edited by its number, as in If-Match: "3".'
    )
