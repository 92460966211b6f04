"""Turns another tool's feature file, or one of milscope's own, into a bag."""

import hashlib
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike, NDArray

from milscope.cohorts.feature_sources import FeatureSource, invalid_file
from milscope.schemas.base import Notice
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import Computation
from milscope.schemas.slide import SlideInfo
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.files.arrays import Matrix, open_members
from milscope_pipelines.features.files.identity import check_alike, identify
from milscope_pipelines.features.files.layouts import PixelChecks, Recorded, read_recorded
from milscope_pipelines.features.files.placement import place

_VALUES_AT_A_TIME = 2**20
# A bag this small (128 KiB) stays in memory, since opening its file costs more than reading it.
_MOST_VALUES_KEPT = 2**15


@dataclass(frozen=True, eq=False)
class RowsInFile:
    """Features that stay in their file, which is open only while they are read."""

    source: FeatureSource
    dataset: str
    shape: tuple[int, int]
    kept: NDArray[np.float32] | None
    used_rows: NDArray[np.intp] | None = None  # in a file that also has rows of padding

    def __len__(self) -> int:
        return self.shape[0]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[np.float32]:
        return next(self._spans([slice(None)])) if self.used_rows is None else self[:]

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> NDArray[np.float32]:
        """Some rows, in any order. Only the blocks that hold them are read, one at a time."""
        wanted = (np.arange(len(self)) if self.used_rows is None else self.used_rows)[rows]
        step = self._rows_at_a_time
        starts = (np.unique(wanted // step) * step).tolist()
        found = np.empty((len(wanted), self.shape[1]), np.float32)
        for start, block in zip(starts, self._spans(slice(at, at + step) for at in starts), strict=True):
            inside = (start <= wanted) & (wanted < start + step)
            found[inside] = block[wanted[inside] - start]
        return found

    def scan(self) -> tuple[str, NDArray[np.bool_]]:
        """Hash the values alone, so that a renamed or converted file is still recognised. Also find padding.

        No encoder gives a tile the same value throughout. Such rows only fill a bag up to a fixed size.
        """
        digest, step = hashlib.sha256(), self._rows_at_a_time
        lowest, highest = [], []
        for block in self._spans(slice(start, start + step) for start in range(0, len(self), step)):
            if not np.isfinite(block).all():
                raise invalid_file(self.source.path, "Some features are not numbers. Extract it again.")
            digest.update(block.data)
            lowest.append(block.min(axis=1))
            highest.append(block.max(axis=1))
        low, high = np.concatenate(lowest), np.concatenate(highest)
        if not (low.any() or high.any()):
            raise invalid_file(self.source.path, "All its features are 0. Extract it again.")
        return digest.hexdigest(), (low == high) & (low != high).any()

    @property
    def _rows_at_a_time(self) -> int:
        return max(1, _VALUES_AT_A_TIME // self.shape[1])

    def _spans(self, spans: Iterable[slice]) -> Iterator[NDArray[np.float32]]:
        """Each span is given out only if the file was still unchanged after it had been read."""
        if self.kept is not None:
            self.source.check_unchanged()
            yield from (self.kept[span].copy() for span in spans)
            return
        with open_members(self.source) as members:
            matrix = Matrix(members[self.dataset])
            for span in spans:
                rows = matrix.rows(span)
                self.source.check_unchanged()
                yield rows


@dataclass
class _Findings:
    recorded: Recorded
    kept: NDArray[np.float32] | None
    scan: tuple[str, NDArray[np.bool_]] | None = None  # only once it is needed


# A cohort's files are checked, compared and used in separate steps, and are opened and hashed only once.
_findings: WeakKeyDictionary[FeatureSource, _Findings] = WeakKeyDictionary()


def _inspect(source: FeatureSource) -> _Findings:
    source.check_unchanged()
    if (found := _findings.get(source)) is None:
        with open_members(source) as members:
            recorded = read_recorded(source, members)
            is_small = recorded.shape[0] * recorded.shape[1] <= _MOST_VALUES_KEPT
            found = _Findings(recorded, Matrix(members[recorded.dataset]).rows() if is_small else None)
        _findings[source] = found
    return found


class FeatureFile:
    def __init__(self, source: FeatureSource, declared: FeatureOptions) -> None:
        self._source, self._declared = source, declared
        self._findings = _inspect(source)
        self._recorded = self._findings.recorded
        self._doubts: list[Notice] = []
        self.spec = identify(self._recorded, declared)
        self.width = self._recorded.shape[1]

    def check_like(self, other: "FeatureFile") -> None:
        check_alike(self._recorded, self.spec, self._declared, other.spec, other.width)

    def check_fits(self, card: ModelCard) -> None:
        """Refuse features of another kind. What cannot be checked becomes a warning of the bag."""
        assert card.feature_width, "a stored model has been fitted"
        check_alike(self._recorded, self.spec, self._declared, card.features, card.feature_width)
        if card.features.tile_um and not self.spec.tile_um:
            message = (
                f"The model needs tiles of {card.features.tile_um:g} µm, and this file does not give its "
                "tile size. Declare it with `tile_um` to have it checked."
            )
            self._doubts = [Notice(code="tile_size_unchecked", message=message)]

    def bag(self, attached: SlideInfo | None = None, *, needs_positions: bool = True) -> Bag:
        started = time.perf_counter()
        recorded, findings = self._recorded, self._findings
        features = RowsInFile(self._source, recorded.dataset, recorded.shape, findings.kept)
        sha256, is_padding = findings.scan = findings.scan or features.scan()
        padding = []
        if is_padding.any() and not recorded.origin:
            used = np.flatnonzero(~is_padding)
            features = replace(features, shape=(len(used), self.width), used_rows=used)
            corners = None if recorded.corners is None else recorded.corners[used]
            recorded = replace(recorded, shape=features.shape, corners=corners)
            message = f"{is_padding.sum():,} rows hold one value throughout, and were left out as padding."
            padding = [Notice(code="padding_left_out", message=message)]
        slide, tiles, warnings = place(recorded, self.spec.tile_um, self._declared, attached, needs_positions)
        slide_sha256 = recorded.origin.slide_sha256 if recorded.origin else None
        bag = Bag(
            slide=slide,
            tiles=tiles,
            features=features,
            content_sha256=slide_sha256 or sha256,
            slide_sha256=slide_sha256,
            unreadable=tiles[:0],
            warnings=[*self._doubts, *padding, *warnings],
            seconds={"opening": time.perf_counter() - started},
            computation=Computation(arithmetic="imported", exact_tiles=len(tiles), reused_tiles=len(tiles)),
            device="cpu",
        )
        checks = recorded.origin.checks if recorded.origin else None
        # If rows have been added or removed since, the checks no longer say which tile is which.
        return _with_checks(bag, checks) if checks and checks.tile_count == len(tiles) else bag


def _with_checks(bag: Bag, checks: PixelChecks) -> Bag:
    flaws = np.array([checks.flawed_rows.get(row, 0) for row in range(len(bag.tiles))], np.uint8)
    inked, unreadable = (
        replace(bag.tiles, corners_px=np.array(corners_px, np.int64).reshape(-1, 2))
        for corners_px in (checks.inked_px, checks.unreadable_px)
    )
    return replace(bag, flaws=flaws, staining=checks.staining, inked=inked, unreadable=unreadable)
