"""SVS, OME-TIFF and plain TIFF, tiled or not, read without OpenSlide, which is faster."""

import logging
import struct
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from tifffile import COMPRESSION, TiffFile, TiffPage

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.schemas.slide import SlideInfo
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.channels import Samples, bits_in_use, some_samples
from milscope.slides.formats.ome import other_images_warnings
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
)

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
APERIO_JPEG_2000 = (COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB)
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
            # Give tifffile an open file, since it would otherwise choose its reader by the extension.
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
                warnings=other_images_warnings(layout.other_images),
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
        bits = bits_in_use(stored_bits, stated_bits, self._some_samples)
        if bits == stored_bits:
            return False
        for readers in self._readers:
            for reader in readers:
                reader.significant_bits = min(bits, reader.significant_bits)
        return True

    def _has_fourth_channel(self, full: TiffPage) -> bool:
        """Whether a fourth sample that is no alpha would change the pixels if it were taken for one."""
        if full.samplesperpixel < 4 or self._readers[0][0].has_alpha:
            return False
        shift = full.bitspersample - 8
        return any(samples[..., 3].min() >> shift < 255 for samples in self._some_samples())

    def _some_samples(self) -> Iterator[Samples]:
        coarsest = self.levels[-1]
        return some_samples(coarsest, self._readers[coarsest.index][0].stored_samples)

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


@contextmanager
def _malformed_as_corrupt() -> Iterator[None]:
    """Report a damaged header as such. tifffile does not check tags, so it can raise any of these."""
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
