"""Adds security headers to every response, counts it, and turns an exception into problem details."""

import logging
import time

from starlette.datastructures import MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from milscope.errors import ErrorCode, MilscopeError
from milscope.storage.atomic import naming_a_full_disk
from milscope_service.access import READING_METHODS
from milscope_service.ingest.resumable import TUS_VERSION
from milscope_service.metrics import Metrics
from milscope_service.problems import problem_response

_DEFAULT_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'; "
    "base-uri 'none'; form-action 'self'; object-src 'none'",
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
_CLIENT_LEFT = 499


class ResponseMiddleware:
    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics
        self._log = logging.getLogger("milscope.http")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started = time.perf_counter()
        status = None

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = MutableHeaders(scope=message)
                for name, value in _DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
                if "/uploads" in scope["path"]:
                    headers["Tus-Resumable"] = TUS_VERSION
            await send(message)

        try:
            with naming_a_full_disk():
                await self._app(scope, receive, send_with_headers)
        except ClientDisconnect:
            pass
        except Exception as error:
            if not isinstance(error, MilscopeError):
                self._log.exception("unexpected error")
                error = MilscopeError(ErrorCode.INTERNAL_ERROR, "The gateway failed. Its log says why.")
            if status is None:
                await problem_response(error)(scope, receive, send_with_headers)
        self._record(scope, status or _CLIENT_LEFT, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        # Log the route's pattern and not the URL, which may hold a patient's name or a misplaced token.
        route = getattr(scope.get("route"), "path", "")
        self._metrics.count_request(scope["method"] if route else "", route, status, seconds)
        if status >= 400 or scope["method"] not in READING_METHODS:
            caller = scope.get("state", {}).get("caller")
            fields = {
                "method": scope["method"],
                "route": route,
                "status": status,
                "seconds": round(seconds, 3),
            }
            self._log.info("request", extra={**fields, "caller": caller and caller.name})
