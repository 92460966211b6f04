"""A finished job's maps and exports."""

from typing import Annotated

from fastapi import APIRouter, Depends, Path, Query, Request, Response
from fastapi.concurrency import run_in_threadpool

from milscope.reports.study_folder import REPORT_PAGE
from milscope.results.layers import Layer, list_layers
from milscope.results.qupath import regions_geojson, tiles_geojson
from milscope.results.tile_tables import tiles_csv, tiles_json
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import Result
from milscope_service.dependencies import CallerDep, FinishedJobDep, ServiceDep, viewed_job
from milscope_service.rendering import result_views
from milscope_service.rendering.decoder_process import SlideFile
from milscope_service.rendering.feature_views import ShownLayer
from milscope_service.rendering.pyramid import TileAddress
from milscope_service.rendering.views import ViewsDep, documented, named
from milscope_service.resources import studies
from milscope_service.resources.slides import check_maps_fit_slide, stored_slide
from milscope_service.routes.features import AnyChoiceDep
from milscope_service.routes.slide_images import Index, file_of

_DICOM = "application/dicom"
router = APIRouter(prefix="/jobs/{job_id}", tags=["results"])

_GEOJSON = "application/geo+json"
_REPORT_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'; frame-ancestors 'none'"


def _maps_fit_slide(service: ServiceDep, job: FinishedJobDep) -> None:
    check_maps_fit_slide(service, job)


_OVER_TISSUE = [Depends(_maps_fit_slide)]


def _slide_of_job(service: ServiceDep, job: FinishedJobDep) -> SlideFile:
    return file_of(stored_slide(service, job.slide_id))


JobSlideDep = Annotated[SlideFile, Depends(_slide_of_job)]
# The routes match it as a path, because a class's name may hold a slash.
LayerName = Annotated[str, Path(description="A name from the job's layers.", examples=["attention"])]
BareSize = Annotated[
    int, Query(ge=256, le=8192, description="The longer side in pixels, at most the slide's own.")
]


def _shown_layer(
    service: ServiceDep,
    layer: LayerName,
    choice: AnyChoiceDep,
    threshold: Annotated[float, Query(ge=0, le=1e9, description="Hides the values nearer to zero.")] = 0,
) -> ShownLayer:
    return ShownLayer(layer, threshold, choice, service.folder.root)


ShownLayerDep = Annotated[ShownLayer, Depends(_shown_layer)]


@router.get("/layers", dependencies=_OVER_TISSUE)
def job_layers(job: FinishedJobDep) -> list[Layer]:
    """The maps of this result with their colour scales, the one to show first coming first."""
    return list_layers(Result.model_validate_json((job.folder / "result.json").read_bytes()))


@router.get("/model")
def job_model(job: FinishedJobDep) -> ModelCard:
    """The model's card as it stood when the job ran."""
    return ModelCard.model_validate_json((job.folder / "model.json").read_bytes())


@router.get("/result.json", **documented("application/json"))
async def job_result_json(request: Request, views: ViewsDep, job: FinishedJobDep) -> Response:
    """The result as a file, with the slide's name as `slide_name`."""
    return await views.download(request, job, "result.json", "application/json", result_views.named_result)


@router.get("/tiles.csv", **documented("text/csv"))
async def job_tiles_csv(request: Request, views: ViewsDep, job: FinishedJobDep) -> Response:
    """One row a tile: x, y, size, attention, attention_1..M, prob_<class>..., label, slide and model."""
    return await views.download(request, job, "tiles.csv", "text/csv", result_views.text, tiles_csv)


@router.get("/tiles.json", **documented("application/json"))
async def job_tiles_json(request: Request, views: ViewsDep, job: FinishedJobDep) -> Response:
    """The tiles' positions and each layer's values, as columns."""
    return await views.download(
        request, job, "tiles.json", "application/json", result_views.text, tiles_json, is_for_viewer=True
    )


@router.get("/tiles.geojson", **documented(_GEOJSON))
async def job_tiles_geojson(request: Request, views: ViewsDep, job: FinishedJobDep) -> Response:
    """Every tile with its class and measurements, for QuPath."""
    return await views.download(request, job, "tiles.geojson", _GEOJSON, result_views.text, tiles_geojson)


@router.get("/regions.geojson", **documented(_GEOJSON))
async def job_regions_geojson(request: Request, views: ViewsDep, job: FinishedJobDep) -> Response:
    """Neighbouring tiles of one class merged into annotations, for QuPath."""
    return await views.download(request, job, "regions.geojson", _GEOJSON, result_views.text, regions_geojson)


@router.get("/report.html", **documented("text/html"))
async def job_report(
    job_id: str, request: Request, views: ViewsDep, service: ServiceDep, caller: CallerDep
) -> Response:
    """One printable page, of a slide or of a study."""
    if await run_in_threadpool(studies.is_study, service, job_id):
        page = await run_in_threadpool(studies.study_file, service, caller, job_id, REPORT_PAGE)
        response = Response(page, media_type="text/html")
    else:
        job = await viewed_job(job_id, service, caller)
        await run_in_threadpool(check_maps_fit_slide, service, job)
        slide = await run_in_threadpool(_slide_of_job, service, job)
        response = await views.cached(
            request, job.slide_id, "text/html", result_views.report, job.folder, job.slide_name, slide
        )
        named(response, job, "report.html", "inline")
    # The Back button would show a stored page without asking the service, even after signing out.
    response.headers["Cache-Control"] = "no-store"
    response.headers["Content-Security-Policy"] = _REPORT_POLICY
    return response


@router.get("/maps/{layer:path}_files/{level}/{column}_{row}.png", **documented("image/png"))
async def map_tile(
    request: Request,
    views: ViewsDep,
    job: FinishedJobDep,
    layer: LayerName,
    level: Index,
    column: Index,
    row: Index,
) -> Response:
    """One transparent tile of a layer's Deep Zoom pyramid."""
    address = TileAddress(level, column, row)
    return await views.cached(
        request, job.slide_id, "image/png", result_views.tile, job.folder, layer, address
    )


@router.get("/maps/{layer:path}.dzi", dependencies=_OVER_TISSUE, **documented("application/xml"))
async def map_pyramid(request: Request, views: ViewsDep, job: FinishedJobDep, layer: LayerName) -> Response:
    """A layer as a Deep Zoom pyramid that lies exactly over the slide's."""
    return await views.cached(
        request, job.slide_id, "application/xml", result_views.descriptor, job.folder, layer
    )


@router.get("/maps/{layer:path}.png", dependencies=_OVER_TISSUE, **documented("image/png"))
async def map_picture(
    request: Request, views: ViewsDep, job: FinishedJobDep, layer: ShownLayerDep, slide: JobSlideDep
) -> Response:
    """A layer over the tissue, with its legend and a scale bar."""
    response = await views.cached(
        request, job.slide_id, "image/png", result_views.picture, job.folder, job.slide_name, layer, slide
    )
    return named(response, job, f"{layer.name}.png", "inline")


@router.get("/bare/{layer:path}.png", dependencies=_OVER_TISSUE, **documented("image/png"))
async def bare_picture(
    request: Request,
    views: ViewsDep,
    job: FinishedJobDep,
    layer: ShownLayerDep,
    slide: JobSlideDep,
    size: BareSize = 4096,
) -> Response:
    """A layer over the tissue at high resolution, with no text on it."""
    return await views.download(
        request, job, f"{layer.name}-bare.png", "image/png", result_views.bare_picture, layer, slide, size
    )


@router.get("/segmentation.dcm", dependencies=_OVER_TISSUE, **documented(_DICOM))
async def dicom_segmentation(
    request: Request, views: ViewsDep, job: FinishedJobDep, slide: JobSlideDep
) -> Response:
    """The tiles' classes and the tissue that was not assessed, as a DICOM segmentation of the slide."""
    return await views.download(request, job, "segmentation.dcm", _DICOM, result_views.segmentation, slide)


@router.get("/maps/{layer:path}.dcm", dependencies=_OVER_TISSUE, **documented(_DICOM))
async def dicom_parametric_map(
    request: Request, views: ViewsDep, job: FinishedJobDep, layer: LayerName, slide: JobSlideDep
) -> Response:
    """A layer's values as a DICOM parametric map of the slide."""
    return await views.download(
        request, job, f"{layer}.dcm", _DICOM, result_views.parametric_map, slide, layer
    )
