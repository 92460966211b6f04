"""Every HTTP error as RFC 9457 problem details."""

from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Problem
from milscope.schemas.cohorts import STUDY_KINDS
from milscope.schemas.mistakes import describe_option

Place = tuple[str | int, ...]  # the name of an option, or nothing for the whole body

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
# Mistakes that only a request can have, by pydantic's name for each.
_SENTENCES = {
    "json_invalid": "The body is not valid JSON. Check its quotes, commas and brackets.",
    **dict.fromkeys(
        ("union_tag_invalid", "union_tag_not_found"), f"`kind` must be one of: {', '.join(STUDY_KINDS)}."
    ),
}


def problem_response(
    error: MilscopeError, status: int | None = None, headers: Mapping[str, str] | None = None, **members: Any
) -> Response:
    status = status or _STATUS_OF_CODE.get(error.code, 422)
    members |= {"problems": error.problems} if error.problems else {}
    # Users' text may hold halves of characters, which JSON cannot carry.
    detail = error.message.encode(errors="replace").decode()
    problem = Problem(
        title=HTTPStatus(status).phrase, status=status, detail=detail, code=error.code, **members
    )
    return Response(
        problem.model_dump_json(), status, headers or _HEADERS_OF_STATUS.get(status), PROBLEM_TYPE
    )


def invalid_input(faults: Iterable[Mapping[str, Any]]) -> MilscopeError:
    """Word what pydantic found as sentences that name the options."""
    sentences: dict[Place, str] = {}
    for fault in faults:
        place = _place(fault)
        sentences.setdefault(place, _sentence({**fault, "loc": place}))  # one for each option
    return MilscopeError(ErrorCode.INVALID_INPUT, " ".join(list(sentences.values())[:10]))


def _place(fault: Mapping[str, Any]) -> Place:
    place = fault["loc"][1:]  # after the part of the request, such as the body or the query
    if len(place) > 1 and place[0] in STUDY_KINDS:  # pydantic names the kind of job before its option
        place = place[1:]
    return tuple(place[:1])


def _sentence(fault: Mapping[str, Any]) -> str:
    sentence = _SENTENCES.get(fault["type"]) or describe_option(fault, "The body")
    return f"{sentence} The page /docs lists the options." if fault["type"] == "extra_forbidden" else sentence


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
