"""How a view reaches the caller: from their own copy, from the cache, or from a decoder process."""

import hashlib
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Annotated, Any, BinaryIO, TypeVar, TypeVarTuple
from urllib.parse import quote

from fastapi import Depends, Request, Response
from fastapi.concurrency import contextmanager_in_threadpool
from fastapi.responses import StreamingResponse

from milscope.storage.scratch import scratch_folder
from milscope_service.queries.jobs import FinishedJob
from milscope_service.rendering import result_views
from milscope_service.rendering.decoders import Decoders
from milscope_service.service import Service

Returned = TypeVar("Returned")
Arguments = TypeVarTuple("Arguments")

_LONGEST_READ_SECONDS = 60
# A shared proxy must keep no patient's slide; the caller's own browser may, briefly.
_CACHE_CONTROL = "private, max-age=300"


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
        headers = {"ETag": f'"{key}"', "Cache-Control": _CACHE_CONTROL}
        if key in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        content = await self._service.cache.get(slide_id, key)
        if content is None:
            content = await self.read(slide_id, task, *arguments)
            await self._service.cache.put(slide_id, key, content)
        return Response(content, headers=headers, media_type=media_type)

    async def download(
        self, request: Request, job: FinishedJob, name: str, media_type: str, export: result_views.TextExport
    ) -> Response:
        """An export of any length. It passes through a file, so that the gateway never holds it."""
        gzipped = "gzip" in request.headers.get("Accept-Encoding", "")
        key = self._key(export, job.id, gzipped)
        headers = {"ETag": f'"{key}"', "Cache-Control": _CACHE_CONTROL, "Vary": "Accept-Encoding"}
        if key in request.headers.get("If-None-Match", ""):
            return Response(status_code=304, headers=headers)
        timeout_seconds = self._service.settings.stall_seconds
        async with contextmanager_in_threadpool(scratch_folder(self._service.folder)) as scratch:
            path = scratch / name
            await self.decoders.run(
                job.slide_id, timeout_seconds, result_views.write_export, job.folder, export, path, gzipped
            )
            headers["Content-Length"] = str(path.stat().st_size)
            file = path.open("rb")  # outlives its name
        headers |= {"Content-Encoding": "gzip"} if gzipped else {}
        stem = job.slide_name.rpartition(".")[0] or job.slide_name
        headers["Content-Disposition"] = f"attachment; filename*=UTF-8''{quote(f'{stem}-{name}', safe='')}"
        return StreamingResponse(drain(file), headers=headers, media_type=media_type)

    def _key(self, task: Callable[..., Any], *arguments: object) -> str:
        identity = repr((self._release, task.__module__, task.__name__, arguments))
        return hashlib.blake2b(identity.encode(), digest_size=16).hexdigest()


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
