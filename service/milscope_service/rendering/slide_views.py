"""Pictures of a slide. These run in a decoder process. Regions count from the origin of the bounds."""

from dataclasses import replace
from io import BytesIO

from PIL import Image

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.schemas.slide import SlideInfo
from milscope.slides import display
from milscope.slides.opening import open_slide
from milscope.slides.slide import Slide
from milscope_service.rendering import pyramid
from milscope_service.rendering.decoder_process import SlideFile, held_slide

JPEG_QUALITY = 85


def wake() -> None:
    Image.preinit()


def info(file: SlideFile, mpp: float | None) -> SlideInfo:
    with open_slide(file.path, mpp) as slide:
        return slide.info


def descriptor(file: SlideFile) -> bytes:
    return pyramid.describe(held_slide(file).info.bounds, "jpg")


def tile(file: SlideFile, address: pyramid.TileAddress) -> bytes:
    slide = held_slide(file)
    return _render(slide, *pyramid.locate(slide.info.bounds, address))


def thumbnail(file: SlideFile, longest_px: int) -> bytes:
    return _jpeg(display.thumbnail(held_slide(file), longest_px))


def region(file: SlideFile, wanted: Rect, longest_px: int) -> bytes:
    slide = held_slide(file)
    bounds = slide.info.bounds
    overlaps = -wanted.width < wanted.x < bounds.width and -wanted.height < wanted.y < bounds.height
    if not overlaps or max(wanted.width, wanted.height) > 2 * max(bounds.width, bounds.height):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"Choose a region within the slide, which is {bounds.width} × {bounds.height} px.",
        )
    scale = longest_px / max(wanted.width, wanted.height)
    return _render(slide, wanted, (max(1, round(wanted.width * scale)), max(1, round(wanted.height * scale))))


def _render(slide: Slide, wanted: Rect, size_px: tuple[int, int]) -> bytes:
    bounds = slide.info.bounds
    on_level_0 = replace(wanted, x=bounds.x + wanted.x, y=bounds.y + wanted.y)
    return _jpeg(display.render_region(slide, on_level_0, size_px))


def _jpeg(picture: Image.Image) -> bytes:
    file = BytesIO()
    picture.save(file, "JPEG", quality=JPEG_QUALITY)
    return file.getvalue()
