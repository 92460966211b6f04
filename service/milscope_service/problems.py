"""Every HTTP error as RFC 9457 problem details."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Problem

PROBLEM_TYPE = "application/problem+json"
_STATUS_OF_CODE = {
    ErrorCode.UNAUTHORIZED: 401,
    ErrorCode.FORBIDDEN: 403,
    ErrorCode.NOT_FOUND: 404,
    ErrorCode.CONFLICT: 409,
    ErrorCode.TOO_LARGE: 413,
    ErrorCode.INTERNAL_ERROR: 500,
    ErrorCode.UNAVAILABLE: 503,
    ErrorCode.OUT_OF_MEMORY: 503,
    ErrorCode.DISK_FULL: 507,
}
_HEADERS_OF_STATUS = {401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "5"}}


def problem_response(
    error: MilscopeError, status: int | None = None, headers: Mapping[str, str] | None = None, **members: Any
) -> Response:
    status = status or _STATUS_OF_CODE.get(error.code, 422)
    # Users' text may hold halves of characters, which JSON cannot carry.
    detail = error.message.encode(errors="replace").decode()
    problem = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, code=error.code, **members
    )
    return Response(
        problem.model_dump_json(), status, headers or _HEADERS_OF_STATUS.get(status), PROBLEM_TYPE
    )


def invalid_input(faults: Iterable[Mapping[str, Any]]) -> MilscopeError:
    """Say what pydantic found."""
    sentences = [f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}." for fault in faults]
    return MilscopeError(ErrorCode.INVALID_INPUT, " ".join(sentences[:10]))


def answer_errors_as_problems(app: FastAPI) -> None:
    @app.exception_handler(MilscopeError)
    async def on_our_error(_: Request, error: MilscopeError) -> Response:
        return problem_response(error)

    @app.exception_handler(RequestValidationError)
    async def on_invalid_request(_: Request, error: RequestValidationError) -> Response:
        if isinstance(error.body, bytes):  # as `curl -d` sends it
            message = "Send the body as JSON, with the header Content-Type: application/json."
            return problem_response(MilscopeError(ErrorCode.INVALID_INPUT, message), 415)
        return problem_response(invalid_input(error.errors()))

    @app.exception_handler(HTTPException)
    async def on_http_error(_: Request, error: HTTPException) -> Response:
        codes = {status: code for code, status in _STATUS_OF_CODE.items()}
        code = codes.get(error.status_code, ErrorCode.INVALID_INPUT)
        detail = error.detail
        if detail == HTTPStatus(error.status_code).phrase:
            detail = f"{detail}. The page /docs lists the routes."
        return problem_response(MilscopeError(code, detail), error.status_code, error.headers)
