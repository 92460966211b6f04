"""Which pages of a TIFF are the slide, and how large its pixels are."""

import re
import struct
from dataclasses import dataclass
from itertools import islice

from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.slide import PixelSize
from milscope.slides.damage import corrupt_slide
from milscope.slides.formats.channels import not_brightfield
from milscope.slides.formats.ome import OmeImage, ome_images
from milscope.slides.limits import check_slide_size
from milscope.slides.pixel_size import number, pixel_size_from_resolution, stated_pixel_size

MAX_PAGES_SEEN = 256
# Label and macro images can name the patient.
ASSOCIATED = re.compile(r"(^\s*|<ImageType>)(label|macro|overview|thumbnail)\b", re.IGNORECASE | re.MULTILINE)
APERIO_MPP = re.compile(r"\|\s*MPP\s*=([^|]*)", re.IGNORECASE)


@dataclass(frozen=True)
class TiffLayout:
    format: str
    levels: list[list[TiffPage]]  # full size first; one page, or one each for red, green and blue
    pixel_size: PixelSize | None
    other_images: int  # further scans in the same file, which are not read


def tiff_layout(tiff: TiffFile) -> TiffLayout:
    pages = [page.aspage() for page in islice(tiff.pages, MAX_PAGES_SEEN)]
    if not pages or (len(pages) < MAX_PAGES_SEEN and _points_past_its_end(tiff)):
        raise corrupt_slide("the file is cut off before its last image")
    for page in pages:
        check_slide_size(*_size_px(page))
    return _ome_layout(pages) if pages[0].is_ome else _plain_layout(pages)


def _points_past_its_end(tiff: TiffFile) -> bool:
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    (next_page,) = struct.unpack(tiff.tiff.offsetformat, tiff.filehandle.read(tiff.tiff.offsetsize))
    return bool(next_page >= tiff.filehandle.size - tiff.tiff.tagsize)


def _plain_layout(pages: list[TiffPage]) -> TiffLayout:
    is_aperio = pages[0].description.startswith("Aperio")
    pages = [page for page in pages if not ASSOCIATED.search(page.description)]
    full = _largest([page for page in pages if page.is_tiled] or pages)
    reduced = [
        page for page in pages if page.is_tiled and (is_aperio or page.is_reduced) and page is not full
    ]
    return TiffLayout(
        format="aperio" if is_aperio else "tiff",
        levels=[[page] for page in (full, *(_sub_pages(full) or reduced))],
        pixel_size=_aperio_pixel_size(full) or _resolution_pixel_size(full),
        other_images=0,
    )


def _ome_layout(pages: list[TiffPage]) -> TiffLayout:
    images = ome_images(pages[0].description)
    scans = [image for image in images if not image.is_associated] or images[:1]
    if scans:
        pages = [page for page in pages if any(image.size_px == _size_px(page) for image in scans)]
    full = _largest(pages)
    image = next((image for image in scans if image.size_px == _size_px(full)), None)
    channels = _channel_pages(image, pages[pages.index(full) :])
    return TiffLayout(
        format="ome-tiff",
        levels=[channels, *map(list, zip(*map(_sub_pages, channels), strict=False))],
        pixel_size=(image and image.pixel_size) or _resolution_pixel_size(full),
        other_images=max(0, len(scans) - 1),
    )


def _channel_pages(image: OmeImage | None, pages: list[TiffPage]) -> list[TiffPage]:
    if image and image.channels == 3 and pages[0].samplesperpixel == 1:
        return pages[:: max(1, image.channel_stride)][:3]
    return pages[:1]


def check_is_colour(pages: list[TiffPage]) -> None:
    page = pages[0]
    channels = sum(int(page.samplesperpixel) for page in pages)
    if page.photometric in (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE) and channels != 3:
        raise not_brightfield("is made of greyscale channels")


def _largest(pages: list[TiffPage]) -> TiffPage:
    if not pages:
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "This TIFF holds no scan, only a label or an overview. Give the file with the scan itself.",
        )
    return max(pages, key=lambda page: page.imagewidth * page.imagelength)


def _size_px(page: TiffPage) -> tuple[int, int]:
    return int(page.imagewidth), int(page.imagelength)


def _sub_pages(page: TiffPage) -> list[TiffPage]:
    pages = [sub.aspage() for sub in islice(page.pages or (), MAX_PAGES_SEEN)]
    return [sub for sub in pages if not ASSOCIATED.search(sub.description)]


def _aperio_pixel_size(page: TiffPage) -> PixelSize | None:
    stated = APERIO_MPP.search(page.description)
    return stated_pixel_size(number(stated[1]), number(stated[1])) if stated else None


def _resolution_pixel_size(page: TiffPage) -> PixelSize | None:
    (x, per_x), (y, per_y) = (page.tags.valueof(f"{axis}Resolution", (0, 1))[:2] for axis in "XY")
    if page.resolutionunit == RESUNIT.NONE:
        unit = (page.parent.imagej_metadata or {}).get("unit", "")
    else:
        unit = getattr(page.resolutionunit, "name", "")
    return pixel_size_from_resolution(x / per_x, y / per_y, str(unit)) if per_x and per_y else None
