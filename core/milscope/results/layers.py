"""The maps that an analysis offers, and each one's value on each tile."""

from dataclasses import replace
from typing import Literal, NamedTuple, Self, get_args

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, Tiles
from milscope.results.analysis import Analysis
from milscope.results.scales import (
    ASSESSED_STOP,
    ATTENTION_STOPS,
    EFFECT_STOPS,
    FLAW_STOPS,
    HARMLESS_SCORE_STOPS,
    SCORE_STOPS,
    Scale,
    Stop,
    class_stops,
    is_harmless,
)
from milscope.results.tile_map import NO_LABEL, describe_maps
from milscope.schemas.assessment import CAUSES, Cause, Flaw
from milscope.schemas.base import Schema
from milscope.schemas.result import Lesion, MapInfo, MapScale, Result


class _Style(NamedTuple):
    scale: Scale
    stops: tuple[Stop, ...]  # none where the classes give them
    unit: str
    description: str


_STYLES: dict[MapScale, _Style] = {
    "probability": _Style(
        "linear",
        SCORE_STOPS,
        "probability",
        "The chance that each tile is {class_name}, from that tile alone. Comparable between slides.",
    ),
    "evidence": _Style(
        "linear",
        SCORE_STOPS,
        "evidence",
        "How much each tile speaks for {class_name} in the slide classifier. Not a tile probability.",
    ),
    "effect": _Style(
        "linear",
        EFFECT_STOPS,
        "standard deviations",
        "How far each tile pulls the predicted {figure} down or up, in the cohort's standard deviations.",
    ),
    "label": _Style("categories", (), "", "The class of each tile, by its {scores}."),
    "attention": _Style(
        "log",
        ATTENTION_STOPS,
        "× even attention",
        "Where the model looked, within this slide only. Attention is not evidence of disease.",
    ),
}


class Layer(Schema):
    name: str
    title: str
    kind: Literal[MapScale, "tiles", "likeness", "leading_branch"]
    class_name: str | None = None
    branch: int | None = None
    unit: str = ""
    description: str
    scale: Scale
    stops: tuple[Stop, ...]
    not_assessed: dict[Cause, Stop]  # the causes that occur. They are drawn over the layer, striped.
    threshold: float = Field(default=0, exclude=True)  # values nearer to zero are not drawn

    def above(self, threshold: float) -> Self:
        """The layer with this threshold, which its title then states. Categories have none."""
        if not threshold or self.scale == "categories":
            return self
        least = f"{100 * threshold:g}%" if self.kind == "probability" else f"{threshold:g}"
        title = f"{self.title}, from {'±' if self.kind == 'effect' else ''}{least}"
        return self.model_copy(update={"threshold": threshold, "title": title})


def list_layers(result: Result) -> list[Layer]:
    """The layer to show first comes first: by scale, and then the likeliest class but the negative one."""

    def rank(info: MapInfo) -> tuple[int, bool, float]:
        chance = result.probabilities.get(info.class_name or "", 0)
        return get_args(MapScale).index(info.scale), info.class_name == result.negative_class, -chance

    maps = sorted(describe_maps(result), key=rank)
    return [*(_map_layer(info, result) for info in maps), _tiles_layer(result)]


def find_layer(result: Result, name: str) -> Layer:
    layers = {layer.name: layer for layer in list_layers(result)}
    if name not in layers:
        raise MilscopeError(
            ErrorCode.NOT_FOUND, f"This result has no layer {name!r}. It has: {', '.join(layers)}."
        )
    return layers[name]


def layer_values(analysis: Analysis, layer: Layer) -> tuple[Tiles, NDArray[np.float64]]:
    """The analysis's tiles, placed from the origin of the slide's bounds, and their values in its unit.

    A tile that was not assessed has 0, which is drawn clear, or among categories NO_LABEL.
    """
    tiles, is_assessed = from_bounds(analysis.tiles, analysis.result), analysis.is_assessed
    values = np.zeros(len(tiles)) if layer.kind == "tiles" else analysis.values(layer.name).astype(float)
    if layer.kind == "attention":
        values *= is_assessed.sum()
    return tiles, np.where(is_assessed, values, NO_LABEL if layer.scale == "categories" else 0)


def strongest_tiles(analysis: Analysis, layer: Layer, limit: int = 12) -> NDArray[np.intp]:
    """The assessed tiles whose values lie furthest from zero, furthest first. Equal ones keep their order."""
    assessed = np.flatnonzero(analysis.is_assessed)
    return assessed[np.argsort(-np.abs(analysis.values(layer.name)[assessed]), kind="stable")[:limit]]


def not_assessed_tiles(analysis: Analysis) -> dict[Flaw, Tiles]:
    """The tissue that was not assessed, placed from the origin of the slide's bounds."""
    return {flaw: from_bounds(tiles, analysis.result) for flaw, tiles in analysis.not_assessed().items()}


def from_bounds(tiles: Tiles, result: Result) -> Tiles:
    if not result.has_positions:
        raise MilscopeError(
            ErrorCode.NOT_FOUND,
            "This result's features came without coordinates, so it has no maps. tiles.csv has its numbers.",
        )
    return replace(tiles, corners_px=tiles.corners_px - (result.slide.bounds.x, result.slide.bounds.y))


def lesion_box(lesion: Lesion, result: Result) -> Rect:
    """The lesion's box, placed from the origin of the slide's bounds."""
    box, bounds = lesion.box, result.slide.bounds
    return Rect(box.x - bounds.x, box.y - bounds.y, box.width, box.height)


def flaw_stops(result: Result) -> dict[Cause, Stop]:
    """The colour of each cause for which some of this result's tissue was not assessed."""
    occurring = {*(result.assessment.not_assessed if result.assessment else ())}
    if result.unreadable_tiles:
        occurring.add("unreadable")
    return {cause: FLAW_STOPS[flaw] for flaw, cause in CAUSES.items() if cause in occurring}


def _map_layer(info: MapInfo, result: Result) -> Layer:
    style = _STYLES[info.scale]
    if info.class_name is not None and is_harmless(info.class_name, result.negative_class):
        style = style._replace(stops=HARMLESS_SCORE_STOPS)
    # A result that has no figures still names its classes in its maps.
    mapped = (each.class_name for each in result.maps or () if each.class_name)
    classes = list(result.probabilities or dict.fromkeys(mapped))
    return Layer(
        name=info.name,
        title=info.title,
        kind=info.scale,
        class_name=info.class_name,
        branch=info.branch,
        unit=style.unit,
        description=style.description.format(
            class_name=info.class_name,
            figure="value" if result.risk is None else "risk",
            scores=result.tile_scores or "score",
        ),
        scale=style.scale,
        stops=style.stops or class_stops(classes, result.negative_class),
        not_assessed=flaw_stops(result),
    )


def _tiles_layer(result: Result) -> Layer:
    return Layer(
        name="tiles",
        title="Tiles analysed",
        kind="tiles",
        description="Only the tiles marked as analysed had a part in the result.",
        scale="categories",
        stops=(ASSESSED_STOP, *flaw_stops(result).values()),
        not_assessed=flaw_stops(result),
    )
