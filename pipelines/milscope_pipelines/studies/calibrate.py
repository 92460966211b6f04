"""Calibrating: fits a model's probabilities to labelled slides, and records their tissue as its kind."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from milscope.cohorts.labels import read_cohort_for
from milscope.cohorts.leaks import check_not_learned_from, describe_training_data
from milscope.cohorts.problems import Problems
from milscope.cohorts.splits import TEST, Fold
from milscope.progress import Reporter
from milscope.schemas.studies import CalibrateOptions
from milscope.settings import Settings
from milscope_models.devices import one_thread
from milscope_models.training.fit import fit_to_reference_slides
from milscope_pipelines.analyse.analyser import load_model
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.studies.bags import Bags, labelled_bags
from milscope_pipelines.studies.checks import Checker
from milscope_pipelines.studies.plan import Fit, Fitted, PlanOnModel, Sources, Workplace, files_of


@dataclass(frozen=True, kw_only=True)
class CalibrationPlan(PlanOnModel):
    name: str

    @classmethod
    def make(
        cls, options: CalibrateOptions, sources: Sources, settings: Settings, reporter: Reporter
    ) -> Self:
        """Rows whose split is test are left out."""
        files, model, problems = sources.files, ModelFiles.read(settings, options.model), Problems()
        card = load_model(model).card
        cohort = read_cohort_for(card, files, problems, is_for_testing=False)
        reporter.note(*cohort.notes)
        checker = Checker(files.declared, problems, reporter)
        checker.for_model(cohort.entries, card)
        problems.refuse_if_any(files.table)
        digests = checker.digests(cohort.entries, needs_positions=False)
        check_not_learned_from(digests, card.training_data, problems)
        problems.refuse_if_any(files.table)
        return cls(files=files, per=cohort.per, digests=digests, model=model, name=options.name)

    def fits(self, bags: Bags, reporter: Reporter) -> list[Fit]:
        return [Fit("Calibration", Fold(TEST, bags.enough_of(list(self.digests)), []))]

    def fit(self, fit: Fit, at: Workplace) -> Fitted:
        entries = fit.fold.learning
        labelled = labelled_bags(entries, self.per, at.bags)
        seen = describe_training_data(entries, self.digests)
        with one_thread():
            model = fit_to_reference_slides(load_model(self.model), labelled, seen)
        return Fitted([], files_of(model.with_card(name=self.name)))

    def scores(self, fits: Sequence[Fit], fitted: Sequence[Fitted]) -> None:
        return None
