"""Evaluating: scores a stored model on slides that it has not learned from."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from milscope.cohorts.labels import read_cohort_for
from milscope.cohorts.leaks import Digests, check_no_leaks, without_the_training_set
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import samples_of
from milscope.cohorts.splits import SITE_FOLDS, TEST, Fold, cross_validation
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter
from milscope.schemas.model_card import ModelCard, TrainingData
from milscope.schemas.studies import EvaluateOptions
from milscope.settings import Settings
from milscope.storage.model_store import default_model
from milscope_models.devices import one_thread
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.studies.bags import Bags
from milscope_pipelines.studies.checks import Checker
from milscope_pipelines.studies.plan import Fit, Fitted, PlanOnModel, Sources, Workplace
from milscope_pipelines.studies.report.building import HeldOutScores
from milscope_pipelines.studies.scoring import Scorer
from milscope_pipelines.studies.truth import read_truth


@dataclass(frozen=True, kw_only=True)
class EvaluationPlan(PlanOnModel):
    basis: str

    @classmethod
    def make(cls, options: EvaluateOptions, sources: Sources, settings: Settings, reporter: Reporter) -> Self:
        files, truth, problems = sources.files, sources.truth, Problems()
        model = ModelFiles.read(settings, options.model or default_model(settings))
        card = load_model(model).card
        cohort = read_cohort_for(card, files, problems, is_for_testing=True)
        reporter.note(*cohort.notes)
        entries, checker = cohort.entries, Checker(files.declared, problems, reporter)
        checker.for_model(entries, card)
        truths = read_truth(truth, entries, card.classes, card.negative_class, problems, reporter)
        problems.refuse_if_any(files.table)

        digests = checker.digests(entries, needs_positions=truth is not None)
        digests, basis = _test_slides(digests, card, files.table.name, problems, reporter)
        problems.refuse_if_any(files.table)
        if "linear" not in card.heads:
            reporter.note(
                "The model has no linear head, and its training features are not here: so no baseline."
            )
        return cls(files=files, per=cohort.per, digests=digests, truths=truths, model=model, basis=basis)

    def fits(self, bags: Bags, reporter: Reporter) -> list[Fit]:
        return [Fit("The model", Fold(TEST, [], bags.any_of(list(self.digests))))]

    def fit(self, fit: Fit, at: Workplace) -> Fitted:
        scorer, samples = Scorer(load_model(self.model), TEST, at.bags), samples_of(fit.fold.test, self.per)
        with one_thread():
            return Fitted(scorer.score(samples, self.truths, at.results, at.reporter.report))

    def scores(self, fits: Sequence[Fit], fitted: Sequence[Fitted]) -> HeldOutScores:
        folds = [it for it in cross_validation(fits[0].fold.test, SITE_FOLDS, 0) if it.test and it.learning]
        return HeldOutScores(self.card, self.basis, self.per, fitted[0].scored, site_guess_folds=folds)


def _test_slides(
    digests: Digests, card: ModelCard, table: str, problems: Problems, reporter: Reporter
) -> tuple[Digests, str]:
    """Return the slides to score, and a sentence that says which they are."""
    seen = card.training_data or TrainingData(description="")
    if not seen.slide_sha256s:
        reporter.note(
            "The model does not record its training slides, so none could be recognised among these."
        )
    if any(entry.split == "test" for entry in digests):
        basis = f"Scored on the rows of {table} whose split is test."
    elif len(held_out := without_the_training_set(digests, seen)) < len(digests):
        if not held_out:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{card.name} learned from every slide of {table}, so none is a test. Its training report "
                "has the cross-validated scores. To test it further, give a table of other patients.",
            )
        basis = f"{table} trained this model: scored on the rows that it did not learn from."
        digests = held_out
    else:
        basis = f"Scored on the slides of {table}."
    check_no_leaks(digests, seen, problems)
    return digests, basis
