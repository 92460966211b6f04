"""Gathers what a copy's encoder learns from: tiles' pixels, and what the original makes of each."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from milscope.cohorts.samples import Entry
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.results.tile_map import find_map
from milscope.schemas.features import FeatureSpec
from milscope.stored_features.shards import Rows
from milscope_models.compact.lessons import Lessons, TileTargets
from milscope_models.slide_model import SlideModel
from milscope_pipelines.batch import each_slide
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.embedding.errands import ChosenTiles
from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_pipelines.studies.bags import Bags

MOST_TILES = 24_000  # 1.2 GB at 128 px, however large the cohort is
TELLING_SHARE = 0.25  # of a slide's tiles are those that the original scores highest, and the rest are drawn
LESION_SHARE = 1 / 3  # of the draws in training go to tiles by their chance of being a lesion


def gather_lessons(
    original: SlideModel,
    bags: Bags,
    entries: Sequence[Entry],
    spec: FeatureSpec,
    decoder: IsolatedAnalyser,
    seed: int,
    reporter: Reporter,
) -> Lessons:
    """Read an equal share of tiles from each slide, at the size that `spec` gives.

    The lessons are the original's features and any tile probabilities. Its other tile scores are fitted
    closely to these slides' labels, and would leak them into the calibration of the copy's heads.
    """
    card, random = original.card, np.random.default_rng(seed)
    entries = sorted(entries, key=lambda entry: bags[entry].content_sha256)[:MOST_TILES]
    share = MOST_TILES // len(entries)
    room = sum(min(share, len(bags[entry].tiles)) for entry in entries)
    pixels = torch.empty(room, spec.tile_px, spec.tile_px, 3, dtype=torch.uint8)
    features = torch.empty(room, card.feature_width or 0, dtype=torch.float16)
    probabilities: list[Tensor] = []
    filled = 0

    def add(entry: Entry, report: ReportProgress) -> None:
        nonlocal filled
        bag, file = bags[entry], bags.slide_file(entry)
        assert file
        own = np.asarray(bag.features)
        maps = original.predict(own, bag.checked).maps
        by_class = {each.class_name: each.values for each in maps if each.scale == "probability"}
        attention = find_map(maps, "attention")
        scores = -by_class[card.negative_class] if by_class else attention.values if attention else None
        rows = _choose(bag, random.random(len(own)) if scores is None else scores, share, random)
        if not len(rows):
            return
        rows, read = decoder.run(ChosenTiles(file, entry.mpp, spec, bag.tiles, rows).read, report)
        placed = slice(filled, filled := filled + len(rows))
        pixels[placed] = torch.from_numpy(read)
        features[placed] = original.network.standardise(torch.from_numpy(own[rows]).float())
        if by_class:
            probabilities.append(torch.from_numpy(np.stack([by_class[it][rows] for it in card.classes], 1)))

    for entry, failure in each_slide(entries, "reading tiles", add, reporter):
        if failure:
            raise MilscopeError(failure.code, f"{entry}: {failure.message}")
    pixels, features = pixels[:filled], features[:filled]
    # An imported model standardises nothing, and another laboratory's slides may lie off centre.
    features -= features.mean(0)
    features /= features.std(0).clamp(min=0.1 * features.std().item())
    if not features.isfinite().all():
        raise MilscopeError(ErrorCode.INVALID_INPUT, "These slides' tiles are all alike. Give other slides.")
    if not probabilities:
        return Lessons(pixels, teacher=TileTargets(features=features))
    taught, negative = torch.cat(probabilities).float(), original.network.task.negative or 0
    lesion = (1 - taught[:, negative]).clamp(min=1e-3)
    weights = (1 - LESION_SHARE) + LESION_SHARE * lesion / lesion.mean()
    return Lessons(
        pixels, len(card.classes), negative, teacher=TileTargets(taught, features), tile_weights=weights
    )


def _choose(bag: Bag, scores: NDArray[Any], count: int, random: np.random.Generator) -> Rows:
    """Choose sound tiles. Chance alone would miss a small lesion on a large slide."""
    sound = np.flatnonzero(bag.checked.is_sound)
    ranked, best = sound[np.argsort(-scores[sound])], int(TELLING_SHARE * count)
    return np.sort(np.r_[ranked[:best], random.permutation(ranked[best:])[: count - best]])
