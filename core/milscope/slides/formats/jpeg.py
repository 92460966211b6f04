"""Decode a TIFF's JPEG chunks to the very pixels that OpenSlide gives."""

import numpy as np
import simplejpeg

from milscope.slides.slide import Pixels

START_OF_IMAGE = b"\xff\xd8"
ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # and one byte more: 0 for RGB, 1 for YCbCr
APPLICATION_MARKERS = range(0xE0, 0xF0)


class JpegDecoder:
    """For the chunks of one page, which leave out their colour space and often their tables."""

    def __init__(self, tables: bytes | None, samples: int, *, is_ycbcr: bool, believe_jfif: bool) -> None:
        """Bio-Formats labels a page RGB and stores YCbCr, which only each chunk's JFIF marker tells."""
        shared = _without_header(tables)[:-2] if tables else b""
        self._header, self._jfif_header = (
            START_OF_IMAGE + ADOBE_MARKER + bytes([ycbcr]) + shared
            for ycbcr in (is_ycbcr, is_ycbcr or believe_jfif)
        )
        self._samples = samples

    def decode(self, chunk: bytes, width: int, max_height: int) -> Pixels:
        """Decode at the scale that gives `width`, without the GIL.

        Raises ValueError also for damage that libjpeg would paint over, such as a stream that ends early.
        """
        pixels: Pixels = simplejpeg.decode_jpeg(
            (self._jfif_header if chunk[6:10] == b"JFIF" else self._header) + _without_header(chunk),
            colorspace="RGB" if self._samples == 3 else "GRAY",
            min_width=width,
            buffer=np.empty(max_height * width * self._samples, np.uint8),  # a false size cannot fill memory
            strict=True,
        )
        return pixels


def _without_header(stream: bytes) -> memoryview:
    """Drop the markers that could name another colour space than the TIFF does."""
    if not stream.startswith(START_OF_IMAGE):
        raise ValueError("not a JPEG stream")
    start = len(START_OF_IMAGE)
    while start + 4 <= len(stream) and stream[start] == 0xFF and stream[start + 1] in APPLICATION_MARKERS:
        start += 2 + int.from_bytes(stream[start + 2 : start + 4])
    return memoryview(stream)[start:]
