"""Where a result lies on its DICOM slide. An exported image has one pixel for each tile."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from pydicom import Dataset, dcmread

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Lattice, Tiles
from milscope.results.analysis import Analysis
from milscope.results.layers import from_bounds
from milscope.slides.content import slide_files
from milscope.slides.formats.dicom_slide import volumes_of

# The standard lets these be empty, but not absent. Converters and anonymisers often leave them out.
_MAY_BE_EMPTY = (
    "AccessionNumber",
    "PatientBirthDate",
    "PatientID",
    "PatientName",
    "PatientSex",
    "PositionReferenceIndicator",
    "StudyDate",
    "StudyID",
    "StudyTime",
)
_NEEDED = ("StudyInstanceUID", "SOPInstanceUID", "FrameOfReferenceUID", "ImageOrientationSlide")


@dataclass(frozen=True)
class DicomPlacement:
    source: Dataset  # the header of the slide's full-resolution image
    lattice: Lattice
    spacing_mm: tuple[float, float]  # of the slide's pixels, across and down

    @classmethod
    def of(cls, analysis: Analysis, slide_path: Path) -> Self:
        bounds, tiles = analysis.result.slide.bounds, from_bounds(analysis.tiles, analysis.result)
        if (tiles.corners_px % (tiles.width_px, tiles.height_px)).any():
            raise _refusal("its tiles, from another tool's features, do not lie on one grid from its corner")
        volumes = volumes_of(slide_files(slide_path))
        full = next((each for each in volumes if each.size_px == (bounds.width, bounds.height)), None)
        if full is None or full.spacing_mm is None:
            raise _refusal("its slide states no PixelSpacing")
        return cls(_header(full.path), Lattice(bounds, tiles.width_px, tiles.height_px), full.spacing_mm)

    @property
    def shape(self) -> tuple[int, int]:
        return self.lattice.rows, self.lattice.columns

    @property
    def tile_mm(self) -> tuple[float, float]:
        """A tile's width and height. They follow the slide's own spacing, even if the user overrode it."""
        return self.lattice.width_px * self.spacing_mm[0], self.lattice.height_px * self.spacing_mm[1]

    @property
    def first_centre_mm(self) -> list[float]:
        """The first tile's centre on the glass. DICOM's origin is a pixel's centre, not its corner."""
        origin = self.source.TotalPixelMatrixOriginSequence[0]
        first_pixel = [origin.get(f"{axis}OffsetInSlideCoordinateSystem") or 0 for axis in "XYZ"]
        directions = np.array(self.source.ImageOrientationSlide, float).reshape(2, 3)  # across, then down
        shift_mm = np.subtract(self.tile_mm, self.spacing_mm) / 2
        centre: list[float] = (np.array(first_pixel, float) + shift_mm @ directions).tolist()
        return centre

    def paint(self, image: NDArray[Any], tiles: Tiles, values: Any) -> None:
        """Set the pixels of tiles that are placed from the origin of the slide's bounds."""
        columns, rows = (tiles.corners_px // (tiles.width_px, tiles.height_px)).T
        on_slide = (
            (rows >= 0) & (rows < self.lattice.rows) & (columns >= 0) & (columns < self.lattice.columns)
        )
        image[rows[on_slide], columns[on_slide]] = np.broadcast_to(values, len(tiles))[on_slide]


def check_is_dicom(analysis: Analysis) -> None:
    if analysis.result.slide.format != "dicom":
        raise MilscopeError(
            ErrorCode.UNSUPPORTED_SLIDE,
            "A DICOM export refers to its slide, and this result is not of a DICOM slide. Convert the slide "
            "to DICOM and analyse that, or use the GeoJSON export.",
        )


def _header(path: Path) -> Dataset:
    with warnings.catch_warnings(action="ignore"):
        source = dcmread(path, stop_before_pixels=True)
        source.decode()  # the export has a character set of its own
    if missing := [name for name in _NEEDED if not source.get(name)]:
        raise _refusal(f"its slide states no {' or '.join(missing)}")
    for name in _MAY_BE_EMPTY:
        source.setdefault(name, None)
    if not source.get("TotalPixelMatrixOriginSequence"):  # viewers then put the slide at zero too
        source.TotalPixelMatrixOriginSequence = [Dataset()]
    origin = source.TotalPixelMatrixOriginSequence[0]
    for axis in "XY":
        origin.setdefault(f"{axis}OffsetInSlideCoordinateSystem", 0)
    return source


def _refusal(reason: str) -> MilscopeError:
    return MilscopeError(
        ErrorCode.UNSUPPORTED_SLIDE,
        f"This result cannot be placed on its slide in DICOM: {reason}. Use the GeoJSON export.",
    )
