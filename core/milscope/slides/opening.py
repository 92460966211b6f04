"""Open a slide by its content, whatever its name."""

from pathlib import Path

from openslide import OpenSlide, OpenSlideError

from milscope.errors import ErrorCode, MilscopeError
from milscope.slides.archive import is_zip
from milscope.slides.content import entry_file, slide_files
from milscope.slides.damage import corrupt_slide
from milscope.slides.formats.picture import PICTURE_FORMATS, PictureSlide
from milscope.slides.formats.scanner import ScannerSlide
from milscope.slides.formats.tiff import TIFF_SIGNATURES, OtherEncodingError, TiffSlide
from milscope.slides.pixel_size import users_pixel_size
from milscope.slides.slide import Slide

TUNED_VENDORS = (None, "aperio", "generic-tiff")


def open_slide(path: Path, mpp: float | None = None) -> Slide:
    """Open a slide's file, or the folder of a multi-file slide. `mpp` overrides the file's pixel size."""
    pixel_size = None if mpp is None else users_pixel_size(mpp)
    entry = entry_file(path)
    slide_files(entry)  # refuses what reaches outside the folder, before native code follows it
    slide = _open_file(entry)
    if pixel_size:
        slide.info = slide.info.model_copy(update={"pixel_size": pixel_size})
    return slide


def _open_file(path: Path) -> Slide:
    with path.open("rb") as file:
        start = file.read(8)
    vendor = OpenSlide.detect_format(path)
    level_sizes_px = None
    if start.startswith(TIFF_SIGNATURES) and vendor in TUNED_VENDORS:
        try:
            return TiffSlide(path)
        except OtherEncodingError as error:
            if vendor is None:
                raise MilscopeError(error.code, error.message) from None
            level_sizes_px = error.level_sizes_px
    if vendor:
        try:
            return ScannerSlide(path, level_sizes_px)
        except OpenSlideError as error:
            raise _refusal(vendor, str(error).replace(f"{path.parent}/", "")) from error
    if is_zip(path):
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE, "This is a zip file. Unpack it, and give the slide or its folder."
        )
    if path.suffix.lower() == ".mrxs":  # a JPEG preview, which can show the label
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE, "OpenSlide needs this file's name to end in .mrxs, in lower case."
        )
    for signature, picture_format in PICTURE_FORMATS.items():
        if start.startswith(signature):
            return PictureSlide(path, picture_format)
    raise MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"This file is {'no slide that milscope can read' if start else 'empty'}. Give an SVS, NDPI, SCN, "
        "BIF, CZI, MIRAX, DICOM, TIFF, OME-TIFF, PNG or JPEG slide, or export yours to OME-TIFF.",
    )


def _refusal(vendor: str, reason: str) -> MilscopeError:
    if any(words in reason.lower() for words in ("unsupported", "not supported", "unrecognized")):
        return MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            f"OpenSlide cannot read this kind of {vendor} file ({reason}). If it is a brightfield slide and "
            "not a fluorescence one, export it to OME-TIFF.",
        )
    return corrupt_slide(f"this {vendor} file does not open ({reason})")
