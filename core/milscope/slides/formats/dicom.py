"""Which DICOM files belong together. OpenSlide reads all of a series that lie in one folder."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from milscope.errors import ErrorCode, MilscopeError
from milscope.limits import check_slide_size
from milscope.slides.confinement import inside
from milscope.slides.damage import corrupt_slide

SUFFIXES = (".dcm", "")
PREAMBLE_BYTES = 128
WHOLE_SLIDE_IMAGE = "1.2.840.10008.5.1.4.1.1.77.1.6"
TOTAL_ROWS = 0x00480007  # the last tag that is needed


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
