"""Runs a model on held-out samples: it stores each slide's result, and keeps what a report needs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import entr

from milscope.cohorts.samples import Entry, Sample
from milscope.cohorts.splits import TEST
from milscope.geometry import Tiles
from milscope.progress import ReportProgress
from milscope.reports.answers import BASELINE, MODEL, Answer
from milscope.reports.schema import SlideScore, TileScoreKind
from milscope.results.file_names import result_names
from milscope.results.tile_map import TileMap, find_map
from milscope.schemas.base import Notice
from milscope.schemas.result import HeldOut
from milscope.schemas.task import Survival
from milscope.storage.atomic import naming_a_full_disk
from milscope_models.slide_model import Prediction, SlideModel
from milscope_pipelines.analyse.analyser import classify
from milscope_pipelines.studies.bags import Bags, sample_features
from milscope_pipelines.studies.report.localisation import Findings, TileValues
from milscope_pipelines.studies.truth import Truth, findings_on

RESULTS = "held-out"  # the folder of the slides' results, beside the report
SHOWN_TILES = 4


@dataclass(frozen=True, eq=False)
class ScoredSlide:
    score: SlideScore
    file: Path | None  # None for a feature file with no slide attached
    strongest_tiles: Tiles
    findings: dict[TileScoreKind, Findings]  # empty where the slide's lesions are not known


@dataclass(frozen=True, eq=False)
class Scored:
    answer: Answer
    slide_features: NDArray[np.float32]
    slides: list[ScoredSlide]  # empty where only the answer was asked for


@dataclass(frozen=True)
class Scorer:
    model: SlideModel
    fold: str
    bags: Bags
    baseline: SlideModel | None = None  # by default the model's own linear head, if it has one

    def score(
        self,
        samples: Sequence[Sample],
        truths: Mapping[Entry, Truth],
        results: Path | None,
        report: ReportProgress,
    ) -> list[Scored]:
        """Score each sample. With `results`, also analyse each of its slides and save that result."""
        scored = []
        for done, sample in enumerate(samples, start=1):
            rows, checked = sample_features(sample, self.bags)
            features = np.asarray(rows)
            predicted = self.model.predict(features, checked)
            baseline = predicted.heads.get("linear")
            if self.baseline:
                baseline = self.baseline.predict(features, checked).outcome
            outcomes = {MODEL: predicted.outcome, **predicted.heads} | (
                {BASELINE: baseline} if baseline else {}
            )
            answer = Answer(
                sample, self.fold, outcomes, is_called=predicted.no_call is None, call=predicted.call
            )
            slides = [
                self._slide(entry, sample, predicted, truths.get(entry), results)
                for entry in sample.slides
                if results
            ]
            scored.append(Scored(answer, predicted.slide_features, slides))
            report("scoring", done, len(samples))
        return scored

    @cached_property
    def _folder_names(self) -> dict[Entry, str]:
        files = [it.source if isinstance(it.source, Path) else it.source.as_path() for it in self.bags]
        return dict(zip(self.bags, result_names(files), strict=True))

    def _slide(
        self,
        entry: Entry,
        sample: Sample,
        predicted: Prediction,
        truth: Truth | None,
        results: Path,
    ) -> ScoredSlide:
        bag, is_alone = self.bags[entry], len(sample.slides) == 1
        analysis = classify(self.model, bag, predicted=predicted if is_alone else None)
        held_out = HeldOut(fold=None if self.fold == TEST else self.fold, label=entry.target_text)
        warnings = [*analysis.result.warnings, *([] if is_alone else [_scored_together(sample, predicted)])]
        result = analysis.result.model_copy(update={"held_out": held_out, "warnings": warnings})
        with naming_a_full_disk():
            (folder := results / self._folder_names[entry]).mkdir(parents=True, exist_ok=True)
            replace(analysis, result=result).save(folder)

        attention = find_map(predicted.maps, "attention")
        score = SlideScore(
            **dict(predicted.outcome),
            slide=entry.name,
            patient=entry.patient_name,
            fold=self.fold,
            label=entry.label,
            event=entry.value.event if isinstance(entry.value, Survival) else None,
            prediction=predicted.call,
            no_call=predicted.no_call,
            heads={head: outcome.figures for head, outcome in predicted.heads.items()},
            tile_count=len(bag.tiles),
            attention_entropy=attention
            and entr(attention.values).sum() / np.log(max(2, len(attention.values))),
            top_10_attention=attention and np.sort(attention.values)[-10:].sum(),
            warnings=[*predicted.warnings, *bag.warnings],
            result=f"{RESULTS}/{folder.name}",
        )
        scores_by_kind, findings = _tile_scores(analysis.maps, self.model.card.negative_class), {}
        tile_scores = {kind: scores * analysis.is_assessed for kind, scores in scores_by_kind.items()}
        if truth is not None:
            findings = {kind: it for kind, own in tile_scores.items() if (it := findings_on(bag, truth, own))}
        strongest = np.argsort(-next(iter(tile_scores.values()), np.empty(0)))[:SHOWN_TILES]
        return ScoredSlide(score, self.bags.slide_file(entry), bag.tiles[strongest], findings)


def _scored_together(sample: Sample, predicted: Prediction) -> Notice:
    return Notice(
        code="scored_with_patient",
        message=f"This is the result of one slide alone. The report scored the patient's "
        f"{len(sample.slides)} slides as one bag, which gave: {predicted.call or 'no call'}.",
    )


def _tile_scores(maps: Sequence[TileMap], negative_class: str | None) -> dict[TileScoreKind, TileValues]:
    """Return each kind of tile score that can show a lesion, the most reliable first."""
    scores: dict[TileScoreKind, TileValues] = {}
    for kind in ("probability", "evidence") if negative_class else ():
        if lesion := [one.values for one in maps if one.scale == kind and one.class_name != negative_class]:
            scores[kind] = np.sum(lesion, axis=0)
    if attention := find_map(maps, "attention"):
        scores["attention"] = attention.values * len(attention.values)
    return scores
