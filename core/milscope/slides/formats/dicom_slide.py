"""A DICOM series through OpenSlide, with each level's scale and colour space put right.

OpenSlide takes a level's scale from its size, which can count padding. It takes the colour space from a
tag that converters often set wrongly.
"""

import mmap
import struct
import warnings
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO, Literal

import numpy as np
from PIL import Image

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import check_slide_size
from milscope.slides.confinement import inside
from milscope.slides.damage import UnreadableChunkError, corrupt_slide
from milscope.slides.formats.jpeg import stated_colour_space
from milscope.slides.formats.refusals import unread_variant
from milscope.slides.formats.scanner import ScannerSlide
from milscope.slides.slide import Level, Pixels, Scale, spread_chunks

SUFFIXES = (".dcm", "")
PREAMBLE_BYTES = 128
WHOLE_SLIDE_IMAGE = "1.2.840.10008.5.1.4.1.1.77.1.6"
TOTAL_ROWS = 0x00480007  # the last tag that is needed
JPEG_2000_START, JPEG_2000_CODING_STYLE = b"\xff\x4f\xff\x51", b"\xff\x52\x00"
SHARED_GROUPS = 0x52009229  # the last tag that is needed; the next has an item for every frame
COMPRESSED_PIXEL_DATA = b"\xe0\x7f\x10\x00OB\0\0\xff\xff\xff\xff"
JPEG_BASELINE = "1.2.840.10008.1.2.4.50"
CHUNKS_SEEN = 16


@dataclass(frozen=True)
class _Header:
    kind: str
    series: str
    size_px: tuple[int, int]


def is_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return file.read(PREAMBLE_BYTES + 4)[PREAMBLE_BYTES:] == b"DICM"
    except PermissionError:
        return False


def one_file_per_series(files: Iterable[Path]) -> list[Path]:
    """Return a file of each whole-slide series. With none, return one other DICOM file, to be refused."""
    first_files: dict[str, Path] = {}
    others = []
    for file in files:
        header = _header(file)
        if header and header.series and header.kind == WHOLE_SLIDE_IMAGE:
            first_files.setdefault(header.series, file)
        elif header or file.suffix.lower() == ".dcm":
            others.append(file)
    return list(first_files.values()) or others[:1]


def series_files(entry: Path) -> list[Path]:
    header = _header(entry)
    if header is None or not (header.kind and header.series):
        raise corrupt_slide("its DICOM header cannot be read")
    if header.kind != WHOLE_SLIDE_IMAGE:
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "This DICOM file is no whole-slide image. Give a VL Whole Slide Microscopy series.",
        )
    files = []
    for file in sorted(entry.parent.iterdir()):
        sibling = _header(file)
        if sibling and sibling.series == header.series:
            check_slide_size(*sibling.size_px)
            files.append(inside(entry.parent, file))
    return files


def _header(path: Path) -> _Header | None:
    if not is_dicom(path):
        return None
    from pydicom.filereader import read_partial  # slow to import, and only DICOM slides need it

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            data = read_partial(file, stop_when=lambda tag, *_: tag > TOTAL_ROWS, defer_size=1024)
            return _Header(
                kind=str(data.get("SOPClassUID", "")),
                series=str(data.get("SeriesInstanceUID", "")),
                size_px=(
                    int(data.get("TotalPixelMatrixColumns", 0)),
                    int(data.get("TotalPixelMatrixRows", 0)),
                ),
            )
    except Exception:  # pydicom has no one error for a damaged file
        return None


@dataclass(frozen=True)
class Volume:
    """One file of the pyramid."""

    path: Path
    size_px: tuple[int, int]
    spacing_mm: tuple[float, float] | None  # across and down
    photometric: str
    stream_colours: str | None  # "RGB" or "YCbCr", where the first frame's own header says
    is_jpeg: bool

    @property
    def is_converted_by_openslide(self) -> bool:
        return self.is_jpeg and self.photometric.startswith("YBR")

    @property
    def claims_ycbcr(self) -> bool:
        return self.stream_colours == "YCbCr" or (
            self.stream_colours is None and self.photometric.startswith("YBR")
        )


class DicomSlide(ScannerSlide):
    def __init__(self, path: Path) -> None:
        volumes = volumes_of(series_files(path))
        self._volumes = {volume.size_px: volume for volume in reversed(volumes)}  # the finest of each size
        self._ycbcr_levels: set[int] = set()
        self._links: TemporaryDirectory[str] | None = None
        distinct = [each for each in volumes if each.spacing_mm == self._volumes[each.size_px].spacing_mm]
        if len(distinct) < len(volumes):
            path = self._link_apart(volume.path for volume in distinct)
        super().__init__(path)
        self._ycbcr_levels = {level.index for level in self.levels if self._comes_as_ycbcr(level)}
        if self._ycbcr_levels:
            self.decoding_revision = 1

    def close(self) -> None:
        super().close()
        if self._links:
            self._links.cleanup()

    def _link_apart(self, files: Iterable[Path]) -> Path:
        """Show OpenSlide only these files. It refuses a folder with two levels padded to one size."""
        self._links = TemporaryDirectory(prefix="milscope-dicom-")
        for number, file in enumerate(files):
            Path(self._links.name, f"{number}.dcm").symlink_to(file)
        return Path(self._links.name, "0.dcm")

    def _stated_scale(self, index: int) -> Scale | None:
        full, level = (self._volumes.get(self._handle.level_dimensions[each]) for each in (0, index))
        if not (full and level and full.spacing_mm and level.spacing_mm):
            return None
        return level.spacing_mm[0] / full.spacing_mm[0], level.spacing_mm[1] / full.spacing_mm[1]

    def _read_rgba(self, level: Level, column: int, row: int) -> Pixels:
        samples = super()._read_rgba(level, column, row)
        if level.index not in self._ycbcr_levels:
            return samples
        ycbcr = Image.frombytes("YCbCr", samples.shape[1::-1], samples[..., :3].tobytes())
        return np.dstack([np.asarray(ycbcr.convert("RGB")), samples[..., 3]])

    def _comes_as_ycbcr(self, level: Level) -> bool:
        """Whether OpenSlide returns this level's YCbCr values unconverted, as if they were RGB.

        Tags and stream headers are both wrong in some files, so the samples decide where they can.
        """
        volume = self._volumes.get((level.width, level.height))
        if volume is None:
            return False
        seen = None
        for column, row in spread_chunks(level, CHUNKS_SEEN):
            with suppress(UnreadableChunkError):
                if seen := _colours_seen(self._read_rgba(level, column, row)):
                    break
        if not volume.is_converted_by_openslide:
            return seen == "YCbCr" if seen else volume.claims_ycbcr
        if seen == "converted RGB" or volume.stream_colours == "RGB":  # clipped, so it cannot be undone
            raise unread_variant("dicom", f"its colour space is tagged {volume.photometric}, but is RGB")
        return False


def _colours_seen(rgba: Pixels) -> Literal["RGB", "YCbCr", "converted RGB"] | None:
    """Return the colour space that a chunk's values show. "converted RGB" was wrongly taken for YCbCr."""
    sample = rgba[::4, ::4].reshape(-1, 4)
    first, second, third, _ = sample[sample[:, 3] == 255].T.astype(np.float32)
    is_magenta = (first > 250) & (third > 250) & (abs(second - 128) < 20)
    is_glass_as_ycbcr = (first > 190) & (abs(second - 128) < 6) & (abs(third - 128) < 6)
    # As luma and chroma, these would have far more blue or red than any colour has.
    is_no_ycbcr = first + np.maximum(1.772 * (second - 128), 1.402 * (third - 128)) > 290
    if is_magenta.sum() > 0.5 * first.size:
        return "converted RGB"
    if is_no_ycbcr.sum() > 0.1 * first.size:
        return "RGB"
    return "YCbCr" if is_glass_as_ycbcr.sum() > 0.5 * first.size else None


def volumes_of(files: Iterable[Path]) -> list[Volume]:
    """Return the levels among a series' files, finest first."""
    return sorted(filter(None, map(_volume, files)), key=lambda volume: volume.spacing_mm or (0, 0))


def _volume(path: Path) -> Volume | None:
    """Read a level's header. Return None for a label or an overview, or if the file is damaged."""
    from pydicom.filereader import read_partial  # slow to import, and only DICOM slides need it

    try:
        with path.open("rb") as file, warnings.catch_warnings(action="ignore"):
            data = read_partial(file, stop_when=lambda tag, *_: tag > SHARED_GROUPS, defer_size=2**16)
            if data.ImageType[2] != "VOLUME":
                return None
            syntax = data.file_meta.TransferSyntaxUID
            frame = _first_frame(file) if syntax.is_encapsulated else b""
            spacing_mm = None
            with suppress(AttributeError, LookupError, TypeError, ValueError):
                down, across = data.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0].PixelSpacing
                spacing_mm = (float(across), float(down)) if min(across, down) > 0 else None
            return Volume(
                path=path,
                size_px=(int(data.TotalPixelMatrixColumns), int(data.TotalPixelMatrixRows)),
                spacing_mm=spacing_mm,
                photometric=str(data.PhotometricInterpretation),
                stream_colours=stated_colour_space(frame) or _jpeg_2000_colour_space(frame),
                is_jpeg=syntax == JPEG_BASELINE,
            )
    except Exception:  # pydicom has no one error for a damaged file
        return None


def _first_frame(file: BinaryIO) -> bytes:
    """The first compressed frame, or nothing if it is damaged. Parsing up to it can take seconds."""
    from pydicom.encaps import generate_fragments, parse_basic_offsets

    with suppress(ValueError, OSError, StopIteration, struct.error):
        with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
            file.seek(content.find(COMPRESSED_PIXEL_DATA, file.tell()) + len(COMPRESSED_PIXEL_DATA))
        parse_basic_offsets(file)
        return next(generate_fragments(file))
    return b""


def _jpeg_2000_colour_space(frame: bytes) -> str | None:
    """What a JPEG 2000 decoder will hand back, where the stream's header shows it."""
    style = frame.find(JPEG_2000_CODING_STYLE, 51)  # past the sizes of three components
    if not frame.startswith(JPEG_2000_START) or style < 0:
        return None
    if frame[style + 8 : style + 9] == b"\1":  # a colour transform, which the decoder undoes
        return "RGB"
    return "YCbCr" if frame[43:45] != frame[46:48] else None  # only chroma is ever subsampled
