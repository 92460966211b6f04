"""Reading a request's body without holding it in memory, and the limits on its size."""

import asyncio
from collections.abc import Callable

from fastapi import HTTPException, Request
from starlette.concurrency import run_in_threadpool
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import MAX_OUTLINE_BYTES
from milscope.settings import Settings
from milscope.storage.free_space import require_room

_SILENCE_SECONDS = 60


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
