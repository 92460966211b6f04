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
# By pydantic's name for each usual mistake. The braces take the limits that it reports.
_SENTENCES = {
    "missing": "{name} is missing.",
    "extra_forbidden": "{name} is not an option here. The page /docs lists the options.",
    "greater_than_equal": "{name} must be at least {ge:,.12g}.",
    "less_than_equal": "{name} must be at most {le:,.12g}.",
    "string_too_short": "{name} must not be empty.",
    "string_too_long": "{name} may have at most {max_length:,} characters.",
    "string_type": "{name} must be text.",
    **dict.fromkeys(
        ("union_tag_invalid", "union_tag_not_found"), f"`kind` must be one of: {', '.join(STUDY_KINDS)}."
    ),
    "json_invalid": "The body is not valid JSON. Check its quotes, commas and brackets.",
    **dict.fromkeys(
        ("float_parsing", "float_type", "finite_number"), "{name} must be a number, such as 0.25."
    ),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "{name} must be a whole number."),
    **dict.fromkeys(("bool_parsing", "bool_type"), "{name} must be true or false."),
    **dict.fromkeys(("literal_error", "enum"), "{name} must be {expected}."),
    **dict.fromkeys(("dict_type", "list_type", "model_attributes_type"), "{name} must be a JSON object."),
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
    sentences = list(dict.fromkeys(map(_sentence, faults)))
    return MilscopeError(ErrorCode.INVALID_INPUT, " ".join(sentences[:10]))


def _sentence(fault: Mapping[str, Any]) -> str:
    place = fault["loc"][1:]  # after the part of the request, such as the body or the query
    if len(place) > 1 and place[0] in STUDY_KINDS:  # pydantic names the kind of job before its option
        place = place[1:]
    name = f"`{str(place[0])[:100]}`" if place else "The body"
    sentence = _SENTENCES.get(fault["type"], "{name} is not valid: {reason}.")
    return sentence.format(name=name, reason=fault["msg"], **fault.get("ctx", {}))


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
