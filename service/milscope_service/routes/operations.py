"""The routes for monitoring: health, readiness and metrics."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from milscope.catalog.readiness import check_readiness
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Health, Readiness
from milscope_service.dependencies import ServiceDep, WholeServiceDep
from milscope_service.problems import problem_response

router = APIRouter(tags=["operations"])


@router.get("/health", openapi_extra={"security": []})
async def read_health() -> Health:
    """Whether the gateway runs. It needs no token, and asks neither the catalog nor the broker."""
    return Health()


@router.get("/ready", response_model=Readiness)
def read_readiness(service: ServiceDep) -> Readiness | Response:
    """Whether a slide sent now would be analysed.

    If not, the answer is a 503 problem with the same fields.
    """
    readiness = check_readiness(service.settings, service.catalog)
    if readiness.ready:
        return readiness
    faults = " ".join(dict.fromkeys(check.detail for check in readiness.checks.values() if not check.ok))
    return problem_response(MilscopeError(ErrorCode.UNAVAILABLE, faults), **readiness.model_dump())


@router.get("/metrics", response_class=PlainTextResponse)
def read_metrics(request: Request, _: WholeServiceDep) -> Response:
    """Return the service's metrics, in Prometheus's text format. They count every project's jobs."""
    return Response(request.app.state.metrics.as_text(), media_type="text/plain; version=0.0.4")
