"""Decode the chunks of one TIFF page, straight from the file."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import NDArray
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC, PLANARCONFIG, TIFF, TiffPage

from milscope.limits import check_decoded_at_once
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.channels import on_background, to_8_bits
from milscope.slides.formats.jpeg import JpegDecoder
from milscope.slides.slide import WHITE, Pixels

# An uncompressed strip can be the whole image, but any part of it can be read.
RAW_CHUNK_WIDTH, RAW_CHUNK_HEIGHT = 1024, 256
MAX_JPEG_SHRINK = 8
MIN_WIDTH_TO_SHRINK = 64


def is_decodable(page: TiffPage) -> bool:
    plain = (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK)
    converted = page.compression in TIFF.IMAGE_COMPRESSIONS and page.photometric == PHOTOMETRIC.YCBCR
    return (
        (page.photometric in plain or converted)
        and page.dtype in (np.uint8, np.uint16)
        and page.bitspersample in range(8, 17)
        and page.samplesperpixel in ((1, 3) if page.photometric == PHOTOMETRIC.MINISBLACK else range(3, 9))
        and (page.compression == COMPRESSION.JPEG or page.compression in TIFF.DECOMPRESSORS)
    )


def check_is_whole(page: TiffPage) -> None:
    chunks = len(page.dataoffsets)
    if not 0 < math.prod(page.chunked) <= chunks == len(page.databytecounts):
        raise corrupt_slide("its index of tiles is cut off")
    ends = np.array(page.dataoffsets, np.uint64) + np.array(page.databytecounts, np.uint64)
    size, needed = page.parent.filehandle.size, int(ends.max())
    # One wrong entry in the index loses only its own chunk, and does not mean that the file is cut off.
    if needed > size and (ends[-1] > size or (ends > size).sum() > 1):
        raise corrupt_slide(f"the file is cut off after {size:,} of at least {needed:,} bytes")


class PageReader:
    def __init__(self, page: TiffPage) -> None:
        self._page = page
        self._file = page.parent.filehandle
        self._file_bytes = self._file.size
        self._planes = page.samplesperpixel if page.planarconfig == PLANARCONFIG.SEPARATE else 1
        self._samples = page.samplesperpixel // self._planes
        self._is_raw_strips = (
            not page.is_tiled and page.compression == COMPRESSION.NONE and page.bitspersample in (8, 16)
        )
        self.significant_bits = int(page.bitspersample)
        # A fourth sample can also be padding, or a further channel.
        fourth = page.extrasamples[0] if page.extrasamples else None
        self.has_alpha = fourth in (EXTRASAMPLE.ASSOCALPHA, EXTRASAMPLE.UNASSALPHA)
        if page.is_tiled:
            self.chunk_width, self.chunk_height = page.tilewidth, page.tilelength
        elif self._is_raw_strips:
            self.chunk_width, self.chunk_height = RAW_CHUNK_WIDTH, RAW_CHUNK_HEIGHT
        else:
            self.chunk_width, self.chunk_height = page.imagewidth, page.rowsperstrip
        check_decoded_at_once(self.chunk_width, self.chunk_height)
        check_is_whole(page)
        self._columns = math.ceil(page.imagewidth / self.chunk_width)

        self.max_shrink = 1
        self._jpeg = None
        if page.compression == COMPRESSION.JPEG and page.bitspersample == 8 and self._samples in (1, 3):
            self._jpeg = JpegDecoder(
                page.jpegtables,
                self._samples,
                is_ycbcr=page.photometric == PHOTOMETRIC.YCBCR,
                believe_jfif=not page.parent.is_svs,
            )
            if self.chunk_width >= MIN_WIDTH_TO_SHRINK:
                self.max_shrink = math.gcd(MAX_JPEG_SHRINK, self.chunk_width, self.chunk_height)
        else:
            self._decompress = page.decode  # made on first use, which is not thread-safe

    def is_empty(self, column: int, row: int) -> bool:
        """Whether a sparse file leaves this chunk out."""
        return not self._is_raw_strips and not self._page.databytecounts[row * self._columns + column]

    def read(self, column: int, row: int, shrink: int) -> Pixels:
        """The chunk's 8-bit samples: one if the page is a single channel, otherwise three."""
        pixels = to_8_bits(self.stored_samples(column, row, shrink), self.significant_bits)
        if pixels.shape[2] < 4 or not self.has_alpha:
            return pixels[..., :3]
        premultiplied = self._page.extrasamples[0] == EXTRASAMPLE.ASSOCALPHA
        return on_background(pixels[..., :4], WHITE, premultiplied=premultiplied)

    def stored_samples(self, column: int, row: int, shrink: int = 1) -> NDArray[Any]:
        """All of the chunk's samples, unscaled."""
        read_plane = self._read_raw if self._is_raw_strips else self._read_compressed
        try:
            planes = [read_plane(plane, column, row, shrink) for plane in range(self._planes)]
        except (ValueError, RuntimeError, IndexError) as error:
            raise UnreadableChunkError from error
        return planes[0] if len(planes) == 1 else np.concatenate(planes, axis=2)

    def jpeg_stream(self, column: int, row: int) -> bytes | None:
        if not (self._jpeg and self._page.is_tiled and self._samples == 3):
            return None
        index = row * self._columns + column
        try:
            chunk = self._read_bytes(self._page.dataoffsets[index], self._page.databytecounts[index])
        except UnreadableChunkError:
            return None
        return self._jpeg.whole_file(chunk)

    def _read_compressed(self, plane: int, column: int, row: int, shrink: int) -> Pixels:
        page = self._page
        index = plane * (len(page.dataoffsets) // self._planes) + row * self._columns + column
        data = self._read_bytes(page.dataoffsets[index], page.databytecounts[index])
        width, height = self.chunk_width // shrink, self.chunk_height // shrink
        if self._jpeg:
            pixels = self._jpeg.decode(data, width, height)
        else:
            segment, _, _ = self._decompress(data, index, jpegtables=page.jpegtables)
            if segment is None:
                raise UnreadableChunkError
            pixels = segment[0]
        rows = min(self.chunk_height, page.imagelength - row * self.chunk_height)
        columns = min(self.chunk_width, page.imagewidth - column * self.chunk_width)
        if pixels.shape[0] * shrink < rows or pixels.shape[1] * shrink < columns:
            raise UnreadableChunkError
        # At the level's edge, the last shrunk pixel would be mixed with the chunk's padding.
        if rows % shrink and rows > shrink:
            pixels[rows // shrink] = pixels[rows // shrink - 1]
        if columns % shrink and columns > shrink:
            pixels[:, columns // shrink] = pixels[:, columns // shrink - 1]
        return pixels

    def _read_raw(self, plane: int, column: int, row: int, shrink: int) -> Pixels:
        page = self._page
        x, y = column * self.chunk_width, row * self.chunk_height
        width = min(self.chunk_width, page.imagewidth - x)
        pixel_bytes = self._samples * page.bitspersample // 8
        strip_offsets = (
            page.dataoffsets[plane * (len(page.dataoffsets) // self._planes) :] if plane else page.dataoffsets
        )
        lines = []
        for line in range(y, min(y + self.chunk_height, page.imagelength)):
            strip, within = divmod(line, page.rowsperstrip)
            offset = strip_offsets[strip] + (within * page.imagewidth + x) * pixel_bytes
            lines.append(self._read_bytes(offset, width * pixel_bytes))
        sample_type = f"{page.parent.byteorder}u{page.bitspersample // 8}"
        return np.frombuffer(b"".join(lines), sample_type).reshape(len(lines), width, self._samples)

    def _read_bytes(self, offset: int, count: int) -> bytes:
        if offset + count > self._file_bytes:
            raise UnreadableChunkError
        return os.pread(self._file.fileno(), count, offset)
