"""The Zeiss CZI files that OpenSlide refuses, above all those with JPEG XR, read by Zeiss's pylibCZIrw.

A CZI file holds overlapping camera frames at their places on the stage, and reduced pictures for its pyramid.
Each separately scanned area is a "scene". All scenes are read as one slide, with white between them.
"""

from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from defusedxml.ElementTree import ParseError, fromstring

from milscope.errors import ErrorCode, optional_import
from milscope.geometry import Rect
from milscope.limits import check_decoded_at_once, check_slide_size
from milscope.schemas.slide import PixelSize, SlideInfo
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.channels import Samples, bits_in_use, not_brightfield, some_samples, to_8_bits
from milscope.slides.formats.refusals import unread_variant
from milscope.slides.pixel_size import micrometres, number, stated_pixel_size
from milscope.slides.slide import Level, Pixels, Slide

CHUNK_PX = 1024
DECODED_FRAME_BYTES = 256 * 2**20  # a frame lies under several chunks
STORED_BITS = {"Bgr24": 8, "Bgr48": 16}
COMPRESSIONS = ("UnCompressed", "JpgXr", "Zstd0", "Zstd1")
MIN_SIDE_FOR_SCALE_PX = 64  # a smaller picture's size is rounded too much to show its scale


class CziSlide(Slide):
    def __init__(self, path: Path) -> None:
        with optional_import(
            "pylibCZIrw", "Reading this kind of Zeiss CZI file", ErrorCode.UNSUPPORTED_SLIDE
        ):
            from pylibCZIrw import czi
        try:
            self._reader = czi.CziReader(
                str(path),
                cache_options=czi.CacheOptions(max_memory_usage=DECODED_FRAME_BYTES),
                reader_options=czi.ReaderOptions(enable_mask_awareness=True),
            )
            pixel_size, stated_bits = _metadata(self._reader.raw_metadata)
        except (RuntimeError, ValueError, ParseError) as error:
            raise corrupt_slide("its CZI index or metadata cannot be read, so it may be cut off") from error
        self._plane, blocks = _first_colour_plane(self._reader)
        self._pixel_type = blocks[0].pixelType.name
        self._stored_bits = STORED_BITS[self._pixel_type]
        self._frames = _frames_by_scene(blocks)
        edges = np.concatenate(list(self._frames.values()))
        self._origin = edges[:, :2].min(axis=0)
        width, height = (edges[:, 2:].max(axis=0) - self._origin).tolist()
        check_slide_size(width, height)
        super().__init__(
            SlideInfo(format="zeiss", bounds=Rect(0, 0, width, height), pixel_size=pixel_size),
            [
                Level(index, -(-width // scale), -(-height // scale), scale, scale, CHUNK_PX, CHUNK_PX)
                for index, scale in enumerate(_scales(blocks))
            ],
        )
        sample = partial(some_samples, self.levels[-1], partial(self._samples, self.levels[-1]))
        self._bits = bits_in_use(self._stored_bits, stated_bits, sample)

    def read_chunk(self, level: Level, column: int, row: int, shrink: int) -> Pixels:
        return to_8_bits(self._samples(level, column, row, unscanned=2**self._stored_bits - 1), self._bits)

    def close(self) -> None:
        self._reader.close()

    def _samples(self, level: Level, column: int, row: int, unscanned: int = 0) -> Samples:
        """Read a chunk as RGB. What no frame covers gets the value `unscanned`.

        A scene's reduced pictures can be black outside its frames, even over another scene. So each scene is
        read alone, and only the parts under its frames are kept.
        """
        scale = int(level.downsample_x)
        side_px = CHUNK_PX * scale
        corner = self._origin + np.array([column, row]) * side_px
        chunk = np.full((CHUNK_PX, CHUNK_PX, 3), unscanned, f"u{self._stored_bits // 8}")
        for scene, frames in self._frames.items():
            edges = np.rint((frames - np.tile(corner, 2)) / scale).clip(0, CHUNK_PX).astype(int)
            edges = edges[(edges[:, :2] < edges[:, 2:]).all(axis=1)]
            if not len(edges):
                continue
            try:
                bgr = self._reader.read(
                    roi=(*corner.tolist(), side_px, side_px),
                    plane=self._plane,
                    scene=scene,
                    zoom=(1 + 1e-6) / scale if scale > 1 else 1,  # libCZI rounds the picture's size down
                    pixel_type=self._pixel_type,
                    background_pixel=(1, 1, 1),
                )
            except (RuntimeError, ValueError) as error:
                if "Unsupported pixel format" in str(error):
                    raise unread_variant("zeiss", "its JPEG XR has an unusual pixel format") from error
                raise UnreadableChunkError from error
            for left, top, right, bottom in edges.tolist():
                for channel in range(3):  # several times as fast as one reversed copy
                    chunk[top:bottom, left:right, channel] = bgr[top:bottom, left:right, 2 - channel]
        return chunk


def _metadata(xml: str) -> tuple[PixelSize | None, int]:
    """Return the pixel size, and the camera's bits or 0. Lengths are in metres, whatever unit ZEN shows."""
    document = fromstring(xml)
    x_um, y_um = (
        micrometres(document.findtext(f"Metadata/Scaling/Items/Distance[@Id='{axis}']/Value", ""), "m")
        for axis in "XY"
    )
    bits = number(document.findtext("Metadata/Information/Image/ComponentBitCount", ""))
    return stated_pixel_size(round(x_um, 9), round(y_um or x_um, 9)), int(bits) if 0 < bits <= 16 else 0


def _first_colour_plane(reader: Any) -> tuple[dict[str, int], list[Any]]:
    """Return the first colour channel's first focus plane and time point, and the pictures in it."""
    planes: dict[tuple[tuple[str, int], ...], list[Any]] = defaultdict(list)

    def collect(_: int, block: Any) -> bool:
        place = block.coordinate.to_dict()
        planes[tuple(sorted(item for item in place.items() if item[0] != "S"))].append(block)
        return True

    reader.enumerate_subblocks(collect)
    scanned = [plane for plane, blocks in planes.items() if any(map(_is_frame, blocks))]
    if not scanned:
        raise corrupt_slide("it holds no scanned area")
    coloured = [plane for plane in scanned if planes[plane][0].pixelType.name.startswith("Bgr")]
    if not coloured:
        raise not_brightfield("is made of greyscale channels")
    blocks = planes[min(coloured)]
    for block in blocks:
        pixel_type, compression = block.pixelType.name, block.get_compression_mode().name
        if pixel_type not in STORED_BITS or compression not in COMPRESSIONS:
            raise unread_variant("zeiss", f"pixel type {pixel_type}, compression {block.compressionModeRaw}")
        check_decoded_at_once(block.physicalSize.w, block.physicalSize.h)
    return dict(min(coloured)), blocks


def _is_frame(block: Any) -> bool:
    return (block.logicalRect.w, block.logicalRect.h) == (block.physicalSize.w, block.physicalSize.h)


def _frames_by_scene(blocks: list[Any]) -> dict[int | None, Samples]:
    """Return the left, top, right and bottom of each frame. A file without scenes has the one key None."""
    edges = defaultdict(list)
    for block in filter(_is_frame, blocks):
        place = block.logicalRect
        edges[block.coordinate.to_dict().get("S")].append(
            (place.x, place.y, place.x + place.w, place.y + place.h)
        )
    return {scene: np.array(each) for scene, each in edges.items()}


def _scales(blocks: list[Any]) -> list[int]:
    """Return each level's downsample. ZEN's pyramids go in steps of 2 or of 3."""
    scales = {1}
    for block in blocks:
        stored_px = max(block.physicalSize.w, block.physicalSize.h)
        if stored_px >= MIN_SIDE_FOR_SCALE_PX:
            ratio = max(block.logicalRect.w, block.logicalRect.h, stored_px) / stored_px
            powers = (base ** round(np.emath.logn(base, ratio)) for base in (2, 3))
            scales |= {scale for scale in powers if abs(scale / ratio - 1) < 0.02 and scale <= 2**16}
    return sorted(scales)
