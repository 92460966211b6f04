"""Reading a request's body without holding it in memory, and the checks that every body must pass."""

import asyncio
import json
from collections.abc import Callable
from contextlib import suppress

from fastapi import HTTPException, Request, params
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import FormData
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_OUTLINE_BYTES
from milscope.settings import Settings
from milscope.storage.free_space import require_room

_SILENCE_SECONDS = 60
_NEEDED_TO_FREE_SPACE = ("sign_in", "cancel_job")  # routes, besides those that delete


async def pour_body(request: Request, write: Callable[[bytes], object]) -> None:
    """Hand the body to `write` in blocks, off the event loop."""
    try:
        async with asyncio.timeout(_SILENCE_SECONDS) as silence:
            async for block in request.stream():
                silence.reschedule(None)
                await run_in_threadpool(write, block)
                silence.reschedule(asyncio.get_running_loop().time() + _SILENCE_SECONDS)
    except TimeoutError:  # a connection that died unnoticed must not keep its upload locked
        raise HTTPException(408, f"No data came for {_SILENCE_SECONDS} s. Send the rest again.") from None


def check_upload_size(settings: Settings, size_bytes: int) -> None:
    if size_bytes > settings.max_upload_bytes:
        raise MilscopeError(
            ErrorCode.TOO_LARGE,
            f"An upload may be at most {settings.max_upload_bytes:,} bytes. Register the slide in place, "
            "or raise MILSCOPE_MAX_UPLOAD_BYTES.",
        )


def check_upload_fits(settings: Settings, size_bytes: int) -> None:
    check_upload_size(settings, size_bytes)
    require_room(settings, size_bytes)


async def check_storable(request: Request) -> None:
    """Refuse a change that would use the disk's reserve, or whose text could never be served again."""
    route, settings = request.scope["route"], request.app.state.service.settings
    if request.method in ("POST", "PUT", "PATCH") and route.name not in _NEEDED_TO_FREE_SPACE:
        await run_in_threadpool(require_room, settings, 0)
    if not route.body_field:
        return
    # FastAPI has read the body by now, and the request remembers it.
    is_form = isinstance(route.body_field.field_info, params.Form)
    form, body = (await request.form(), b"") if is_form else (FormData(), await request.body())
    try:
        await run_in_threadpool(_encode_texts, form, body)
    except UnicodeEncodeError as error:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, "A text holds half of a character, such as \\ud800. Send it whole."
        ) from error


def _encode_texts(form: FormData, body: bytes) -> None:
    values: list[object] = [value for value in form.values() if isinstance(value, str)]
    with suppress(ValueError):  # the route says what is wrong with a body that is not JSON
        values.append(json.loads(body))
    json.dumps(values, ensure_ascii=False).encode()


class LimitParsedBodies:
    """FastAPI reads a JSON body whole. Only the routes that stream theirs may be sent more."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        received_bytes = 0

        async def receive_within_limit() -> Message:
            nonlocal received_bytes
            message = await receive()
            received_bytes += len(message.get("body", b""))
            if received_bytes > MAX_OUTLINE_BYTES and getattr(scope.get("route"), "body_field", None):
                raise HTTPException(413, f"This request may be at most {MAX_OUTLINE_BYTES:,} bytes.")
            return message

        await self._app(scope, receive_within_limit, send)
