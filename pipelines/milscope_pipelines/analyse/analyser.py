"""From a slide and a model's name to a finished analysis."""

import time
from dataclasses import replace
from functools import lru_cache
from importlib.metadata import version
from typing import cast, get_args

import numpy as np

from milscope.cohorts.patch_folders import PatchFolder
from milscope.progress import LOADING_STAGE, ReportProgress, ignore_progress
from milscope.results.analysis import Analysis
from milscope.results.foci import area_px2, class_area, measure_lesion
from milscope.results.tile_map import first_on_scale
from milscope.results.wording import TRAINED_ON_SLIDE
from milscope.schemas.assessment import CAUSES, Assessment, Cause, Flaw, NotAssessed
from milscope.schemas.base import Notice
from milscope.schemas.model_card import NO_BETTER_THAN_CHANCE, ModelCard
from milscope.schemas.result import Branch, Lesion, Precision, Provenance, Result, TileScores
from milscope.schemas.task import class_called
from milscope.settings import Settings
from milscope_models.devices import keep_freed_memory
from milscope_models.slide_model import Prediction, SlideModel
from milscope_pipelines.analyse.requests import AnalysisRequest, ModelFiles
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.embedding.embedder import Embedder
from milscope_pipelines.features.fast import embed_fast

_RELEASE = version("milscope")  # looking it up takes longer than classifying a small bag


@lru_cache(maxsize=1)
def load_model(files: ModelFiles) -> SlideModel:
    """Keeps the last model, so that a batch loads it once."""
    keep_freed_memory()  # for the batches and pictures of the slides that follow
    return SlideModel.from_files(files.card_json, files.weights)


class Analyser:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self.embedder = Embedder(settings)

    def load(self, model_files: ModelFiles) -> None:
        """Load a model and its encoder ahead of the first slide."""
        self.embedder.engine(load_model(model_files).card.features)

    def analyse(self, request: AnalysisRequest, report: ReportProgress = ignore_progress) -> Analysis:
        report(LOADING_STAGE, 0, 1)
        model = load_model(request.model_files(self._settings))
        spec = model.card.features
        if PatchFolder.at(request.path):
            bag = self.embedder.embed(
                request.path, spec, content_sha256=request.content_sha256, report=report
            )
            return classify(model, replace(bag, quality_checks=request.quality_checks))
        exact = self.embedder.engine(spec)
        with self.embedder.tiled(
            request.path,
            spec,
            request.mpp,
            request.outline,
            request.content_sha256,
            report,
            request.detect_tissue,
            request.quality_checks,
        ) as tiled:
            if request.precision == "fast":
                bag = embed_fast(tiled, model, exact, lambda: self.embedder.engine(spec, screening=True))
            else:
                bag = tiled.embed_exactly(tiled.store(exact), exact)
            report("classifying", 0, 1)
            return classify(model, bag, request.precision)


def classify(
    model: SlideModel, bag: Bag, precision: Precision = "exact", *, predicted: Prediction | None = None
) -> Analysis:
    """Turn a slide's features into its result. Give `predicted` if the model has been run on them already."""
    started = time.perf_counter()
    card, pixel_size, has_positions = model.card, bag.slide.pixel_size, bag.tiles.has_positions
    predicted = predicted or model.predict(np.asarray(bag.features), bag.checked)
    maps = predicted.maps
    scores, labels = first_on_scale(maps, *get_args(TileScores)), first_on_scale(maps, "label")
    tile_scores = cast(TileScores, scores.scale) if scores else None
    areas = None
    if tile_scores == "probability" and labels and has_positions and pixel_size:
        areas = {
            name: class_area(bag.tiles[labels.values == index], pixel_size)
            for index, name in enumerate(card.classes)
        }
    is_negative = predicted.call is not None and predicted.call == card.negative_class
    seconds = {**bag.seconds, "classifying": time.perf_counter() - started}
    result = Result(
        **dict(predicted.outcome),
        prediction=predicted.call,
        target=None if card.classes else card.target,
        no_call=predicted.no_call,
        heads={head: outcome.figures for head, outcome in predicted.heads.items()},
        branches=[
            Branch(
                **dict(outcome), number=number, map=f"maps/attention_{number}.png" if has_positions else None
            )
            for number, outcome in enumerate(predicted.branches, start=1)
        ],
        negative_class=card.negative_class,
        tile_count=len(bag.tiles),
        has_positions=has_positions,
        maps=[tile_map.info for tile_map in maps],
        tile_scores=tile_scores,
        lesions=_lesions(card, bag, predicted),
        cannot_rule_out=card.cannot_rule_out if is_negative else None,
        areas=areas,
        unreadable_tiles=bag.unreadable.corners_px.tolist(),
        inked_tiles=bag.inked.corners_px.tolist() or None,
        assessment=_assessment(card, bag),
        warnings=[
            *filter(
                None, [predicted.no_call, _threshold_warning(card, predicted), _training_warning(card, bag)]
            ),
            *predicted.warnings,
            *bag.warnings,
        ],
        slide=bag.slide,
        outline=bag.outline,
        seconds={
            stage: round(value, 4) for stage, value in {"total": sum(seconds.values()), **seconds}.items()
        },
        provenance=Provenance(
            slide_sha256=bag.slide_sha256,
            model=card.name,
            weights_sha256=card.weights_sha256,
            features=card.features,
            mpp=pixel_size.x_um if pixel_size else None,
            mpp_source=pixel_size.source if pixel_size else None,
            device=bag.device,
            precision=precision,
            detect_tissue=bag.detect_tissue,
            quality_checks=bag.quality_checks,
            computation=bag.computation,
            version=_RELEASE,
        ),
    )
    return Analysis(result, card, bag.tiles, maps, bag.checked.flaws)


def _lesions(card: ModelCard, bag: Bag, predicted: Prediction) -> list[Lesion] | None:
    if predicted.no_call and predicted.no_call.code in ("unfamiliar_tissue", NO_BETTER_THAN_CHANCE):
        return None  # the map means nothing here, and a list of lesions would read as findings
    if predicted.places is None or not (pixel_size := bag.slide.pixel_size):
        return None
    lesions = [
        measure_lesion(bag.tiles[it.rows], pixel_size, it.label, it.probability) for it in predicted.places
    ]
    likely = [lesion for lesion in lesions if lesion.is_likely]
    if likely and predicted.call and card.lesion_categories:
        largest = max(likely, key=lambda lesion: lesion.length_mm)
        reached = [
            (from_mm, name) for name, from_mm in card.lesion_categories.items() if largest.length_mm > from_mm
        ]
        lesions[lesions.index(largest)] = largest.model_copy(
            update={"category": max(reached, default=(0, None))[1]}
        )
    return lesions


def _assessment(card: ModelCard, bag: Bag) -> Assessment:
    checked, pixel_size = bag.checked, bag.slide.pixel_size
    left_out, missed = {Flaw.INK: bag.inked, Flaw.UNREADABLE: bag.unreadable}, checked.missed_shares()
    not_assessed = {}
    for flaw, share in missed.items():
        parts, area_mm2 = list(filter(None, [bag.tiles[checked.flaws == flaw], left_out.get(flaw)])), None
        if bag.tiles.has_positions and pixel_size:
            area_mm2 = sum(map(area_px2, parts)) * pixel_size.x_um * pixel_size.y_um / 1e6
        not_assessed[CAUSES[flaw]] = NotAssessed(tiles=sum(map(len, parts)), share=share, area_mm2=area_mm2)
    not_checked: list[Cause] = ["focus", "ink"] if bag.flaws is None or not bag.quality_checks else []
    return Assessment(
        assessed_share=1 - sum(missed.values()) if checked.is_sound.any() else 0,
        not_assessed=not_assessed,
        not_checked=not_checked if card.reference else [*not_checked, "unfamiliar"],
    )


def _threshold_warning(card: ModelCard, predicted: Prediction) -> Notice | None:
    """Explain a call that the probabilities alone would not suggest."""
    point, usual = card.operating_point, predicted.outcome.probabilities
    if not point or predicted.call in (None, class_called(usual, card.task)):
        return None
    return Notice(
        code="called_by_threshold",
        message=f"It is called {predicted.call} by the model's threshold: {point.describe()}.",
    )


def _training_warning(card: ModelCard, bag: Bag) -> Notice | None:
    """A warning if the networks learned from this slide. One that only calibrated them gets none."""
    learned_from = card.training_data.learned_sha256s if card.training_data else set()
    return TRAINED_ON_SLIDE if learned_from & {bag.content_sha256, bag.slide_sha256} else None
