"""SVS, OME-TIFF and plain TIFF, tiled or not, read without OpenSlide. This is the tuned path."""

import logging
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, TiffFile, TiffPage

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.schemas.base import Notice
from milscope.schemas.slide import SlideInfo
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.refusals import vsi_refusal
from milscope.slides.formats.tiff_layout import (
    TiffLayout,
    check_is_colour,
    check_pages_are_whole,
    is_vsi,
    stated_scale,
    tiff_layout,
)
from milscope.slides.formats.tiff_page import PageReader, is_decodable
from milscope.slides.slide import (
    WHITE,
    Level,
    Pixels,
    Slide,
    at_stated_scale,
    downsample,
    is_any_rescaled,
    pyramid,
    spread_chunks,
)

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
APERIO_JPEG_2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
CHUNKS_SEEN = 16
MIN_GLASS_SHARE = 0.7  # of the largest value
logging.getLogger("tifffile").setLevel(logging.CRITICAL)  # damage is reported in our own words


class OtherEncodingError(MilscopeError):
    """The TIFF may be sound, but its pixels are stored in a way that only OpenSlide might read."""

    def __init__(self, layout: TiffLayout) -> None:
        self.level_sizes_px = {(pages[0].imagewidth, pages[0].imagelength) for pages in layout.levels}
        page = layout.levels[0][0]
        self.openslide_may_read = page.bitspersample in (1, 2, 4, 8, 16)
        compression, colours = (getattr(tag, "name", tag) for tag in (page.compression, page.photometric))
        super().__init__(
            ErrorCode.UNSUPPORTED_SLIDE,
            f"milscope cannot read this TIFF's pixels ({page.samplesperpixel} × {page.bitspersample} bits, "
            f"{colours}, compression {compression}). Export the slide as 8-bit RGB.",
        )


class TiffSlide(Slide):
    def __init__(self, path: Path) -> None:
        with ExitStack() as on_failure, _malformed_as_corrupt():
            # By descriptor, or tifffile would go by the file's extension.
            self._file = on_failure.enter_context(path.open("rb"))
            tiff = TiffFile(self._file, name="slide.tif")
            if is_vsi(tiff, path.suffix):
                raise vsi_refusal(path)
            layout = tiff_layout(tiff)
            full = layout.levels[0][0]
            check_is_colour(layout.levels[0])
            if not is_decodable(full) or (layout.format == "aperio" and full.compression in APERIO_JPEG_2000):
                raise OtherEncodingError(layout)
            readable = [pages for pages in layout.levels if _is_like(pages, full)]
            self._readers = [[PageReader(page) for page in pages] for pages in readable]
            bounds = Rect(0, 0, full.imagewidth, full.imagelength)
            by_size = [self._level(index, pages[0], full) for index, pages in enumerate(readable)]
            levels = pyramid(
                at_stated_scale(level, by_size[0], stated_scale(pages[0], full))
                for level, pages in zip(by_size, readable, strict=True)
            )
            super().__init__(
                SlideInfo(format=layout.format, bounds=bounds, pixel_size=layout.pixel_size),
                levels,
                icc_profile=full.iccprofile,
                warnings=_warnings(layout),
            )
            is_brightened = self._use_significant_bits(layout.significant_bits)
            if is_brightened or is_any_rescaled(by_size, levels) or self._has_fourth_channel(full):
                self.decoding_revision = 1
            on_failure.pop_all()

    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        if self._file.closed:
            raise ValueError("the slide has been closed")
        readers = self._readers[level.index]
        if readers[0].is_empty(column, row):
            if level.index and self.info.format == "aperio":
                raise UnreadableChunkError  # these scanners drop tiles that the finer levels still have
            shape = level.chunk_height // shrink, level.chunk_width // shrink, 3
            return np.full(shape, WHITE[0], np.uint8)
        if len(readers) == 1:
            return readers[0].read(column, row, shrink)
        return np.concatenate([reader.read(column, row, shrink) for reader in readers], axis=2)

    def jpeg_stream(self, level: Level, column: int, row: int) -> bytes | None:
        return self._readers[level.index][0].jpeg_stream(column, row)

    def close(self) -> None:
        self._file.close()

    def _use_significant_bits(self, stated_bits: int) -> bool:
        """Scale samples that use only part of their range. Returns whether they do."""
        stored_bits = self._readers[0][0].significant_bits
        if stored_bits == 8:
            return False
        bits = stated_bits if 8 <= stated_bits < stored_bits else self._bits_of_glass(stored_bits)
        # Some writers state a camera's bits after stretching its values. Compression overshoots a little.
        if bits == stored_bits or any(
            np.median(each[..., :3]) >= 1.1 * 2**bits for each in self._some_samples()
        ):
            return False
        for readers in self._readers:
            for reader in readers:
                reader.significant_bits = min(bits, reader.significant_bits)
        return True

    def _bits_of_glass(self, stored_bits: int) -> int:
        """The bits that bare glass fills, for a file that states none. A scanner exposes glass near white."""
        bits, glass_level = 8, 0.0
        for samples in self._some_samples():
            bits = max(bits, int(samples[..., :3].max()).bit_length())
            if bits >= stored_bits:
                return stored_bits
            glass_level = max(glass_level, float(np.median(samples[..., :3].min(axis=2))))
        return bits if glass_level > MIN_GLASS_SHARE * 2**bits else stored_bits

    def _has_fourth_channel(self, full: TiffPage) -> bool:
        """Whether a fourth sample that is no alpha would change the pixels if it were taken for one."""
        if full.samplesperpixel < 4 or self._readers[0][0].has_alpha:
            return False
        shift = full.bitspersample - 8
        return any(samples[..., 3].min() >> shift < 255 for samples in self._some_samples())

    def _some_samples(self) -> Iterator[NDArray[Any]]:
        """Chunks from all over the coarsest level, as stored and without their padding."""
        level = self.levels[-1]
        for column, row in spread_chunks(level, CHUNKS_SEEN):
            with suppress(UnreadableChunkError):
                samples = self._readers[level.index][0].stored_samples(column, row)
                x, y = column * level.chunk_width, row * level.chunk_height
                yield samples[: level.height - y, : level.width - x]

    def _level(self, index: int, page: TiffPage, full: TiffPage) -> Level:
        reader = self._readers[index][0]
        return Level(
            index,
            page.imagewidth,
            page.imagelength,
            downsample(full.imagewidth, page.imagewidth),
            downsample(full.imagelength, page.imagelength),
            reader.chunk_width,
            reader.chunk_height,
            reader.max_shrink,
        )


def check_tiff_is_whole(path: Path) -> None:
    """Raise `corrupt_slide` if the file is cut off, or its index of pages or tiles is garbled."""
    with path.open("rb") as file, _malformed_as_corrupt():
        check_pages_are_whole(TiffFile(file, name="slide.tif"))


def _is_like(pages: list[TiffPage], full: TiffPage) -> bool:
    if len({(page.shape, page.chunks, page.compression) for page in pages}) > 1:
        raise corrupt_slide("its channels differ in size")
    return is_decodable(pages[0]) and pages[0].samplesperpixel == full.samplesperpixel


def _warnings(layout: TiffLayout) -> Iterator[Notice]:
    if layout.other_images:
        yield Notice(
            code="other_images",
            message=f"The file holds {layout.other_images + 1} images, and only the largest was analysed. "
            "If the others are further scans, export each to a file of its own.",
        )


@contextmanager
def _malformed_as_corrupt() -> Iterator[None]:
    """tifffile hands on whatever a tag holds, so a damaged header can fail in any of these ways."""
    try:
        yield
    except (
        ValueError,
        TypeError,
        LookupError,
        ArithmeticError,
        AttributeError,
        RuntimeError,
        struct.error,
    ) as error:
        raise corrupt_slide("its TIFF header cannot be read, so the file may be cut off") from error
