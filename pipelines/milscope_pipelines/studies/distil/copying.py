"""`milscope.distil`: copies a model onto a compact encoder, and reports how close the copy comes."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Unpack

import numpy as np

from milscope.cohorts.leaks import Digests, check_no_leaks, describe_training_data
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry, samples_of
from milscope.cohorts.splits import TEST, Fold, shortages
from milscope.progress import Reporter, reporting
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope.settings import Settings
from milscope_models.compact.network import CompactNetwork
from milscope_models.compact.training import Recipe, train_encoder
from milscope_models.devices import choose_device
from milscope_models.slide_model import SlideModel
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.arguments import PathLike, checked
from milscope_pipelines.features.embedding.errands import ChosenTiles
from milscope_pipelines.isolation.warm_child import borrowed_analyser
from milscope_pipelines.studies.bags import Bags, cohort_bags
from milscope_pipelines.studies.checks import Checker
from milscope_pipelines.studies.distil.lessons import gather_lessons
from milscope_pipelines.studies.distil.plan import (
    DEFAULT_STEPS,
    DistilOptions,
    DistilRequest,
    Plan,
    plan_distilling,
)
from milscope_pipelines.studies.folds import FoldWork
from milscope_pipelines.studies.keywords import CohortKeywords, cohort_files, optional_path
from milscope_pipelines.studies.new_model import check_room, store_and_report, with_inherited
from milscope_pipelines.studies.report.building import Study, training_section
from milscope_pipelines.studies.report.folder import held_out_results
from milscope_pipelines.studies.report.original import beside_original
from milscope_pipelines.studies.report.writing import WrittenReport
from milscope_pipelines.studies.scoring import Scorer

COPY_TILE_PX = 128  # at most. The usual tile of 128 µm then comes from a scan's pyramid at about this size.
TIMED_TILES = 128


def distil(
    model: str,
    table: PathLike,
    *,
    name: str,
    steps: int = DEFAULT_STEPS,
    seed: int = 0,
    truth: PathLike | None = None,
    out: PathLike | None = None,
    replace: bool = False,
    progress: bool | Reporter = True,
    **keywords: Unpack[CohortKeywords],
) -> WrittenReport:
    """Make a fast copy of `model` from the slides of a table, store it under `name`, and report in `out`.

    The keywords are the options of `milscope models distil`, which docs/distilling.md describes.
    """
    files, options = cohort_files(table, keywords), checked(DistilOptions, seed=seed, steps=steps)
    request = DistilRequest(files, model, name, options, optional_path(out), optional_path(truth), replace)
    with reporting(progress) as reporter:
        return distil_model(Settings(), request, reporter)


def distil_model(settings: Settings, request: DistilRequest, reporter: Reporter) -> WrittenReport:
    files, out = request.files, request.out or Path("reports") / f"{request.name}-distilling"
    check_room(settings, request.name, request.replace, out)
    original = load_model(ModelFiles.read(settings, request.model))
    plan = plan_distilling(request, original.card, reporter)
    with cohort_bags(settings, original.card.features, files, plan.digests, reporter) as originals:
        fold = _usable(plan.fold, originals, original.card, files.table)
        on_slide, digests = _slides_of(fold, originals, original.card, plan, request, reporter)
        spec = _train_encoder(settings, original, originals, fold.learning, request.options, reporter)
        samples = samples_of(fold.test, plan.per)
        answered = Scorer(original, TEST, originals).score(samples, {}, None, reporter.report)
        timed = max(fold.test, key=lambda entry: len(originals[entry].tiles))
        original_speed = _tiles_per_second(settings, original.card.features, originals, timed, reporter)

    fold = Fold(TEST, *([on_slide[entry] for entry in part] for part in (fold.learning, fold.test)))
    truths = {on_slide[entry]: truth for entry, truth in plan.truths.items() if entry in on_slide}
    options = _options_like(original.card, request.options.seed, settings.device)
    with (
        cohort_bags(settings, spec, files, digests, reporter) as bags,
        held_out_results(out, list(bags)) as results,
    ):
        fold = _usable(fold, bags, original.card, files.table)
        card = _card(original.card, request.name, spec).model_copy(update={"per": plan.per})
        fitted, tested = FoldWork(card, options, bags, truths).run(fold, results, reporter.report)
        offered = {entry: plan.digests[entry] for entry in plan.fold.learning}
        offered |= {entry: digests[entry] for entry in fold.learning}
        own = describe_training_data(fold.learning, offered)
        seen = with_inherited(own, original.card.training_data, "the original")
        model = SlideModel(fitted.model.card.model_copy(update={"training_data": seen}), fitted.model.network)
        speeds = _tiles_per_second(settings, spec, bags, on_slide[timed], reporter), original_speed
        study = Study(
            card=model.card,
            files=files,
            basis=_basis(plan, files.table),
            per=plan.per,
            tested=tested,
            site_guess_folds=[fold],
            training=training_section(options, fold, fitted.curves, [], card),
            original=beside_original(tested, answered, original.card, speeds, plan.is_test_unseen),
        )
        left_out = originals.left_out | bags.left_out
        return store_and_report(settings, model, request.replace, study, left_out, results, out, reporter)


def _usable(fold: Fold, bags: Bags, card: ModelCard, table: Path) -> Fold:
    fold, problems = Fold(fold.name, bags.enough_of(fold.learning), bags.any_of(fold.test)), Problems()
    for shortage in shortages([fold], card.task, card.classes):
        problems.add(shortage)
    problems.refuse_if_any(table)
    return fold


def _slides_of(
    fold: Fold, bags: Bags, original: ModelCard, plan: Plan, request: DistilRequest, reporter: Reporter
) -> tuple[dict[Entry, Entry], Digests]:
    """Return each row with its slide in place of any feature file, and those slides' digests."""
    problems, on_slide = Problems(), {}
    for entry in (*fold.learning, *fold.test):
        if file := bags.slide_file(entry):
            on_slide[entry] = replace(entry, source=file)
        else:
            problems.add(
                "No slide under `slides` fits this feature file, and a copy needs its pixels.", entry
            )
    problems.refuse_if_any(request.files.table)
    digests = {it: plan.digests[it] for it in on_slide.values() if it in plan.digests}
    attached = [it for it in on_slide.values() if it not in digests]
    digests |= Checker(request.files.declared, problems, reporter).digests(attached, needs_positions=False)
    problems.refuse_if_any(request.files.table)
    if original.training_data and plan.is_test_unseen:
        check_no_leaks(
            {on_slide[it]: digests[on_slide[it]] for it in fold.test}, original.training_data, problems
        )
    problems.refuse_if_any(request.files.table)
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
    recipe = Recipe(steps=options.steps, seed=options.seed)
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


def _options_like(original: ModelCard, seed: int, device: str) -> TrainingOptions:
    acmil = original.heads.get("acmil")
    shape = {key: value for key, value in acmil or () if key in ("attention", "branches")}
    return TrainingOptions(seed=seed, device=device, heads=tuple(original.heads), **shape)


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


def _basis(plan: Plan, table: Path) -> str:
    how = "whose split is test" if plan.fold.test[0].split == "test" else "that were held out by patient"
    who = "Neither the copy nor the original" if plan.is_test_unseen else "The original, but not the copy,"
    return f"Scored on the rows of {table.name} {how}. {who} learned from them."
