"""A tile map: one value for each tile. Heads make them, and the viewer and the exports draw any of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

# What the values mean, which decides a map's colours and legend.
MapScale = Literal[
    "probability",  # of a class, from 0 to 1, from that tile alone
    "evidence",  # from 0 to 1: how much the tile speaks for a class in a slide classifier
    "label",  # an index into the model's classes
    "attention",  # weights that sum to 1 over the slide
    "effect",  # how far the tile pulls a number or a risk up or down, in the cohort's standard deviations
]


@dataclass(frozen=True, eq=False)
class TileMap:
    name: str  # its column in tiles.csv and its name in addresses, such as "attention_2"
    scale: MapScale
    values: NDArray[Any]  # (tiles,)
    title: str
    class_name: str | None = None
    branch: int | None = None  # from 1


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


def find_map(maps: Iterable[TileMap], name: str) -> TileMap | None:
    return next((tile_map for tile_map in maps if tile_map.name == name), None)
