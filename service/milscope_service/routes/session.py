"""Signing a browser in and out."""

from typing import Any

from fastapi import APIRouter, Request, Response

from milscope.catalog.tokens import SESSION_SECONDS
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Caller
from milscope_service.access import bearer_token, cookie_name
from milscope_service.dependencies import CallerDep, ServiceDep
from milscope_service.service import Service

router = APIRouter(prefix="/session", tags=["access"])


@router.get("")
async def who_am_i(caller: CallerDep) -> Caller:
    return caller


@router.post("")
def sign_in(request: Request, response: Response, service: ServiceDep, caller: CallerDep) -> Caller:
    """Trade the bearer token for a cookie that scripts cannot read."""
    token = bearer_token(request)
    if token is None:
        raise MilscopeError(ErrorCode.UNAUTHORIZED, "Signing in takes `Authorization: Bearer <token>`.")
    secret = service.tokens.open_session(token)
    response.set_cookie(cookie_name(request), secret, SESSION_SECONDS, **_cookie_flags(request, service))
    service.audit.record(caller, "signed in")
    return caller


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, service: ServiceDep) -> None:
    service.tokens.close_session(request.cookies.get(cookie_name(request), ""))
    service.lookups.forget()
    response.delete_cookie(cookie_name(request), **_cookie_flags(request, service))


def _cookie_flags(request: Request, service: Service) -> dict[str, Any]:
    return {
        "path": service.settings.path_prefix or "/",
        "secure": (service.settings.public_url or request.scope["scheme"]).startswith("https"),
        "httponly": True,
        "samesite": "strict",
    }
