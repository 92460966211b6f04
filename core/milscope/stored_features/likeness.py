"""Tiles like a chosen tile or region, on its own slide and on others.

Tiles are ranked by the cosine of their features with the mean direction of the chosen tiles. Encoders differ
in how close to 1 all their cosines lie, so the figure shown is rescaled: 1 for the same features, and 0 for
the mean cosine over the chosen slide.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from pydantic import BaseModel, ValidationError

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect
from milscope.results.analysis import Analysis
from milscope.results.foci import find_foci
from milscope.results.layers import Layer, flaw_stops, from_bounds
from milscope.results.scales import LIKENESS_STOPS
from milscope.results.tile_map import first_on_scale
from milscope.schemas.result import Provenance
from milscope.storage.data_folder import DataFolder
from milscope.stored_features.answers import Likeness, Match, MatchElsewhere, SimilarTiles
from milscope.stored_features.folder import files_of
from milscope.stored_features.result_features import ResultFeatures, lengths, shard_cosines, shard_location
from milscope.stored_features.shards import Features, Rows


@dataclass(frozen=True)
class FocusAt:
    """The tiles of one label that touch each other, and among which is this row of tiles.csv."""

    tile: int


@dataclass(frozen=True)
class LesionAt:
    place: int  # in the result's list, from 0


# A row of tiles.csv, a focus, a lesion, or a region's corners in level-0 pixels from the bounds' origin.
Choice = int | FocusAt | LesionAt | tuple[tuple[float, float], ...]

_LEAST_SPREAD = 1e-4  # of the cosines. With less, as on a slide of one tile, they differ by rounding alone.


@dataclass(frozen=True)
class StoredResult:
    slide_id: str
    slide_name: str
    job_id: str
    folder: Path


class _Query:
    def __init__(self, analysis: Analysis, choice: Choice, data: DataFolder) -> None:
        features = ResultFeatures.of(analysis, data)
        self.chosen = _chosen_tiles(analysis, choice)
        total = np.sum([vectors.sum(axis=0) for _, vectors in features.unit_vectors(self.chosen)], axis=0)
        self.direction: Features = total / lengths(total)
        self.cosines = features.cosines(self.direction)
        self._spread = max(1 - float(np.nanmean(self.cosines)), _LEAST_SPREAD)

    def likeness(self, cosines: Features) -> Features:
        return np.minimum(1 - (1 - cosines) / self._spread, 1)

    def best_likeness(self, shards: list[Path]) -> float:
        """That of the best record in these shards, be it assessed or not."""
        with np.errstate(all="ignore"):  # a damaged shard can hold any numbers
            best = [np.nanmax(shard_cosines(path, self.direction), initial=-1) for path in shards]
        return float(self.likeness(np.array(best)).max())

    def best_matches(self, analysis: Analysis, cosines: Features, limit: int) -> list[Match]:
        """Tiles whose cosine is NaN are left out."""
        tiles, values = from_bounds(analysis.tiles, analysis.result), self.likeness(cosines)
        x, y = tiles.corners_px.T
        return [
            Match(
                tile=tile,
                box=Rect(int(x[tile]), int(y[tile]), tiles.width_px, tiles.height_px),
                likeness=values[tile],
            )
            for tile in np.argsort(-cosines, kind="stable")[:limit].tolist()
            if not np.isnan(cosines[tile])
        ]


def likeness_on_slide(analysis: Analysis, choice: Choice, data: DataFolder, limit: int) -> Likeness:
    query = _Query(analysis, choice, data)
    of_the_others = query.cosines.copy()
    of_the_others[query.chosen] = np.nan
    what = "tile" if isinstance(choice, int) else "region"
    layer = Layer(
        name="likeness",
        title=f"Likeness to the chosen {what}",
        kind="likeness",
        description=f"How close each tile’s features are to the chosen {what}’s. It is not a diagnosis: "
        "stain and section thickness count too.",
        scale="linear",
        stops=LIKENESS_STOPS,
        not_assessed=flaw_stops(analysis.result),
    )
    return Likeness(
        layer=layer,
        values=rounded_or_none(query.likeness(query.cosines)),
        chosen=query.chosen.tolist(),
        nearest=query.best_matches(analysis, of_the_others, limit),
    )


def search_slides(
    analysis: Analysis,
    choice: Choice,
    data: DataFolder,
    slides: list[list[StoredResult]],
    limit: int,
    per_slide: int,
) -> SimilarTiles:
    """The exact nearest tiles. `slides` has each slide's results, newest first.

    A quick pass over the unchecked shards, one at a time, gives the best likeness that each slide could have.
    Slides are then opened from the best down, with their checksums and flaws, until none can enter the list.
    """
    query = _Query(analysis, choice, data)
    candidates = []
    for results in slides:
        if comparable := _comparable_result(results, analysis.result.provenance, data):
            result, shards = comparable
            with suppress(MilscopeError):  # a shard is cut short, or has just been deleted
                candidates.append((query.best_likeness(shards), result))
    matches: list[MatchElsewhere] = []
    searched = len(candidates)
    for best_possible, result in sorted(candidates, key=lambda candidate: -candidate[0]):
        if len(matches) == limit and best_possible <= matches[-1].likeness:
            break
        try:
            other = Analysis.load(result.folder)
            cosines = ResultFeatures.of(other, data).cosines(query.direction)
        except MilscopeError:
            searched -= 1
            continue
        source = {"slide_id": result.slide_id, "slide_name": result.slide_name, "job_id": result.job_id}
        matches += [
            MatchElsewhere(**dict(match), **source) for match in query.best_matches(other, cosines, per_slide)
        ]
        matches = sorted(matches, key=lambda match: -match.likeness)[:limit]
    return SimilarTiles(matches=matches, searched_slides=searched, skipped_slides=len(slides) - searched)


def rounded_or_none(values: Features) -> list[float | None]:
    """The values to four decimals, with None for NaN."""
    return [None if value != value else value for value in values.astype(float).round(4).tolist()]


class _ResultsProvenance(BaseModel):
    provenance: Provenance


def _comparable_result(
    results: list[StoredResult], wanted: Provenance, data: DataFolder
) -> tuple[StoredResult, list[Path]] | None:
    """The first of a slide's results that has stored features of the wanted kind, and its shards."""
    newest = None
    for result in results:
        try:
            text = (result.folder / "result.json").read_bytes()
            made = _ResultsProvenance.model_validate_json(text).provenance
        except (FileNotFoundError, ValidationError):
            continue
        newest = newest or made
        # If the pixel size was corrected later, this result's tiles have another size on the glass.
        is_comparable = made.mpp == newest.mpp and _kind(made) == _kind(wanted)
        if is_comparable and (shards := files_of(*shard_location(made, data))):
            return result, shards
    return None


def _kind(provenance: Provenance) -> str | None:
    stored_as = provenance.computation.stored_as
    return stored_as.kind if stored_as else None


def _chosen_tiles(analysis: Analysis, choice: Choice) -> Rows:
    """The assessed ones of a tile, a focus or a lesion, or of the tiles whose centres lie in a region."""
    if isinstance(choice, int | FocusAt):
        tile = choice if isinstance(choice, int) else choice.tile
        if tile >= len(analysis.tiles):
            raise MilscopeError(ErrorCode.INVALID_INPUT, f"The tile must be below {len(analysis.tiles):,}.")
        rows = tile if isinstance(choice, int) else _focus_at(analysis, tile)
        is_chosen = np.isin(np.arange(len(analysis.tiles)), rows)
        refusal = "This tile was not assessed, so its features say little of its tissue. Choose another."
    elif isinstance(choice, LesionAt):
        is_chosen = np.isin(np.arange(len(analysis.tiles)), _lesion_rows(analysis, choice.place))
        refusal = "No tile of this lesion was assessed."
    else:
        tiles = from_bounds(analysis.tiles, analysis.result)
        centres = tiles.corners_px + np.array([tiles.width_px, tiles.height_px]) / 2
        is_chosen = shapely.contains_xy(shapely.Polygon(choice), *centres.T)
        refusal = "This region holds the centre of no tile that was assessed. Choose a larger one."
    if not len(chosen := np.flatnonzero(is_chosen & analysis.is_assessed)):
        raise MilscopeError(ErrorCode.INVALID_INPUT, refusal)
    return chosen


def _focus_at(analysis: Analysis, tile: int) -> Rows:
    if not (labels := first_on_scale(analysis.maps, "label")):
        raise MilscopeError(ErrorCode.INVALID_INPUT, "This model gives tiles no labels, so it has no foci.")
    alike = np.flatnonzero(labels.values == labels.values[tile])
    return next(alike[focus] for focus in find_foci(analysis.tiles[alike]) if tile in alike[focus])


def _lesion_rows(analysis: Analysis, place: int) -> Rows:
    """The tiles in its box that are not labelled negative or, at a suspect place that has none, all."""
    lesions, labels = analysis.result.lesions or [], first_on_scale(analysis.maps, "label")
    if place >= len(lesions):
        raise MilscopeError(ErrorCode.INVALID_INPUT, f"`lesion` must be below {len(lesions)}.")
    box = lesions[place].box
    offsets_px = analysis.tiles.corners_px - (box.x, box.y)
    rows = np.flatnonzero(((offsets_px >= 0) & (offsets_px < (box.width, box.height))).all(axis=1))
    names = np.array(analysis.card.classes)
    marked = rows[names[labels.values[rows]] != analysis.result.negative_class] if labels else rows
    return marked if len(marked) else rows
