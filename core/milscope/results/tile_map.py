"""A tile map: one value for each tile. Heads make them, and the viewer and the exports draw any of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milscope.schemas.result import MapInfo, MapScale, Result

NO_LABEL = -1  # of a tile that was not assessed


@dataclass(frozen=True, eq=False)
class TileMap:
    name: str  # its column in tiles.csv and its name in addresses, such as "attention_2"
    scale: MapScale
    values: NDArray[Any]  # (tiles,)
    title: str
    class_name: str | None = None
    branch: int | None = None  # from 1

    @property
    def info(self) -> MapInfo:
        return MapInfo(
            name=self.name, scale=self.scale, title=self.title, class_name=self.class_name, branch=self.branch
        )


def attention_maps(attention: NDArray[np.float32]) -> list[TileMap]:
    """The mean of (branches, tiles), and then each branch."""
    branches = [
        TileMap(f"attention_{number}", "attention", values, f"Attention: branch {number}", branch=number)
        for number, values in enumerate(attention, start=1)
    ]
    return [TileMap("attention", "attention", attention.mean(axis=0), "Mean attention"), *branches]


def class_maps(scores: NDArray[np.float32], scale: MapScale, classes: list[str]) -> list[TileMap]:
    """Each class's column of (tiles, classes), and then the class that scores highest on each tile."""
    by_class = [
        TileMap(f"prob_{name}", scale, values, f"Tile {scale}: {name}", class_name=name)
        for name, values in zip(classes, scores.T, strict=True)
    ]
    return [*by_class, TileMap("label", "label", scores.argmax(axis=1), "Tile labels")]


def format_1_maps(result: Result, arrays: Mapping[str, NDArray[Any]]) -> list[TileMap]:
    """The maps of a format 1 result, which stored three fixed arrays."""
    maps = attention_maps(arrays["attention"]) if result.branches else []
    if result.tile_scores:
        *scores, labels = class_maps(
            arrays["tile_probabilities"], result.tile_scores, list(result.probabilities)
        )
        maps += [*scores, replace(labels, values=arrays["tile_labels"])]
    return maps


def describe_maps(result: Result) -> list[MapInfo]:
    """The maps that a result has, without reading their values."""
    if result.maps is not None:
        return result.maps
    no_tiles = {
        "attention": np.empty((len(result.branches), 0)),
        "tile_probabilities": np.empty((0, len(result.probabilities))),
        "tile_labels": np.empty(0),
    }
    return [tile_map.info for tile_map in format_1_maps(result, no_tiles)]


def first_on_scale(maps: Iterable[TileMap], *scales: MapScale) -> TileMap | None:
    return next((tile_map for tile_map in maps if tile_map.scale in scales), None)


def find_map(maps: Iterable[TileMap], name: str) -> TileMap | None:
    return next((tile_map for tile_map in maps if tile_map.name == name), None)
