"""Decode a TIFF's JPEG chunks to the very pixels that OpenSlide gives."""

import io

import numpy as np
import simplejpeg
from PIL.JpegImagePlugin import JpegImageFile

from milscope.slides.slide import Pixels

START_OF_IMAGE, END_OF_IMAGE = b"\xff\xd8", b"\xff\xd9"
ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # and one byte more: 0 for RGB, 1 for YCbCr
APPLICATION_MARKERS = range(0xE0, 0xF0)


class JpegDecoder:
    """For the chunks of one page, which leave out their colour space and often their tables."""

    def __init__(self, tables: bytes | None, samples: int, *, is_ycbcr: bool, believe_jfif: bool) -> None:
        """Bio-Formats labels a page RGB and stores YCbCr, which only each chunk's JFIF marker tells."""
        self._tables = bytes(_without_header(tables)[: -len(END_OF_IMAGE)]) if tables else b""
        self._samples = samples
        self._is_ycbcr = is_ycbcr
        self._believe_jfif = believe_jfif

    def decode(self, chunk: bytes, width: int, max_height: int) -> Pixels:
        """Decode at the scale that gives `width`, without the GIL.

        Raises ValueError also for damage that libjpeg would paint over, such as a stream that ends early.
        """
        pixels: Pixels = simplejpeg.decode_jpeg(
            self._completed(chunk),
            colorspace="RGB" if self._samples == 3 else "GRAY",
            min_width=width,
            buffer=np.empty(max_height * width * self._samples, np.uint8),  # a false size cannot fill memory
            strict=True,
        )
        return pixels

    def whole_file(self, chunk: bytes) -> bytes | None:
        looks_whole = chunk.startswith(START_OF_IMAGE) and chunk.endswith(END_OF_IMAGE)
        return self._completed(chunk) if looks_whole else None

    def _holds_ycbcr(self, chunk: bytes) -> bool:
        return self._is_ycbcr or (self._believe_jfif and chunk[6:10] == b"JFIF")

    def _completed(self, chunk: bytes) -> bytes:
        colour_space = ADOBE_MARKER + bytes([self._holds_ycbcr(chunk)])
        return START_OF_IMAGE + colour_space + self._tables + _without_header(chunk)


def _without_header(stream: bytes) -> memoryview:
    """Drop the markers that could name another colour space than the TIFF does."""
    if not stream.startswith(START_OF_IMAGE):
        raise ValueError("not a JPEG stream")
    start = len(START_OF_IMAGE)
    while start + 4 <= len(stream) and stream[start] == 0xFF and stream[start + 1] in APPLICATION_MARKERS:
        start += 2 + int.from_bytes(stream[start + 2 : start + 4])
    return memoryview(stream)[start:]


def stated_colour_space(stream: bytes) -> str | None:
    """The colour space that a JPEG stream's header implies, "RGB" or "YCbCr". None if it does not say."""
    try:
        image = JpegImageFile(io.BytesIO(stream))
    except (OSError, SyntaxError, ValueError):
        return None
    if image.mode != "RGB":
        return None
    names = bytes(name for name, *_ in image.layer)
    is_subsampled = len({(across, down) for _, across, down, _ in image.layer}) > 1
    transform = image.info.get("adobe_transform")
    if not is_subsampled and (transform == 0 or names == b"RGB"):
        return "RGB"
    return "YCbCr" if is_subsampled or transform or "jfif" in image.info else None
