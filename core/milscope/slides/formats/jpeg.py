"""Decode a TIFF's JPEG chunks to the very pixels that OpenSlide gives."""

import numpy as np
import simplejpeg

from milscope.slides.slide import Pixels

START_OF_IMAGE = b"\xff\xd8"
ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"  # and one byte more: 0 for RGB, 1 for YCbCr
APPLICATION_MARKERS = range(0xE0, 0xF0)


def stream_header(tables: bytes | None, *, is_ycbcr: bool) -> bytes:
    """What the chunks of one page leave out: their colour space, and often their tables."""
    shared = _without_header(tables)[:-2] if tables else b""
    return START_OF_IMAGE + ADOBE_MARKER + bytes([is_ycbcr]) + shared


def decode(header: bytes, chunk: bytes, width: int, max_height: int, samples: int) -> Pixels:
    """Decode at the scale that gives `width`, without the GIL.

    Raises ValueError also for the damage that libjpeg would paint over, such as a stream that ends early.
    """
    pixels: Pixels = simplejpeg.decode_jpeg(
        header + _without_header(chunk),
        colorspace="RGB" if samples == 3 else "GRAY",
        min_width=width,
        buffer=np.empty(max_height * width * samples, np.uint8),  # so a false size cannot exhaust memory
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
