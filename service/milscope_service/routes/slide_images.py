"""A slide's pixels. Its label and macro images, which can name the patient, are never read."""

from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response

from milscope.geometry import Rect
from milscope.schemas.slide import SlideInfo
from milscope_service.dependencies import SlideDep
from milscope_service.rendering import slide_views
from milscope_service.rendering.decoder_process import SlideFile
from milscope_service.rendering.pyramid import TileAddress
from milscope_service.rendering.views import ViewsDep, documented
from milscope_service.resources.slides import StoredSlide

router = APIRouter(prefix="/slides/{slide_id}", tags=["viewing"])

Index = Annotated[int, Path(ge=0, le=2**31)]
Position = Annotated[int, Query(ge=-(2**31), le=2**31, description="Level-0 pixels from the bounds' origin.")]
Length = Annotated[int, Query(ge=1, le=2**31, description="Level-0 pixels.")]
Size = Annotated[int, Query(ge=16, le=2048, description="The picture's longer side, in pixels.")]


def file_of(slide: StoredSlide) -> SlideFile:
    return SlideFile(slide.path, slide.version)


@router.get("/image_files/{level}/{column}_{row}.jpg", **documented("image/jpeg"))
async def slide_tile(
    request: Request, views: ViewsDep, slide: SlideDep, level: Index, column: Index, row: Index
) -> Response:
    """One tile of the Deep Zoom pyramid, in sRGB."""
    address = TileAddress(level, column, row)
    return await views.cached(request, slide.id, "image/jpeg", slide_views.tile, file_of(slide), address)


@router.get("/image.dzi", **documented("application/xml"))
async def slide_pyramid(request: Request, views: ViewsDep, slide: SlideDep) -> Response:
    """The Deep Zoom description of the slide's bounds, which any Deep Zoom viewer opens."""
    return await views.cached(request, slide.id, "application/xml", slide_views.descriptor, file_of(slide))


@router.get("/info")
async def slide_info(views: ViewsDep, slide: SlideDep) -> SlideInfo:
    """The slide's format, bounds and pixel size."""
    return await views.read(slide.id, slide_views.info, file_of(slide), slide.mpp)


@router.get("/thumbnail.jpg", **documented("image/jpeg"))
async def slide_thumbnail(request: Request, views: ViewsDep, slide: SlideDep, size: Size = 256) -> Response:
    """A small picture of the whole scanned area."""
    return await views.cached(request, slide.id, "image/jpeg", slide_views.thumbnail, file_of(slide), size)


@router.get("/region.jpg", **documented("image/jpeg"))
async def slide_region(
    request: Request,
    views: ViewsDep,
    slide: SlideDep,
    x: Position,
    y: Position,
    width: Length,
    height: Length,
    size: Size = 256,
) -> Response:
    """A picture of any rectangle of the slide, such as one analysed tile."""
    region = Rect(x, y, width, height)
    return await views.cached(
        request, slide.id, "image/jpeg", slide_views.region, file_of(slide), region, size
    )
