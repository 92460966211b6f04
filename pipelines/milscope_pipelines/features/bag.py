"""One slide as the heads see it."""

from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray

from milscope.geometry import Tiles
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
