"""Analyses made up for a given slide, with no model."""

import numpy as np
from hypothesis import strategies as st

from milscope.geometry import Rect, Tiles
from milscope.results.analysis import Analysis
from milscope.results.tile_map import TileMap, attention_maps, class_maps
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import Lesion, Result
from milscope.schemas.slide import PixelSize, SlideInfo

FEATURES = {
    "encoder": {
        "name": "none",
        "pooling": "final",
        "mean": (0, 0, 0),
        "std": (1, 1, 1),
        "resize_filter": "bilinear",
        "weights_sha256": None,
    },
    "tile_um": 100,
    "tile_px": 96,
}

LEFT_OPEN = "A lesion under 0.5 mm is not ruled out."

# As other tools' feature files have them: overlapping, on no one lattice.
scattered_tiles = st.builds(
    Tiles,
    st.lists(st.tuples(st.integers(0, 80), st.integers(0, 80)), min_size=1, max_size=25).map(np.array),
    st.integers(5, 20),
    st.integers(5, 20),
)


def slide_info(bounds, x_um=1.0, y_um=1.0):
    return SlideInfo(
        format="aperio", bounds=bounds, pixel_size=PixelSize(x_um=x_um, y_um=y_um, source="file")
    )


def lattice(columns, rows, size_px=100, origin=(0, 0)):
    y, x = np.mgrid[:rows, :columns] * size_px
    return Tiles(np.stack([x.ravel(), y.ravel()], axis=1) + origin, size_px, size_px)


def lesion(x, y, probability, length_mm, width_px=100, **more):
    sizes = {"length_mm": length_mm, "area_mm2": length_mm / 10, "box": Rect(x, y, width_px, 100)}
    return Lesion(label="tumour", probability=probability, **sizes, **more)


def make_analysis(
    tiles,
    chances,
    *,
    slide=None,
    slide_sha256=None,
    classes=("normal", "tumour"),
    scores="probability",
    branches=2,
    maps=None,
    **changes,
):
    """`chances` are the last class's tile scores; attention follows them. `changes` go to the result."""
    chances = np.asarray(chances, np.float32)
    right, bottom = (tiles.corners_px.max(axis=0) + np.array([tiles.width_px, tiles.height_px])).tolist()
    others = len(classes) - 1
    probabilities = np.column_stack([(1 - chances) / others] * others + [chances])
    attention = np.exp(np.arange(1, branches + 1, dtype=np.float32)[:, None] * chances)
    if maps is None:
        maps = attention_maps(attention / attention.sum(axis=1, keepdims=True)) if branches else []
        maps += class_maps(probabilities, scores, list(classes)) if scores else []
    overall = dict.fromkeys(classes, 0.1 / others) | {classes[-1]: 0.9}
    area = {"area_mm2": 0.25, "largest_focus_mm2": 0.125}
    result = {
        "prediction": classes[-1],
        "no_call": None,
        "probabilities": overall,
        "heads": {},
        "branches": [
            {"number": number, "probabilities": overall, "map": f"maps/attention_{number}.png"}
            for number in range(1, branches + 1)
        ],
        "negative_class": classes[0],
        "tile_count": len(tiles),
        "maps": [tile_map.info for tile_map in maps],
        "tile_scores": scores,
        "areas": dict.fromkeys(classes, area) if scores == "probability" else None,
        "unreadable_tiles": [],
        "warnings": [],
        "slide": slide or slide_info(Rect(0, 0, right, bottom)),
        "seconds": {"total": 1.5},
        "provenance": {
            "slide_sha256": slide_sha256,
            "model": "made-up",
            "weights_sha256": "0" * 64,
            "features": FEATURES,
            "mpp": 1.0,
            "mpp_source": "file",
            "device": "cpu",
            "precision": "exact",
            "computation": {"arithmetic": "fp32", "exact_tiles": len(tiles), "reused_tiles": 0},
            "version": "0",
        },
    }
    return Analysis(
        result=Result.model_validate(result | changes),
        card=ModelCard(name="made-up", classes=list(classes), features=FEATURES),
        tiles=tiles,
        maps=maps,
    )


def number_analysis(tiles, effects=(), **changes):
    return _figure_analysis("number", tiles, effects, {"value": -1.23456}, "-1.235", "z score", **changes)


def risk_analysis(tiles, effects=(), **changes):
    return _figure_analysis("survival", tiles, effects, {"risk": 0.7}, "high risk", "months", **changes)


def _figure_analysis(task, tiles, effects, figure, prediction, target, *, maps=None, **changes):
    """With two heads, and two branches whose attention follows the effects."""
    effects, branches = np.asarray(effects, np.float32), []
    if maps is None:
        attention = np.exp([effects, -effects])
        maps = attention_maps(attention / attention.sum(axis=1, keepdims=True))
        maps.append(TileMap("effect", "effect", effects, f"Tile effect: {target}"))
        branches = [{"number": number, "map": f"maps/attention_{number}.png", **figure} for number in (1, 2)]
    of_classes = make_analysis(tiles, np.zeros(len(tiles)), scores=None, maps=maps, **changes)
    result = of_classes.result.model_dump() | {
        "probabilities": {},
        "negative_class": None,
        "prediction": prediction,
        "target": target,
        "heads": {"first": figure, "second": figure},
        "branches": branches,
        **figure,
    }
    heads = {"first": {"title": "One head"}, "second": {"title": "Another"}}
    card = ModelCard(name="made-up", task=task, target=target, features=FEATURES, heads=heads)
    return Analysis(Result.model_validate(result), card, tiles, maps)
