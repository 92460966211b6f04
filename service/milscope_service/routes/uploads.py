"""Resumable upload: tus 1.0, with its creation, termination and expiration extensions."""

import base64
from typing import Annotated

from fastapi import APIRouter, Depends, Header, HTTPException, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import JobOptions, Upload
from milscope_service.dependencies import ReachDep, ServiceDep
from milscope_service.ingest.body import check_upload_fits, pour_body
from milscope_service.ingest.form import parse_options
from milscope_service.ingest.resumable import TUS_VERSION, Announcement, ResumableUpload
from milscope_service.resources.jobs import check_options

_BYTES_TYPE = "application/offset+octet-stream"

router = APIRouter(prefix="/uploads", tags=["resumable uploads"])


async def _require_version(tus_resumable: Annotated[str, Header(examples=[TUS_VERSION])] = "") -> None:
    if tus_resumable != TUS_VERSION:
        raise HTTPException(
            412, f"Send the header Tus-Resumable: {TUS_VERSION}.", {"Tus-Version": TUS_VERSION}
        )


def _upload(upload_id: str, service: ReachDep) -> ResumableUpload:
    return ResumableUpload(service, upload_id)


_SPEAKS_TUS = [Depends(_require_version)]
_UploadDep = Annotated[ResumableUpload, Depends(_upload)]


@router.options("", status_code=204)
def describe_uploads(service: ServiceDep) -> Response:
    headers = {
        "Tus-Version": TUS_VERSION,
        "Tus-Extension": "creation,termination,expiration",
        "Tus-Max-Size": str(service.settings.max_upload_bytes),
    }
    return Response(status_code=204, headers=headers)


@router.post("", status_code=201, dependencies=_SPEAKS_TUS, response_class=Response)
def create_upload(
    service: ServiceDep,
    upload_length: Annotated[int, Header(gt=0, examples=[2_000_000_000])],
    upload_metadata: Annotated[str, Header(examples=["filename Y2FzZS0xNy5zdnM=,mpp MC4yNQ=="])] = "",
) -> Response:
    """Start an upload. Upload-Metadata holds `filename` and any of the options of `POST /slides`."""
    check_upload_fits(service.settings, upload_length)
    metadata = _parse_metadata(upload_metadata)
    name = metadata.get("filename", b"").decode(errors="replace")
    # Ignore unknown keys, since standard tus clients add their own.
    options = parse_options({key: metadata[key] for key in metadata.keys() & JobOptions.model_fields.keys()})
    announcement = Announcement(
        length=upload_length,
        name=name,
        options=check_options(service, options),
        metadata=upload_metadata,
        project=service.settings.project,
    )
    upload = ResumableUpload.create(service, announcement)
    response = _progress(upload, 201)
    response.headers["Location"] = f"{service.settings.path_prefix}/uploads/{upload.id}"
    return response


@router.head("/{upload_id}", dependencies=_SPEAKS_TUS, response_class=Response)
def read_upload_offset(upload: _UploadDep) -> Response:
    return _progress(upload, 200)


@router.get("/{upload_id}")
def read_upload(upload: _UploadDep) -> Upload:
    """Return the upload's progress and, once the last byte has arrived, the ids of its slide and its job."""
    return upload.state()[0]


async def _require_override(x_http_method_override: Annotated[str, Header()] = "") -> None:
    """tus lets a client that cannot send PATCH name it in a header."""
    if x_http_method_override != "PATCH":
        raise HTTPException(405, headers={"Allow": "DELETE, GET, HEAD, PATCH"})


@router.post("/{upload_id}", dependencies=[Depends(_require_override), *_SPEAKS_TUS], include_in_schema=False)
@router.patch(
    "/{upload_id}",
    status_code=204,
    dependencies=_SPEAKS_TUS,
    openapi_extra={
        "requestBody": {"content": {_BYTES_TYPE: {"schema": {"type": "string", "format": "binary"}}}}
    },
)
async def append_to_upload(
    request: Request, upload: _UploadDep, upload_offset: Annotated[int, Header(ge=0, examples=[0])]
) -> Response:
    if request.headers.get("Content-Type") != _BYTES_TYPE:
        raise HTTPException(415, f"Send the bytes with Content-Type: {_BYTES_TYPE}.")
    async with contextmanager_in_threadpool(upload.appending(upload_offset)) as append:
        await pour_body(request, append)
    return await run_in_threadpool(_progress, upload, 204)


@router.delete("/{upload_id}", status_code=204, dependencies=_SPEAKS_TUS)
def terminate_upload(upload: _UploadDep) -> None:
    upload.terminate()


def _progress(upload: ResumableUpload, status: int) -> Response:
    state, headers = upload.state()
    headers |= {"Upload-Offset": str(state.offset), "Upload-Length": str(state.length)}
    if state.slide_id and state.job_id:
        headers |= {"Milscope-Slide-Id": state.slide_id, "Milscope-Job-Id": state.job_id}
    return Response(status_code=status, headers={name: value for name, value in headers.items() if value})


def _parse_metadata(header: str) -> dict[str, bytes]:
    pairs = (pair.strip().partition(" ") for pair in header.split(",") if pair.strip())
    try:
        return {key: base64.b64decode(value, validate=True) for key, _, value in pairs}
    except ValueError as error:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            "Upload-Metadata is a list, with commas, of keys and their Base64 values.",
        ) from error
