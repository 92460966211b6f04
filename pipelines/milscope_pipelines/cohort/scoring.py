"""Runs a model on labelled slides, and keeps only what a report needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.stats import entropy

from milscope.cohorts.labels import Entry
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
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
    classes, predicted = model.card.classes, model.predict(np.asarray(bag.features))
    tile_scores = _tile_scores(model, predicted)

    def by_class(probabilities: NDArray[np.float64]) -> dict[str, float]:
        return dict(zip(classes, probabilities.tolist(), strict=True))

    attention = predicted.attention.mean(axis=0) if len(predicted.attention) else None
    score = SlideScore(
        slide=entry.name,
        patient=entry.patient,
        label=entry.label,
        prediction=None if predicted.no_call else classes[int(predicted.probabilities.argmax())],
        no_call=predicted.no_call,
        probabilities=by_class(predicted.probabilities),
        heads={head: by_class(values) for head, values in predicted.head_probabilities.items()},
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
    if predicted.tile_scores and predicted.tile_probabilities is not None and card.negative_class:
        others = np.delete(predicted.tile_probabilities, card.classes.index(card.negative_class), axis=1)
        scores[predicted.tile_scores] = others.sum(axis=1)
    if len(predicted.attention):
        scores["attention"] = predicted.attention.mean(axis=0) * predicted.attention.shape[1]
    return scores
