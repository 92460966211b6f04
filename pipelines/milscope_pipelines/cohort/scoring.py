"""Runs a model on labelled slides, and keeps only what a report needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import entropy

from milscope.cohorts.labels import Entry
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
from milscope.results.tile_map import find_map, first_on_scale
from milscope_models.slide_model import Prediction, SlideModel
from milscope_pipelines.cohort.bags import CohortBags
from milscope_pipelines.cohort.truth import Truth, lesions_on
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.report.localisation import Findings, TileValues, match_lesions
from milscope_pipelines.report.schema import SlideScore, TileScoreKind

SHOWN_TILES = 4


@dataclass(frozen=True, eq=False)
class Scored:
    entry: Entry
    score: SlideScore
    strongest_tiles: Tiles
    findings: dict[TileScoreKind, Findings]  # empty where the slide's lesions are not known


def score_slides(
    model: SlideModel, entries: Sequence[Entry], bags: CohortBags, truths: Mapping[Entry, Truth]
) -> list[Scored]:
    scored = [_score(model, entry, bag, truths) for entry, bag in bags.each(entries, "scoring")]
    if not scored:
        raise MilscopeError(ErrorCode.INVALID_INPUT, "No test slide could be embedded. Mend or replace them.")
    return scored


def _score(model: SlideModel, entry: Entry, bag: Bag, truths: Mapping[Entry, Truth]) -> Scored:
    predicted = model.predict(np.asarray(bag.features))
    tile_scores = _tile_scores(model, predicted)

    attention = attended.values if (attended := find_map(predicted.maps, "attention")) else None
    score = SlideScore(
        slide=entry.name,
        patient=entry.patient,
        label=entry.label,
        prediction=predicted.call,
        no_call=predicted.no_call,
        probabilities=predicted.outcome.probabilities,
        heads={head: outcome.figures for head, outcome in predicted.heads.items()},
        tile_count=len(bag.tiles),
        attention_entropy=None if attention is None else entropy(attention, base=max(2, len(attention))),
        top_10_attention=None if attention is None else np.sort(attention)[-10:].sum(),
        warnings=[*predicted.warnings, *bag.warnings],
    )
    findings = {}
    if entry in truths and (pixel_size := bag.slide.pixel_size):
        lesions = lesions_on(bag, truths[entry])
        findings = {
            kind: match_lesions(bag.tiles, scores, lesions, pixel_size.x_um)
            for kind, scores in tile_scores.items()
        }
    strongest = np.argsort(-next(iter(tile_scores.values())))[:SHOWN_TILES]
    return Scored(entry, score, bag.tiles[strongest], findings)


def _tile_scores(model: SlideModel, predicted: Prediction) -> dict[TileScoreKind, TileValues]:
    """The best sign of a lesion first."""
    card = model.card
    scores: dict[TileScoreKind, TileValues] = {}
    of_negative = [
        each for each in predicted.maps if card.negative_class and each.class_name == card.negative_class
    ]
    for kind in ("probability", "evidence"):
        if negative := first_on_scale(of_negative, kind):
            scores[kind] = 1 - negative.values
    if attention := find_map(predicted.maps, "attention"):
        scores["attention"] = attention.values * len(attention.values)
    return scores
