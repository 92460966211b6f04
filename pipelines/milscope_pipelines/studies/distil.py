"""Distilling: copies a model onto a compact encoder, and reports how close the copy comes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import torch

from milscope.cohorts.labels import read_whole_cohort_for, spelled_as
from milscope.cohorts.leaks import (
    Digests,
    check_no_leaks,
    describe_training_data,
    groups_unseen,
)
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry, samples_of
from milscope.cohorts.splits import HELD_OUT_SHARE, TEST, Fold, set_test_aside, shortages
from milscope.progress import Reporter
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.schemas.studies import DISTILLING_STEPS, DistilOptions
from milscope.schemas.training import TrainingOptions
from milscope.settings import Settings
from milscope_models.compact.network import CompactNetwork
from milscope_models.compact.training import Recipe, train_encoder
from milscope_models.devices import choose_device, torch_threads
from milscope_models.slide_model import SlideModel
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.features.embedding.errands import ChosenTiles
from milscope_pipelines.isolation.parent import borrowed_analyser
from milscope_pipelines.studies.bags import Bags, cohort_bags
from milscope_pipelines.studies.checks import Checker, are_feature_files
from milscope_pipelines.studies.lessons import gather_lessons
from milscope_pipelines.studies.plan import (
    Fit,
    Fitted,
    PlanOnModel,
    Sources,
    Workplace,
    fit_and_score,
    usable,
    with_inherited,
)
from milscope_pipelines.studies.report.building import HeldOutScores, training_section
from milscope_pipelines.studies.report.scrutiny import beside_original
from milscope_pipelines.studies.scoring import Scorer
from milscope_pipelines.studies.truth import read_truth

COPY_TILE_PX = 128  # at most. The usual tile of 128 µm then comes from a scan's pyramid at about this size.
TIMED_TILES = 128


@dataclass(frozen=True, kw_only=True)
class DistillingPlan(PlanOnModel):
    """Its bags are the original's. Its one fit trains an encoder, embeds with it, and fits heads."""

    options: DistilOptions
    fold: Fold
    is_test_unseen: bool  # by the original

    @classmethod
    def make(cls, options: DistilOptions, sources: Sources, settings: Settings, reporter: Reporter) -> Self:
        files, model, problems = sources.files, ModelFiles.read(settings, options.model), Problems()
        card = load_model(model).card
        cohort = read_whole_cohort_for(card, files, problems)
        reporter.note(*cohort.notes)
        entries = spelled_as(cohort.entries, card.classes, problems)
        checker = Checker(files.declared, problems, reporter)
        has_feature_files = bool(entries) and are_feature_files(entries)
        if has_feature_files and not (files.slide_folders and card.features.tile_um):
            problems.add(
                "A copy learns from pixels. Feature files can stand in for the original's encoder only with "
                "`slides`, and only if the original knows the size of its tiles."
            )
            problems.refuse_if_any(files.table)
        checker.for_model(entries, card)
        problems.refuse_if_any(files.table)
        digests = checker.digests(entries, needs_positions=has_feature_files or sources.truth is not None)
        problems.refuse_if_any(files.table)

        seen = card.training_data or TrainingData(description="")
        if not seen.slide_sha256s:
            reporter.note(
                "The original does not record its training slides, so some may be among the test slides."
            )
        test, unseen = [entry for entry in entries if entry.split == "test"], groups_unseen(digests, seen)
        if test:
            check_no_leaks({entry: digests[entry] for entry in test}, seen, problems)
        elif 0 < len(unseen) <= 2 * HELD_OUT_SHARE * len(entries):  # as in the original's own table
            test = unseen
        else:
            test = set_test_aside(unseen or entries, False, options.seed).test
        held_out = set(test)
        fold = Fold(TEST, [entry for entry in entries if entry not in held_out], test)
        for shortage in shortages([fold], card.task, card.classes):
            problems.add(shortage)
        if not test:
            problems.add("No slide is left to test the copy on. Give some rows the split test.")
        truths = read_truth(sources.truth, test, card.classes, card.negative_class, problems, reporter)
        problems.refuse_if_any(files.table)
        return cls(
            files=files,
            per=cohort.per,
            digests=digests,
            truths=truths,
            model=model,
            options=options,
            fold=fold,
            is_test_unseen=bool(unseen),
        )

    def fits(self, bags: Bags, reporter: Reporter) -> list[Fit]:
        self.check_enough([fold := usable(self.fold, bags)])
        return [Fit("The copy", fold)]

    def fit(self, fit: Fit, at: Workplace) -> Fitted:
        settings, originals, reporter = at.settings, at.bags, at.reporter
        original, fold = load_model(self.model), fit.fold
        on_slide, digests = self._slides_of(fold, originals, reporter)
        with torch_threads(settings.threads or torch.get_num_threads()):
            spec = _train_encoder(settings, original, originals, fold.learning, self.options, reporter)
        samples = samples_of(fold.test, self.per)
        answered = Scorer(original, TEST, originals).score(samples, {}, None, reporter.report)
        timed = max(fold.test, key=lambda entry: len(originals[entry].tiles))
        original_speed = _tiles_per_second(settings, self.card.features, originals, timed, reporter)

        fold = Fold(TEST, *([on_slide[entry] for entry in part] for part in (fold.learning, fold.test)))
        truths = {on_slide[entry]: truth for entry, truth in self.truths.items() if entry in on_slide}
        with cohort_bags(settings, spec, self.files, digests, reporter) as bags:
            self.check_enough([fold := usable(fold, bags)])
            offered = {entry: self.digests[entry] for entry in self.fold.learning}
            own = describe_training_data(fold.learning, offered | {it: digests[it] for it in fold.learning})
            seen = with_inherited(own, self.card.training_data, "the original")
            card = _card(self.card, self.options.name, spec)
            card = card.model_copy(update={"per": self.per, "training_data": seen})
            copy = fit_and_score(
                card, self._training(), replace(fit, fold=fold), replace(at, bags=bags), truths, {}
            )
            speeds = _tiles_per_second(settings, spec, bags, on_slide[timed], reporter), original_speed
        beside = beside_original(copy.scored, answered, self.card, speeds, self.is_test_unseen)
        return replace(copy, original=beside, left_out=bags.left_out)

    def scores(self, fits: Sequence[Fit], fitted: Sequence[Fitted]) -> HeldOutScores:
        [copy] = fitted
        assert copy.model
        left_out, card = {entry.name for entry in copy.left_out}, copy.model.card
        fold = fits[0].fold.among({entry for entry in self.digests if entry.name not in left_out})
        how = "whose split is test" if self.fold.test[0].split == "test" else "that were held out by patient"
        who = (
            "Neither the copy nor the original" if self.is_test_unseen else "The original, but not the copy,"
        )
        return HeldOutScores(
            card=card,
            basis=f"Scored on the rows of {self.files.table.name} {how}. {who} learned from them.",
            per=self.per,
            tested=copy.scored,
            site_guess_folds=[fold],
            training=training_section(self._training(), fold, copy.curves, [], card),
            original=copy.original,
        )

    def _training(self) -> TrainingOptions:
        """The copy has the original's heads, and a threshold of its own for the same sensitivity."""
        acmil = self.card.heads.get("acmil")
        shape = {key: value for key, value in acmil or () if key in ("attention", "branches")}
        point = self.card.operating_point
        return TrainingOptions(
            seed=self.options.seed,
            sensitivity=point.sensitivity if point else None,
            heads=tuple(self.card.heads),
            **shape,
        )

    def _slides_of(self, fold: Fold, bags: Bags, reporter: Reporter) -> tuple[dict[Entry, Entry], Digests]:
        """Return each row with its slide in place of any feature file, and those slides' digests."""
        problems, on_slide = Problems(), {}
        for entry in (*fold.learning, *fold.test):
            if file := bags.slide_file(entry):
                on_slide[entry] = replace(entry, source=file)
            else:
                problems.add(
                    "No slide under `slides` fits this feature file, and a copy needs its pixels.", entry
                )
        problems.refuse_if_any(self.files.table)
        digests = {it: self.digests[it] for it in on_slide.values() if it in self.digests}
        attached = [it for it in on_slide.values() if it not in digests]
        digests |= Checker(self.files.declared, problems, reporter).digests(attached, needs_positions=False)
        problems.refuse_if_any(self.files.table)
        if self.card.training_data and self.is_test_unseen:
            check_no_leaks(
                {on_slide[it]: digests[on_slide[it]] for it in fold.test}, self.card.training_data, problems
            )
        problems.refuse_if_any(self.files.table)
        return on_slide, digests


def _train_encoder(
    settings: Settings,
    original: SlideModel,
    bags: Bags,
    entries: Sequence[Entry],
    options: DistilOptions,
    reporter: Reporter,
) -> FeatureSpec:
    theirs = original.card.features
    side_px = min(theirs.tile_px or COPY_TILE_PX, COPY_TILE_PX)
    untrained = FeatureSpec(encoder=CompactNetwork(side_px).spec(), tile_um=theirs.tile_um, tile_px=side_px)
    with borrowed_analyser(settings) as decoder:
        lessons = gather_lessons(original, bags, entries, untrained, decoder, options.seed, reporter)
    recipe = Recipe(steps=options.steps or DISTILLING_STEPS, seed=options.seed)
    network = train_encoder(lessons, recipe, choose_device(settings.device), reporter.report).network
    assert isinstance(network, CompactNetwork)
    return untrained.model_copy(update={"encoder": network.spec()})


def _tiles_per_second(
    settings: Settings, spec: FeatureSpec, bags: Bags, entry: Entry, reporter: Reporter
) -> float | None:
    """None for an encoder that feature files stand in for: it may be absent here, or far too slow."""
    if not isinstance(entry.source, Path) or entry not in bags:
        return None
    tiles = bags[entry].tiles
    chosen = ChosenTiles(entry.source, entry.mpp, spec, tiles, np.arange(min(len(tiles), TIMED_TILES)))
    with borrowed_analyser(settings) as analyser:
        return analyser.run(chosen.tiles_per_second, reporter.for_slide(entry.name))


def _card(original: ModelCard, name: str, spec: FeatureSpec) -> ModelCard:
    source = (
        f"{original.name} (weights {original.weights_sha256[:12]}, encoder {original.features.encoder.name})"
    )
    return ModelCard(
        **original.model_dump(include={"task", "target", "event", "classes", "negative_class"}),
        name=name,
        description=f"A compact copy of {source}. {original.description}".strip(),
        limitations=[f"Of the original: {limitation}" for limitation in original.limitations],
        features=spec,
    )
