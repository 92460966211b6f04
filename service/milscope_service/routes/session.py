"""Signing a browser in and out."""

from typing import Any

from fastapi import APIRouter, Request, Response

from milscope.catalog.projects import project_names
from milscope.catalog.tokens import SESSION_SECONDS
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import SignedIn
from milscope_service.access import bearer_token, cookie_name
from milscope_service.dependencies import CallerDep, ReachDep
from milscope_service.service import Service

router = APIRouter(prefix="/session", tags=["access"])


@router.get("")
def who_am_i(service: ReachDep, caller: CallerDep) -> SignedIn:
    projects = project_names(service.catalog)
    return SignedIn(**dict(caller), choices=projects if projects[1:] else None)


@router.post("")
def sign_in(request: Request, response: Response, service: ReachDep, caller: CallerDep) -> SignedIn:
    """Trade the bearer token for a cookie that scripts cannot read."""
    token = bearer_token(request)
    if token is None:
        raise MilscopeError(ErrorCode.UNAUTHORIZED, "Signing in takes `Authorization: Bearer <token>`.")
    secret = service.tokens.open_session(token)
    response.set_cookie(cookie_name(request), secret, SESSION_SECONDS, **_cookie_flags(request, service))
    service.audit.record(caller, "signed in")
    return who_am_i(service, caller)


@router.delete("", status_code=204)
def sign_out(request: Request, response: Response, service: ReachDep) -> None:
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
