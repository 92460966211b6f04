"""What an OME-TIFF's XML says of its images. Companion files that it names are never opened."""

import re
from dataclasses import dataclass

from defusedxml.ElementTree import ParseError, fromstring

from milscope.schemas.base import Notice
from milscope.schemas.slide import PixelSize
from milscope.slides.damage import corrupt_slide
from milscope.slides.pixel_size import micrometres, number, stated_pixel_size

NOT_THE_SLIDE = re.compile(r"(^|[ #_-])(label|macro|overview|thumbnail)( mask)?( image)?$", re.IGNORECASE)


@dataclass(frozen=True)
class OmeImage:
    size_px: tuple[int, int]
    channels: int
    channel_stride: int  # in pages, where each channel has its own
    pixel_size: PixelSize | None
    significant_bits: int  # 0 if not stated
    is_associated: bool  # named as a label, macro or thumbnail


def ome_images(xml: str) -> list[OmeImage]:
    try:
        images = fromstring(xml).findall("{*}Image")
        return [
            _image(image.get("Name", ""), pixels.attrib)
            for image in images
            for pixels in image.findall("{*}Pixels")
        ]
    except (ParseError, ValueError, OverflowError) as error:
        raise corrupt_slide("its OME metadata cannot be read") from error


def other_images_warnings(count: int) -> list[Notice]:
    """Return the warning for a file that holds `count` more scans than the one that is read."""
    message = (
        f"The file holds {count + 1} images, and only the largest was analysed. "
        "If the others are further scans, export each to a file of its own."
    )
    return [Notice(code="other_images", message=message)] if count else []


def _image(name: str, pixels: dict[str, str]) -> OmeImage:
    size = {axis: int(number(pixels.get(f"Size{axis}", "1"))) for axis in "XYZCT"}
    before_channels = pixels.get("DimensionOrder", "XYC").partition("C")[0]
    x_um, y_um = (
        micrometres(pixels.get(f"PhysicalSize{axis}", ""), pixels.get(f"PhysicalSize{axis}Unit", "µm"))
        for axis in "XY"
    )
    return OmeImage(
        size_px=(size["X"], size["Y"]),
        channels=size["C"],
        channel_stride=(size["Z"] if "Z" in before_channels else 1)
        * (size["T"] if "T" in before_channels else 1),
        pixel_size=stated_pixel_size(x_um, y_um or x_um),
        significant_bits=int(number(pixels.get("SignificantBits", ""))),
        is_associated=bool(NOT_THE_SLIDE.search(name)),
    )
