"""A finished job's result as DICOM, for a DICOM slide."""

from fastapi import APIRouter, Depends, Request, Response

from milscope_service.dependencies import FinishedJobDep, ServiceDep
from milscope_service.queries.slides import check_maps_fit_slide
from milscope_service.rendering import dicom_views
from milscope_service.rendering.views import ViewsDep, documented
from milscope_service.routes.results import JobSlideDep, LayerName

_DICOM = "application/dicom"


def _maps_fit_slide(service: ServiceDep, job: FinishedJobDep) -> None:
    check_maps_fit_slide(service, job)


router = APIRouter(prefix="/jobs/{job_id}", tags=["results"], dependencies=[Depends(_maps_fit_slide)])


@router.get("/segmentation.dcm", **documented(_DICOM))
async def dicom_segmentation(
    request: Request, views: ViewsDep, job: FinishedJobDep, slide: JobSlideDep
) -> Response:
    """The tiles' classes and the tissue that was not assessed, as a DICOM segmentation of the slide."""
    return await views.download(request, job, "segmentation.dcm", _DICOM, dicom_views.segmentation, slide)


@router.get("/maps/{layer:path}.dcm", **documented(_DICOM))
async def dicom_parametric_map(
    request: Request, views: ViewsDep, job: FinishedJobDep, layer: LayerName, slide: JobSlideDep
) -> Response:
    """A layer's values as a DICOM parametric map of the slide."""
    return await views.download(
        request, job, f"{layer}.dcm", _DICOM, dicom_views.parametric_map, slide, layer
    )
