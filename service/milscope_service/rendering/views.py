"""How a view reaches the caller: from their own copy, from the cache, or from a decoder process."""

import hashlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, BinaryIO, TypeVar, TypeVarTuple
from urllib.parse import quote

from fastapi import Depends, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi.responses import StreamingResponse

from milscope.results.file_names import download_name
from milscope.storage.scratch import scratch_folder
from milscope_service.rendering import result_views
from milscope_service.rendering.decoders import Decoders
from milscope_service.resources.jobs import FinishedJob
from milscope_service.service import Service

Returned = TypeVar("Returned")
Arguments = TypeVarTuple("Arguments")

_LONGEST_READ_SECONDS = 60
# A shared proxy keeps no copy. A browser may, but asks before each use, so a revoked token gets nothing.
_CACHE_HEADERS = {"Cache-Control": "private, no-cache", "Vary": "Accept-Encoding, Authorization, Cookie"}


class Views:
    def __init__(self, service: Service) -> None:
        self.decoders = Decoders()
        self._service = service
        self._release = version("milscope")  # another release may draw differently

    async def read(
        self, slide_id: str, task: Callable[[*Arguments], Returned], *arguments: *Arguments
    ) -> Returned:
        timeout_seconds = min(self._service.settings.stall_seconds, _LONGEST_READ_SECONDS)
        return await self.decoders.run(slide_id, timeout_seconds, task, *arguments)

    async def cached(
        self,
        request: Request,
        slide_id: str,
        media_type: str,
        task: Callable[[*Arguments], bytes],
        *arguments: *Arguments,
    ) -> Response:
        """The task's bytes, which must depend on its arguments alone."""
        key = self._key(task, *arguments)
        headers = {"ETag": f'"{key}"', **_CACHE_HEADERS}
        if key in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        content = await self._service.cache.get(slide_id, key)
        if content is None:
            content = await self.read(slide_id, task, *arguments)
            await self._service.cache.put(slide_id, key, content)
        return Response(content, headers=headers, media_type=media_type)

    async def download(
        self,
        request: Request,
        job: FinishedJob,
        name: str,
        media_type: str,
        task: Callable[[Path, str, *Arguments], Iterable[bytes]],
        *arguments: *Arguments,
        is_for_viewer: bool = False,
    ) -> Response:
        """An export of any length. It passes through a file, so that the gateway never holds it.

        The task is given the result's folder, the slide's name and `arguments`. What the viewer needs to
        show a slide waits with that slide's pictures, and not behind other exports.
        """
        gzipped = "gzip" in request.headers.get("Accept-Encoding", "") and media_type != "image/png"
        # A function's repr holds its address in memory, which differs between gateways.
        key = self._key(task, job.id, name, gzipped, *(each for each in arguments if not callable(each)))
        headers = {"ETag": f'"{key}"', **_CACHE_HEADERS}
        if key in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        timeout_seconds = self._service.settings.stall_seconds
        run = self.decoders.run if is_for_viewer else self.decoders.export
        pieces = partial(task, job.folder, job.slide_name, *arguments)
        async with contextmanager_in_threadpool(scratch_folder(self._service.folder)) as scratch:
            path = scratch / "export"
            await run(job.slide_id, timeout_seconds, result_views.write_export, pieces, path, gzipped)
            headers["Content-Length"] = str(path.stat().st_size)
            file = path.open("rb")  # outlives its name
        headers |= {"Content-Encoding": "gzip"} if gzipped else {}
        return named(StreamingResponse(drain(file), headers=headers, media_type=media_type), job, name)

    def _key(self, task: Callable[..., Any], *arguments: object) -> str:
        identity = repr((self._release, task.__module__, task.__name__, arguments))
        return hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()


def named(response: Response, job: FinishedJob, export: str, disposition: str = "attachment") -> Response:
    """Give the response a file name that starts with the job's slide and model."""
    name = quote(download_name(job.slide_name, job.model, export), safe="")
    response.headers["Content-Disposition"] = f"{disposition}; filename*=UTF-8''{name}"
    return response


def documented(media_type: str) -> dict[str, Any]:
    """The route options that tell OpenAPI what a view answers."""
    unchanged = {"description": "The caller's copy, named by If-None-Match, is current."}
    return {"response_class": Response, "responses": {200: {"content": {media_type: {}}}, 304: unchanged}}


def drain(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while block := file.read(1 << 18):
            yield block


async def _views(request: Request) -> Views:
    views: Views = request.app.state.views
    return views


ViewsDep = Annotated[Views, Depends(_views)]
