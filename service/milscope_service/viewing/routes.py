"""All that the gateway shows of slides and results."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from fastapi import APIRouter, FastAPI

from milscope_service.viewing import result_routes, slide_routes
from milscope_service.viewing.views import Views


@asynccontextmanager
async def _lifespan(app: FastAPI) -> AsyncIterator[None]:
    app.state.views = views = Views(app.state.service)
    async with anyio.create_task_group() as background:
        background.start_soon(views.decoders.warm)
        yield
        background.cancel_scope.cancel()


router = APIRouter(lifespan=_lifespan)
router.include_router(slide_routes.router)
router.include_router(result_routes.router)
