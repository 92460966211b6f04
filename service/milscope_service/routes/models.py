"""The models that a job can name: listing, importing, exporting, choosing the default and removing."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool
from fastapi.responses import StreamingResponse

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Models
from milscope.schemas.model_card import ModelCard, without_digests
from milscope.settings import Settings
from milscope.storage.free_space import require_room
from milscope.storage.model_files import ARCHIVE_START, MAX_ARCHIVE_BYTES
from milscope.storage.scratch import scratch_folder
from milscope_service.dependencies import CallerDep, ServiceDep
from milscope_service.ingest.body import pour_body
from milscope_service.rendering.views import drain
from milscope_service.resources import models

router = APIRouter(prefix="/models", tags=["models"])

_ARCHIVE_TYPE = "application/octet-stream"
_ARCHIVE_BODY = {_ARCHIVE_TYPE: {"schema": {"type": "string", "format": "binary"}}}


@router.get("")
def list_models(service: ServiceDep) -> Models:
    """List the models, including any that were added while the service was running."""
    return models.list_models(service)


@router.post("", status_code=201, openapi_extra={"requestBody": {"required": True, "content": _ARCHIVE_BODY}})
async def import_model(
    request: Request,
    service: ServiceDep,
    caller: CallerDep,
    name: Annotated[str | None, Query(max_length=200, description="By default, its own name.")] = None,
    replace: Annotated[bool, Query(description="Replace a model of that name.")] = False,
) -> ModelCard:
    """Add an exported model. The body is the file itself."""
    if name is not None:
        await run_in_threadpool(service.models.check_name, name, replace=replace)
    _check_fits(service.settings, int(request.headers.get("Content-Length", 0)))
    async with contextmanager_in_threadpool(scratch_folder(service.folder)) as scratch:
        path = scratch / "The file"  # as messages call it
        with path.open("wb") as file:

            def write(block: bytes) -> None:
                if file.tell() == 0 and not ARCHIVE_START.startswith(block[: len(ARCHIVE_START)]):
                    raise MilscopeError(
                        ErrorCode.INVALID_MODEL,
                        "This is not a model's file. Send a .milscope file, as exported, and nothing else.",
                    )
                _check_fits(service.settings, file.tell() + len(block))
                file.write(block)

            await pour_body(request, write)
        card = await run_in_threadpool(
            service.models.import_archive,
            path,
            name,
            partial(models.check_imported, service),
            replace=replace,
        )
    service.audit.record(caller, "imported", model=card.name)
    return without_digests(card)


@router.get("/{name}/file", response_class=Response, responses={200: {"content": _ARCHIVE_BODY}})
def export_model(
    name: str,
    service: ServiceDep,
    caller: CallerDep,
    outcomes: Annotated[bool, Query(description="Keep the label of each training slide.")] = False,
) -> Response:
    """Download a model. It holds its training data's digests, so a read-only token may not do this."""
    if caller.read_only:
        raise MilscopeError(
            ErrorCode.FORBIDDEN,
            "A model's file can show who was in its training data, so a read-only token cannot export it.",
        )
    with scratch_folder(service.folder) as scratch:
        path = service.models.export(name, scratch, outcomes=outcomes)
        headers = {
            "Content-Length": str(path.stat().st_size),
            "Content-Disposition": f'attachment; filename="{path.name}"',
        }
        file = path.open("rb")  # stays readable after the scratch folder is deleted
    service.audit.record(caller, "exported with outcomes" if outcomes else "exported", model=name)
    return StreamingResponse(drain(file), headers=headers, media_type=_ARCHIVE_TYPE)


@router.post("/{name}/default", status_code=204)
def choose_default_model(name: str, service: ServiceDep, caller: CallerDep) -> None:
    """Use this model from now on wherever none is named. Jobs that are queued keep theirs."""
    if fixed := service.models.fixed_default:
        raise MilscopeError(
            ErrorCode.CONFLICT,
            f"MILSCOPE_DEFAULT_MODEL fixes the default as {fixed!r}. Start the service without it to choose.",
        )
    service.models.choose_default(name)
    service.audit.record(caller, "made default", model=name)


@router.delete("/{name}", status_code=204)
def remove_model(name: str, service: ServiceDep, caller: CallerDep) -> None:
    """Remove a model other than the default. Its results are kept, and jobs still queued for it fail."""
    service.models.remove(name)
    service.audit.record(caller, "removed", model=name)


def _check_fits(settings: Settings, size_bytes: int) -> None:
    most_bytes = min(MAX_ARCHIVE_BYTES, settings.max_upload_bytes)
    if size_bytes > most_bytes:
        raise MilscopeError(ErrorCode.TOO_LARGE, f"A model's file may be at most {most_bytes:,} bytes.")
    require_room(settings, size_bytes)
