"""Open a slide by its content, whatever its name."""

import re
from pathlib import Path

from openslide import OpenSlide, OpenSlideError

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.slide import users_pixel_size
from milscope.slides.archive import is_zip
from milscope.slides.content import entry_file, is_deep_zoom, slide_files
from milscope.slides.formats.czi import CziSlide
from milscope.slides.formats.deep_zoom import DeepZoomSlide
from milscope.slides.formats.dicom_slide import DicomSlide
from milscope.slides.formats.picture import PICTURE_FORMATS, PictureSlide
from milscope.slides.formats.refusals import SIGNATURE_BYTES, openslide_refusal, refuse_unread_format
from milscope.slides.formats.scanner import ScannerSlide
from milscope.slides.formats.tiff import TIFF_SIGNATURES, OtherEncodingError, TiffSlide, check_tiff_is_whole
from milscope.slides.formats.zarr_slide import ZarrSlide
from milscope.slides.formats.zarr_store import GROUP_FILES
from milscope.slides.slide import Slide

# milscope reads these TIFFs itself where it can.
OWN_VENDORS = (None, "aperio", "generic-tiff")
# Their files are ordinary TIFFs, so damage to their structure can be found without OpenSlide.
TIFF_VENDORS = ("argos", "huron", "leica", "philips", "trestle", "ventana")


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
    if path.name in GROUP_FILES:
        return ZarrSlide(path.parent)
    if is_deep_zoom(path):
        return DeepZoomSlide(path)
    with path.open("rb") as file:
        start = file.read(SIGNATURE_BYTES)
    vendor = OpenSlide.detect_format(path)
    level_sizes_px = None
    if start.startswith(TIFF_SIGNATURES) and vendor in OWN_VENDORS:
        try:
            return TiffSlide(path)
        except OtherEncodingError as error:
            if vendor is None or not error.openslide_may_read:
                raise MilscopeError(error.code, error.message) from None
            level_sizes_px = error.level_sizes_px
    if vendor:
        try:
            return DicomSlide(path) if vendor == "dicom" else ScannerSlide(path, level_sizes_px)
        except OpenSlideError as error:
            if vendor == "zeiss":
                return CziSlide(path)
            if vendor in TIFF_VENDORS:
                check_tiff_is_whole(path)
            # Remove the path, so that its words are not mistaken for the reason.
            reason = re.sub(r"^Reading /.*?: ", "", str(error)).replace(str(path), "the file")
            reason = reason.replace(f"{path.parent}/", "")
            raise openslide_refusal(vendor, reason, is_whole=vendor in TIFF_VENDORS) from error
    refuse_unread_format(path, start)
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
        "BIF, CZI, MIRAX, DICOM, TIFF, OME-TIFF, OME-Zarr, Deep Zoom, PNG or JPEG slide, or export yours "
        "to OME-TIFF.",
    )
