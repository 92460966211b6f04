"""The gateway, put together."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

import anyio
from fastapi import Depends, FastAPI

from milscope.catalog.scope import Scope
from milscope.settings import Settings
from milscope_service.access import RequireToken
from milscope_service.ingest.body import LimitParsedBodies, check_storable
from milscope_service.maintenance import running_maintenance
from milscope_service.metrics import Metrics
from milscope_service.problems import answer_errors_as_problems
from milscope_service.rendering.views import Views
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
