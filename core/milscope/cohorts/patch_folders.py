"""A folder of images that are the tiles of one slide, cut by another tool."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.feature_options import DEFAULT_TILE_UM, FeatureOptions, is_same_tile_size
from milscope.slides.content import PICTURE_SUFFIXES, find_slides, is_slide_name

PATCH_SUFFIXES = PICTURE_SUFFIXES | {".tif", ".tiff"}
MAX_PATCH_PX = 2048
_HEADERS_SAMPLED = 9
_FOLDERS_SAMPLED = 20
_SEVERAL_TILES = 1.9  # an image two tiles across, give or take rounding
# Matches x_512_y_256, x512-y256 and QuPath's [x=512,y=256]. Bare numbers are not matched, because they could
# be a row and a column.
_X_AND_Y = [re.compile(rf"(?<![a-z]){axis}[=_-]?(\d{{1,9}})(?!\d|\.\d)", re.IGNORECASE) for axis in "xy"]
# QuPath's names also give the patch's width in the slide's pixels, or else how much it was scaled down.
_WIDTH = re.compile(r"[\[,]w=([1-9]\d{0,8})[,\]]")
_DOWNSAMPLE = re.compile(r"\[d=([1-9]\d{0,3}(\.\d+)?),")


@dataclass(frozen=True)
class PatchFolder:
    path: Path
    files: list[Path]  # sorted by name
    side_px: int  # the commonest size among the patches
    example: Path  # a patch of that size

    @classmethod
    def at(cls, path: Path) -> Self | None:
        """Return the folder's patches, or None unless it has small squares and no other slide.

        A lone square is a patch only if its name gives a position, or a folder beside it has such patches.
        """
        if not (found := cls._squares_in(path)):
            return None
        patches, count = found
        if count > 1 or patches.named_corners() is not None:
            return patches
        beside = (folder for folder in path.resolve().parent.glob("[!.]*/") if os.access(folder, os.R_OK))
        others = filter(None, map(cls._squares_in, islice(beside, _FOLDERS_SAMPLED)))
        return patches if any(n > 1 and it.side_px == patches.side_px for it, n in others) else None

    @classmethod
    def _squares_in(cls, path: Path) -> tuple[Self, int] | None:
        """Also return how many of the sampled images have the commonest size."""
        files = sorted(filter(is_slide_name, path.iterdir())) if path.is_dir() else []
        if any(file.suffix.lower() not in PATCH_SUFFIXES for file in files):
            return None
        sizes = {file: _size_px(file) for file in files[:: max(1, len(files) // _HEADERS_SAMPLED)]}
        squares = Counter(width for width, height in sizes.values() if 0 < width == height <= MAX_PATCH_PX)
        for side_px, count in squares.most_common(1):
            return cls(path, files, side_px, next(f for f in sizes if sizes[f] == (side_px, side_px))), count
        return None

    def side_um(self, declared: FeatureOptions) -> float | None:
        """Return a patch's side in micrometres: as declared, or else from the images' own pixel size."""
        if declared.mpp:
            return self.side_px * declared.mpp
        if declared.tile_um:
            return declared.tile_um
        from milscope.slides.opening import open_slide  # imported here, since the decoders load slowly

        with open_slide(self.example) as image:
            return self.side_px * size.x_um if (size := image.info.pixel_size) else None

    def check_size(self, declared: FeatureOptions, needed_um: float | None) -> None:
        """Refuse patches that are not known to have the size that is needed."""
        if needed_um is None:
            return
        if (side_um := self.side_um(declared)) is None:
            raise MilscopeError(
                ErrorCode.MPP_UNKNOWN,
                f"The patches do not give their size on the glass, which must be {needed_um:g} µm. "
                "Declare it with `tile_um`, or their pixel size with `mpp`.",
            )
        if not is_same_tile_size(side_um, needed_um):
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                f"The patches, of {self.side_px} px, are {side_um:g} µm wide, not {needed_um:g}. "
                "Check the pixel size, or cut them again.",
            )

    def sha256(self) -> str:
        """Hash the images in the order of their names, by which their features are stored."""
        digest = hashlib.sha256()
        for path in self.files:
            try:
                with path.open("rb") as file:
                    digest.update(hashlib.file_digest(file, "sha256").digest())
            except OSError as error:
                message = f"{path.name} cannot be read ({error.strerror}). Restore it, or remove it."
                raise MilscopeError(ErrorCode.INVALID_INPUT, message) from error
        return digest.hexdigest()

    def named_corners(self) -> NDArray[np.int64] | None:
        """Return each patch's x and y from its name, or None unless all names give distinct positions."""
        numbers = [[axis.findall(file.stem) for axis in _X_AND_Y] for file in self.files]
        if any(len(found) != 1 for pair in numbers for found in pair):
            return None
        corners = np.array([(int(x), int(y)) for (x,), (y,) in numbers], np.int64)
        return corners if len(np.unique(corners, axis=0)) == len(corners) else None

    def named_width_px(self) -> int | None:
        """Return a patch's side in the slide's own pixels, if its name gives that."""
        if width := _WIDTH.search(self.example.stem):
            return int(width[1])
        downsample = _DOWNSAMPLE.search(self.example.stem)
        return round(float(downsample[1]) * self.side_px) if downsample else None


def slides_and_patches(path: Path, declared: FeatureOptions, tile_um: float | None) -> list[Path]:
    """Find the slides and patch folders at or below a path. Images two tiles wide or more are slides."""

    def holds_patches(folder: Path) -> bool:
        patches, side_um = PatchFolder.at(folder), None
        with suppress(MilscopeError):  # reported later, when this input is read
            side_um = patches.side_um(declared) if patches else None
        largest_um = _SEVERAL_TILES * (tile_um or declared.tile_um or DEFAULT_TILE_UM)
        return patches is not None and (side_um or 0) < largest_um

    return (path.is_dir() and find_slides(path, holds_patches)) or [path]


def tile_um_for(
    inputs: Sequence[tuple[Path, FeatureOptions]], usual_um: float = DEFAULT_TILE_UM
) -> float | None:
    """Return the tile size for new features: the declared one, that of the patches, or else the usual one.

    It is None if every input is a folder of patches of unknown size.
    """
    for path, declared in inputs:
        if declared.tile_um:
            return declared.tile_um
        with suppress(MilscopeError):  # reported later, when this input is read
            if (patches := PatchFolder.at(path)) and (side_um := patches.side_um(declared)):
                return round(side_um, 6)
    if inputs and all(PatchFolder.at(path) for path, _ in inputs):
        return None
    return usual_um


def _size_px(path: Path) -> tuple[int, int]:
    try:
        with Image.open(path, formats=["PNG", "JPEG", "TIFF"]) as image:
            return image.size
    except (OSError, ValueError, Image.DecompressionBombError):
        return 0, 0
