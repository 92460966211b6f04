"""Who may send what. This is middleware, so that no route can forget it and no body is read before it."""

from collections.abc import Collection
from urllib.parse import urlencode, urlsplit

from fastapi import Request
from fastapi.responses import RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Caller
from milscope_service.service import Service

READING_METHODS = ("GET", "HEAD", "OPTIONS")


def bearer_token(request: Request) -> str | None:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    return token.strip() if scheme.lower() == "bearer" else None


def cookie_name(request: Request) -> str:
    """Browsers share cookies between the ports of a host, which may run several services."""
    port = request.headers.get("Host", "").rpartition(":")[2]
    return f"milscope_session_{port}" if port.isascii() and port.isdigit() else "milscope_session"


class RequireToken:
    def __init__(self, app: ASGIApp, service: Service, public_names: Collection[str]) -> None:
        """`public_names` are the first parts of the paths that anyone may read."""
        self._app = app
        self._service = service
        self._public_names = public_names

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            request = Request(scope)
            # Set here, so that this check and the router read the path alike, whether or not a proxy cut it.
            prefix = scope["root_path"] = self._service.settings.path_prefix
            if scope["path"] == prefix:  # the page's addresses are relative, so it needs the final slash
                await RedirectResponse(f"{prefix}/")(scope, receive, send)
                return
            path = scope["path"].removeprefix(f"{prefix}/").removeprefix("/")
            is_reading = request.method in READING_METHODS
            if not (is_reading and path.partition("/")[0] in self._public_names):
                caller = request.state.caller = await identify(self._service, request)
                if caller.read_only and not is_reading and path != "session":
                    raise MilscopeError(
                        ErrorCode.FORBIDDEN, "This token is read-only. Ask for one that may make changes."
                    )
                request.state.project = request.query_params.get("project") or None
                if "project" in request.query_params:  # every route takes it, and none needs to know
                    scope["query_string"] = urlencode(
                        [it for it in request.query_params.multi_items() if it[0] != "project"]
                    ).encode()
        await self._app(scope, receive, send)


async def identify(service: Service, request: Request) -> Caller:
    token = bearer_token(request)
    secret = request.cookies.get(cookie_name(request)) if token is None else None

    def look_up() -> Caller:
        caller = None
        if token:
            caller = service.tokens.caller_of_token(token)
        elif secret:
            caller = service.tokens.caller_of_session(secret)
        if caller is None:
            raise MilscopeError(
                ErrorCode.UNAUTHORIZED,
                "Send a valid token as `Authorization: Bearer <token>`, or open a sign-in link. "
                "`milscope token` on the server makes both.",
            )
        return caller

    caller = await service.lookups.recall(("caller", token, secret), look_up)
    if secret and request.method not in READING_METHODS:
        _require_own_origin(service, request)
    return caller


def _require_own_origin(service: Service, request: Request) -> None:
    """A browser adds the cookie to requests that other sites' pages make, too."""
    own_hosts = {request.headers.get("Host"), urlsplit(service.settings.public_url or "").netloc}
    origin_host = request.headers.get("Origin", "").partition("://")[2]
    site = request.headers.get("Sec-Fetch-Site")
    if not (site == "same-origin" if site else origin_host and origin_host in own_hosts):
        raise MilscopeError(
            ErrorCode.FORBIDDEN,
            "This request did not come from milscope's own page. Behind a proxy, set MILSCOPE_PUBLIC_URL.",
        )
