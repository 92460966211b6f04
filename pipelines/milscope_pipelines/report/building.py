"""Sums up scored slides as a report."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from pathlib import Path

import numpy as np

from milscope.cohorts.labels import Entry
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope_pipelines.cohort.scoring import Scored
from milscope_pipelines.report.localisation import Localisation, localisation
from milscope_pipelines.report.metrics import NO_CALL, Scorer
from milscope_pipelines.report.schema import (
    AttentionSpread,
    Calibration,
    CalibrationBin,
    ClassScores,
    LeftOut,
    Report,
    Scores,
    TileScoreKind,
    Training,
)


class Answers:
    """What a model, or one of its heads, said of some slides."""

    def __init__(self, scored: Sequence[Scored], classes: Sequence[str], head: str | None = None) -> None:
        rows = [slide.score.heads[head] if head else slide.score.probabilities for slide in scored]
        patients = [slide.entry.group for slide in scored]
        self._classes, self._patient_count = classes, len(set(patients))
        self._probabilities = np.array([[row[name] for name in classes] for row in rows])
        self._labels = np.array([classes.index(slide.score.label) for slide in scored])
        self._is_called = np.array([slide.score.no_call is None for slide in scored])
        self._calls = np.where(self._is_called, self._probabilities.argmax(axis=1), NO_CALL)
        self._scorer = Scorer(self._labels, patients)

    def scores(self) -> Scores:
        is_right = self._calls == self._labels
        squared_errors = (self._probabilities - np.eye(len(self._classes))[self._labels]) ** 2
        return Scores(
            slides=len(self._labels),
            patients=self._patient_count,
            no_calls=np.sum(~self._is_called),
            auc=self._scorer.auc(self._probabilities),
            macro_f1=self._scorer.macro_f1(self._calls),
            accuracy=self._scorer.share(is_right, among=np.ones_like(is_right)),
            accuracy_of_calls=self._scorer.share(is_right, among=self._is_called),
            brier=squared_errors.sum(axis=1).mean() / 2,
        )

    def class_scores(self, label: int) -> ClassScores:
        is_true, is_called = self._labels == label, self._calls == label
        return ClassScores(
            slides=is_true.sum(),
            called={name: np.sum(self._calls[is_true] == index) for index, name in enumerate(self._classes)},
            no_calls=np.sum(is_true & ~self._is_called),
            auc=self._scorer.class_auc(self._probabilities, label),
            sensitivity=self._scorer.share(is_called, among=is_true),
            precision=self._scorer.share(is_true, among=is_called),
        )

    def calibration(self, of_class: str | None) -> Calibration:
        asked = self._probabilities.argmax(axis=1) if of_class is None else self._classes.index(of_class)
        predicted, came_true = self._probabilities[np.arange(len(self._labels)), asked], self._labels == asked
        bin_count = 10 if len(predicted) >= 200 else 5
        bin_of = np.minimum((predicted * bin_count).astype(int), bin_count - 1)
        bins = [
            CalibrationBin(
                slides=held.sum(), predicted=predicted[held].mean(), observed=came_true[held].mean()
            )
            for held in (bin_of == index for index in np.unique(bin_of))
        ]
        error = sum(one.slides * abs(one.predicted - one.observed) for one in bins) / len(predicted)
        return Calibration(of_class=of_class, bins=bins, expected_error=error)


def build_report(
    card: ModelCard,
    table: Path,
    basis: str,
    scored: Sequence[Scored],
    left_out: Mapping[Entry, Notice],
    notes: Sequence[str],
    training: Training | None = None,
) -> Report:
    answers, slides = Answers(scored, card.classes), [slide.score for slide in scored]
    positive = [name for name in card.classes if name != card.negative_class][-1]
    spreads = [(one.attention_entropy, one.top_10_attention) for one in slides if one.top_10_attention]
    means = np.array(spreads).mean(axis=0) if spreads else None
    return Report(
        version=version("milscope"),
        created_at=datetime.now(UTC),
        table=table.name,
        basis=basis,
        notes=list(notes),
        scores=answers.scores(),
        heads={head: Answers(scored, card.classes, head).scores() for head in slides[0].heads},
        classes={name: answers.class_scores(label) for label, name in enumerate(card.classes)},
        calibration=answers.calibration(positive if len(card.classes) == 2 else None),
        attention=None if means is None else AttentionSpread(entropy=means[0], top_10_mass=means[1]),
        localisation=_localisations(scored),
        training=training,
        left_out=[LeftOut(slide=entry.name, label=entry.label, error=why) for entry, why in left_out.items()],
        slides=slides,
        model=card,
    )


def _localisations(scored: Sequence[Scored]) -> dict[TileScoreKind, Localisation]:
    known = [slide.findings for slide in scored if slide.findings]
    kinds = known[0] if known else {}
    return {kind: found for kind in kinds if (found := localisation([slide[kind] for slide in known]))}
