"""Which pages of a TIFF are the slide, and how large its pixels are."""

import re
import struct
from dataclasses import dataclass
from itertools import islice

import numpy as np
from tifffile import PHOTOMETRIC, RESUNIT, TiffFile, TiffPage

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import check_slide_size
from milscope.schemas.slide import PixelSize
from milscope.slides.damage import corrupt_slide
from milscope.slides.formats.channels import not_brightfield
from milscope.slides.formats.ome import OmeImage, ome_images
from milscope.slides.formats.tiff_page import check_is_whole
from milscope.slides.pixel_size import number, pixel_size_from_resolution, stated_pixel_size
from milscope.slides.slide import Scale

MAX_PAGES_SEEN = 256
# Label and macro images can name the patient.
ASSOCIATED = re.compile(r"(^\s*|<ImageType>)(label|macro|overview|thumbnail)\b", re.IGNORECASE | re.MULTILINE)
APERIO_MPP = re.compile(r"\|\s*MPP\s*=([^|]*)", re.IGNORECASE)
MAGNIFICATION = re.compile(r"\blevel=\d+ mag=(\S+)")  # as Ventana and Philips describe a level
VSI_HEADER = b"\x18\0IS"  # straight after the TIFF's own
OLYMPUS_MAKER = re.compile("olympus soft imaging|evident", re.IGNORECASE)
MAX_VSI_PREVIEW_PX = 2048


@dataclass(frozen=True)
class TiffLayout:
    format: str
    levels: list[list[TiffPage]]  # full size first; one page, or one each for red, green and blue
    pixel_size: PixelSize | None
    other_images: int  # further scans in the same file, which are not read
    significant_bits: int  # of each sample, as stated; 0 if not


def tiff_layout(tiff: TiffFile) -> TiffLayout:
    pages = _pages(tiff)
    for page in pages:
        check_slide_size(*_size_px(page))
    return _ome_layout(pages) if pages[0].is_ome else _plain_layout(pages)


def check_pages_are_whole(tiff: TiffFile) -> None:
    for page in _pages(tiff):
        check_is_whole(page)


def is_vsi(tiff: TiffFile, suffix: str) -> bool:
    """Whether this is an Olympus VSI file, which is a TIFF of previews, under any name.

    Olympus' exported TIFFs name the same maker, but are large, tiled or state their pixel size.
    """
    tiff.filehandle.seek(8)
    if tiff.filehandle.read(len(VSI_HEADER)) == VSI_HEADER:
        return True
    page = _pages(tiff)[0]
    is_olympus = bool(OLYMPUS_MAKER.search(str(page.tags.valueof("Make", ""))))
    if page.is_ome:
        return False
    if suffix.lower() == ".vsi":
        return is_olympus or not page.is_tiled
    is_small = max(_size_px(page)) <= MAX_VSI_PREVIEW_PX
    return is_olympus and is_small and not page.is_tiled and not _resolution_pixel_size(page)


def stated_scale(page: TiffPage, full: TiffPage) -> Scale | None:
    """How much coarser than `full` a level says it is, by its magnification or its resolution tags."""
    own, first = (
        number(found[1]) if (found := MAGNIFICATION.search(each.description)) else 0 for each in (page, full)
    )
    if own and first:
        return first / own, first / own
    # Resolution tags are often careless, so they count only where the level fills whole tiles, as if padded.
    if not page.is_tiled or page.imagewidth % page.tilewidth or page.imagelength % page.tilelength:
        return None
    coarse, fine = _resolution_pixel_size(page), _resolution_pixel_size(full)
    return (coarse.x_um / fine.x_um, coarse.y_um / fine.y_um) if coarse and fine else None


def _pages(tiff: TiffFile) -> list[TiffPage]:
    pages = [page.aspage() for page in islice(tiff.pages, MAX_PAGES_SEEN)]
    if not pages or (len(pages) < MAX_PAGES_SEEN and _points_past_its_end(tiff)):
        raise corrupt_slide("the file is cut off before its last image")
    return pages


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
    channels = _imagej_channels(pages)
    return TiffLayout(
        format="aperio" if is_aperio else "tiff",
        levels=[channels] if channels else [[page] for page in (full, *(_sub_pages(full) or reduced))],
        pixel_size=_aperio_pixel_size(full) or _resolution_pixel_size(full),
        other_images=0,
        significant_bits=_bits_of_largest_sample(full),
    )


def _imagej_channels(pages: list[TiffPage]) -> list[TiffPage]:
    """The red, green and blue pages of an ImageJ composite or RGB stack. Empty for any other file."""
    stack = pages[0].parent.imagej_metadata or {}
    is_labelled = stack.get("Labels") == ["Red", "Green", "Blue"]
    if pages[0].samplesperpixel != 1 or not (stack.get("channels") == 3 or is_labelled):
        return []
    # Each channel's lookup table ends in the colour that it is shown in.
    shown = [tuple(np.flatnonzero(table[:, -1]).tolist()) for table in stack.get("LUTs", [])]
    if all(len(primaries) == 3 for primaries in shown):  # all grey, or no tables
        return pages[:3]
    if sorted(shown) != [(0,), (1,), (2,)]:
        return []
    return [pages[shown.index((primary,))] for primary in range(3)]


def _bits_of_largest_sample(page: TiffPage) -> int:
    """The tag has the type of the samples, or any other. It is only a hint, so nonsense counts as none."""
    stated = page.tags.valueof("MaxSampleValue", page.tags.valueof("SMaxSampleValue", 0))
    values = np.ravel(list(stated) if isinstance(stated, bytes) else stated)[:3]
    largest = max((number(str(each)) for each in values), default=0)
    return int(largest).bit_length() if 0 < largest < 2**16 else 0


def _ome_layout(pages: list[TiffPage]) -> TiffLayout:
    images = ome_images(pages[0].description)
    scans = [image for image in images if not image.is_associated] or images[:1]
    if scans:
        pages = [page for page in pages if any(image.size_px == _size_px(page) for image in scans)]
    full = _largest(pages)
    image = next((image for image in scans if image.size_px == _size_px(full)), None)
    channels = _channel_pages(image, pages[pages.index(full) :])
    stated_bits = image.significant_bits if image else 0, _bits_of_largest_sample(full)
    return TiffLayout(
        format="ome-tiff",
        levels=[channels, *map(list, zip(*map(_sub_pages, channels), strict=False))],
        pixel_size=(image and image.pixel_size) or _resolution_pixel_size(full),
        other_images=max(0, len(scans) - 1),
        significant_bits=min(filter(None, stated_bits), default=0),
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
