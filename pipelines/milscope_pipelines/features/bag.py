"""One slide as the heads see it."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from milscope.checked_tiles import CheckedTiles, Flaws
from milscope.geometry import Tiles
from milscope.schemas.assessment import Flaw, Staining
from milscope.schemas.base import Notice
from milscope.schemas.result import Computation, OutlineCoverage
from milscope.schemas.slide import SlideInfo


class FeatureRows(Protocol):
    """float32 (tiles, features). They may stay on disk until `np.asarray` asks for them."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __len__(self) -> int: ...

    def __array__(self) -> NDArray[Any]: ...


@dataclass(frozen=True, eq=False)
class Bag:
    slide: SlideInfo
    tiles: Tiles
    features: FeatureRows
    content_sha256: str  # the slide's, or that of another tool's features
    slide_sha256: str | None
    unreadable: Tiles
    warnings: list[Notice]
    seconds: dict[str, float]  # by stage
    computation: Computation
    device: str
    outline: OutlineCoverage | None = None
    flaws: Flaws | None = None  # what the tiles' pixels show; None for a feature file
    staining: Staining | None = None  # likewise
    inked: Tiles = field(default_factory=lambda: Tiles.without_positions(0))  # tissue left out for ink
    patch_numbers: NDArray[np.int64] | None = None  # each tile's place among the files of a folder of patches
    detect_tissue: bool = True
    quality_checks: bool = True  # if not, tiles are assessed however blurred or inked

    @property
    def checked(self) -> CheckedTiles:
        flaws = np.zeros(len(self.tiles), np.uint8) if self.flaws is None else self.flaws
        left_out = Counter({Flaw.INK: len(self.inked), Flaw.UNREADABLE: len(self.unreadable)})
        checked = CheckedTiles(self.tiles, flaws, left_out, self.staining)
        return checked if self.quality_checks else checked.overlooking(Flaw.FOCUS, Flaw.INK)
