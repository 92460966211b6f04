"""The gateway, put together and run."""

import logging
import shutil
import socket
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path

import anyio
import sqlalchemy as sa
import uvicorn
from fastapi import Depends, FastAPI

from milscope.background import Repeating
from milscope.catalog.leases import Leases
from milscope.catalog.parts import advance_waiting_jobs
from milscope.catalog.scope import Scope
from milscope.settings import Settings
from milscope.storage.scratch import remove_abandoned_scratch, remove_stale_partial_files
from milscope_service.access import RequireToken
from milscope_service.address import local_url
from milscope_service.ingest.body import LimitParsedBodies, check_storable
from milscope_service.ingest.resumable import remove_expired_uploads
from milscope_service.metrics import Metrics
from milscope_service.problems import answer_errors_as_problems
from milscope_service.rendering.views import Views
from milscope_service.resources.erasing import carry_out_removals
from milscope_service.response_middleware import ResponseMiddleware
from milscope_service.routes import (
    annotations,
    cohorts,
    docs,
    features,
    jobs,
    models,
    operations,
    projects,
    results,
    session,
    slide_images,
    slides,
    uploads,
)
from milscope_service.service import Service

_STATIC = Path(__file__).with_name("static")
_ROUTES = (
    slides,
    uploads,
    jobs,
    slide_images,
    results,
    features,
    annotations,
    cohorts,
    models,
    session,
    projects,
    operations,
    docs,
)
_MAX_HEADER_BYTES = 2**20  # a tus client sends the outline in a header
_STOP_SECONDS = 2


@contextmanager
def running_maintenance(service: Service) -> Iterator[None]:
    two_leases = 2 * service.settings.lease_seconds
    tasks = (
        service.waking,
        Repeating(_LapsedLeases(service).take_back, every_seconds=0.5),
        Repeating(lambda: advance_waiting_jobs(service.catalog), every_seconds=0.5),
        Repeating(lambda: carry_out_removals(service), every_seconds=1),
        Repeating(lambda: remove_abandoned_scratch(service.folder), every_seconds=2),
        Repeating(lambda: remove_stale_partial_files(service.folder, two_leases), every_seconds=two_leases),
        Repeating(lambda: remove_expired_uploads(service.folder), every_seconds=3600),
        Repeating(service.broker.remove_delivered, every_seconds=60),
    )
    with ExitStack() as stack:
        for task in tasks:
            stack.enter_context(task)
        yield


class _LapsedLeases:
    """Requeues jobs whose leases have lapsed.

    Workers cannot renew leases while the catalog is down, so they get a grace period once it is back.
    """

    def __init__(self, service: Service) -> None:
        self._service = service
        self._leases = Leases(service.catalog, service.settings.lease_seconds)
        self._answering_since = self._last_answer = time.monotonic()

    def take_back(self) -> None:
        grace_seconds = self._service.settings.lease_seconds / 2
        with self._service.catalog.statements() as session:
            session.execute(sa.select(1))
        now = time.monotonic()
        if now - self._last_answer > grace_seconds:
            self._answering_since = now
        self._last_answer = now
        if now - self._answering_since < grace_seconds:
            return
        for lease in self._leases.take_back_lapsed():
            logging.getLogger("milscope.jobs").warning("lease lapsed", extra={"job_id": lease.job_id})
            shutil.rmtree(lease.output_folder(self._service.folder), ignore_errors=True)


def create_app(settings: Settings) -> FastAPI:
    service = Service(settings).within(Scope())

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        app.state.views = views = Views(service)
        with running_maintenance(service):
            async with anyio.create_task_group() as background:
                background.start_soon(views.decoders.warm)
                yield
                background.cancel_scope.cancel()
        await service.close()

    app = FastAPI(
        title="milscope",
        summary="Classify whole-slide pathology images. For research, not for diagnosis.",
        version=version("milscope"),
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.service = service
    app.state.metrics = Metrics(service.catalog)
    for routes in _ROUTES:
        app.include_router(routes.router, dependencies=[Depends(check_storable)])
    if _STATIC.is_dir():
        app.frontend("/", directory=_STATIC, fallback=None)
    docs.describe_access_and_errors(app.openapi())

    public_names = {"", "health", "docs", "openapi.json", *(path.name for path in _STATIC.glob("*"))}
    answer_errors_as_problems(app)
    app.add_middleware(LimitParsedBodies)
    app.add_middleware(RequireToken, service, public_names)
    app.add_middleware(ResponseMiddleware, app.state.metrics)  # the outermost
    return app


def run_gateway(settings: Settings, listener: socket.socket) -> None:
    server = http_server(create_app(settings))
    logging.getLogger("milscope.http").info("listening", extra={"url": local_url(listener)})
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has stopped
        server.run([listener])


def http_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than that of clients and proxies, so that they close first
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = uvicorn.Server(config)
    app.state.service.is_stopping = lambda: server.should_exit
    return server
