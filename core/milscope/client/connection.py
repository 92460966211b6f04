"""HTTP requests that are retried while the service restarts, and that fail with MilscopeError."""

import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote

import httpx
from pydantic import BaseModel, ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress
from milscope.schemas.api import JobState, Page, Problem

Returned = TypeVar("Returned")
Answer = TypeVar("Answer", bound=BaseModel)
AnyJob = TypeVar("AnyJob", bound=JobState)

_PAGE_ROWS = 500
_LONGEST_POLL_SECONDS = 1
_PAUSE_SECONDS = 0.5
# The last request of an upload is answered only once the whole file has been hashed.
_TIMEOUT = httpx.Timeout(600, connect=10)


def check_address(address: str) -> None:
    """Raise unless the address is a usable URL. The message omits it, since it may hold a password."""
    try:
        url = httpx.URL(address)
        url.raw_host.decode().encode("idna")  # as the resolver does, which refuses an empty or a long part
        is_usable = (
            url.scheme in ("http", "https") and url.host and (url.port is None or 0 < url.port < 2**16)
        )
    except (httpx.InvalidURL, UnicodeError):
        is_usable = False
    if not is_usable or " " in address:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            "Give the service's address with http:// or https://, a host name and any port from 1 to 65535, "
            "as in http://127.0.0.1:8000.",
        )


def parse_answer(schema: type[Answer], response: httpx.Response) -> Answer:
    try:
        return schema.model_validate_json(response.content)
    except ValidationError as error:  # another site, or a proxy's sign-in page
        raise _not_milscope(ErrorCode.INVALID_INPUT, response) from error


def segment(text: str) -> str:
    """Escape the text for use as one segment of a URL's path."""
    return quote(text, safe="")


def wait_for_end(read: Callable[[], AnyJob], report: ReportProgress, timeout_seconds: float | None) -> AnyJob:
    started = time.monotonic()
    while not (job := read()).status.has_ended:
        report(
            job.waiting.message if job.waiting else job.progress.stage, job.progress.done, job.progress.total
        )
        waited_seconds = time.monotonic() - started
        if timeout_seconds is not None and waited_seconds >= timeout_seconds:
            raise TimeoutError(f"Job {job.id} is still {job.status} after {timeout_seconds:g} s.")
        time.sleep(min(0.05 + waited_seconds / 10, _LONGEST_POLL_SECONDS))
    return job


def _not_milscope(code: ErrorCode, response: httpx.Response) -> MilscopeError:
    return MilscopeError(
        code,
        f"{response.url} answered {response.status_code} {response.reason_phrase}, not as milscope "
        "does. Check the address, with its https:// and any path prefix, and the proxy's limits.",
    )


class Connection:
    def __init__(self, url: str, token: str, project: str | None, patience_seconds: float) -> None:
        self.url, self.project = url, project
        self._patience_seconds = patience_seconds
        self._answered_at: float | None = None
        self._http = httpx.Client(
            base_url=url,
            headers={"Authorization": f"Bearer {token}"},
            params={"project": project} if project else None,
            timeout=_TIMEOUT,
        )

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, **options: Any) -> httpx.Response:
        return self.patiently(lambda: self.send("GET", path, **options))

    def items(self, schema: type[Page[Returned]], path: str, **query: Any) -> Iterator[Returned]:
        """Every item of a list, page by page."""
        offset, total = 0, 1
        while offset < total:
            page = parse_answer(
                schema, self.get(path, params=query | {"offset": offset, "limit": _PAGE_ROWS})
            )
            yield from page.items
            offset, total = offset + _PAGE_ROWS, page.total

    def send(self, method: str, path: str, **options: Any) -> httpx.Response:
        """Send one request, with no retry."""
        try:
            response = self._http.request(method, path, **options)
        except httpx.TransportError as error:
            raise MilscopeError(
                ErrorCode.UNAVAILABLE,
                f"No answer from {self.url} ({error or type(error).__name__}). "
                "Check the address, and that the service runs.",
            ) from error
        if not response.is_success:
            raise self._refusal(response)
        self._answered_at = time.monotonic()
        return response

    def patiently(self, attempt: Callable[[], Returned]) -> Returned:
        """Retry while the service is unavailable. If it has never answered, fail at once."""
        deadline = None
        while True:
            try:
                return attempt()
            except MilscopeError as error:
                deadline = deadline or time.monotonic() + self._patience_seconds
                if (
                    error.code != ErrorCode.UNAVAILABLE
                    or not self._answered_at
                    or time.monotonic() > deadline
                ):
                    raise
            time.sleep(_PAUSE_SECONDS)

    def _refusal(self, response: httpx.Response) -> MilscopeError:
        try:
            problem = Problem.model_validate_json(response.content)
        except ValidationError:  # a proxy's page, or no body
            return _not_milscope(
                _CODES_BY_STATUS.get(response.status_code, ErrorCode.INVALID_INPUT), response
            )
        if response.status_code == httpx.codes.LOCKED:  # a broken connection still holds the upload
            return MilscopeError(ErrorCode.UNAVAILABLE, problem.detail)
        is_known = problem.code in list(ErrorCode)  # a newer service may have more
        code = ErrorCode(problem.code) if is_known else ErrorCode.INTERNAL_ERROR
        return MilscopeError(code, problem.detail, problem.problems or ())


_CODES_BY_STATUS = {413: ErrorCode.TOO_LARGE} | dict.fromkeys((502, 503, 504), ErrorCode.UNAVAILABLE)
