"""The FastAPI dependencies that routes share."""

from typing import Annotated

from fastapi import Depends, Request

from milscope.schemas.api import Caller
from milscope_service.resources.jobs import FinishedJob, finished_job
from milscope_service.resources.slides import StoredSlide, stored_slide
from milscope_service.service import Service


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


ServiceDep = Annotated[Service, Depends(_service)]
CallerDep = Annotated[Caller, Depends(_caller)]


async def _viewed_slide(slide_id: str, service: ServiceDep, caller: CallerDep) -> StoredSlide:
    slide = await service.lookups.recall(("slide", slide_id), lambda: stored_slide(service, slide_id))
    service.audit.viewed(caller, slide_id=slide.id)
    return slide


async def viewed_job(job_id: str, service: ServiceDep, caller: CallerDep) -> FinishedJob:
    job = await service.lookups.recall(("job", job_id), lambda: finished_job(service, job_id))
    service.audit.viewed(caller, slide_id=job.slide_id)
    return job


SlideDep = Annotated[StoredSlide, Depends(_viewed_slide)]
FinishedJobDep = Annotated[FinishedJob, Depends(viewed_job)]
