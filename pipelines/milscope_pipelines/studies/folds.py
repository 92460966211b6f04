"""One fold's work: fit a model to some slides, and score it on the others."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from milscope.cohorts.leaks import describe_training_data
from milscope.cohorts.samples import Entry, samples_of
from milscope.cohorts.splits import Fold
from milscope.progress import ReportProgress
from milscope.schemas.model_card import ModelCard
from milscope.schemas.training import TrainingOptions
from milscope_models.slide_model import SlideModel
from milscope_models.training.fit import FittedModel, fit_model
from milscope_pipelines.studies.annotations import SlideAnnotations
from milscope_pipelines.studies.bags import Bags, labelled_bags
from milscope_pipelines.studies.report.folder import HeldOutResults
from milscope_pipelines.studies.scoring import Scored, Scorer
from milscope_pipelines.studies.truth import Truth


@dataclass(frozen=True)
class FoldWork:
    """The inputs that all folds share. Folds are independent, so they may run in any order or process."""

    card: ModelCard
    options: TrainingOptions
    bags: Bags
    truths: Mapping[Entry, Truth]
    annotations: Mapping[Entry, SlideAnnotations] = field(default_factory=dict)

    def run(
        self, fold: Fold, results: HeldOutResults | None, report: ReportProgress
    ) -> tuple[FittedModel, Sequence[Scored]]:
        """Fit a model and score the fold's test slides. Save each slide's result in `results`, if given."""
        seen = describe_training_data(
            fold.learning, {it: self.bags[it].content_sha256 for it in fold.learning}
        )
        labelled = labelled_bags(fold.learning, self.card.per, self.bags, self.annotations)
        if counts := [bag.labelled_count for bag in labelled if bag.labelled_count]:
            tiles = "1 tile" if sum(counts) == 1 else f"{sum(counts):,} tiles"
            used = f"Annotations gave the class of {tiles}, on {len(counts):,} of the {self.card.per}s."
            seen = seen.model_copy(update={"description": f"{seen.description} {used}"})
        card = self.card.model_copy(update={"training_data": seen})
        fitted, baseline = fit_model(card, labelled, self.options, report), None
        if fold.test and "linear" not in fitted.model.card.heads:
            linear = TrainingOptions(seed=self.options.seed, device=self.options.device, heads=("linear",))
            baseline = fit_model(card, labelled, linear, report).model
        scorer = Scorer(_as_stored(fitted.model), fold.name, self.bags, baseline)
        return fitted, scorer.score(samples_of(fold.test, card.per), self.truths, results, report)


def _as_stored(model: SlideModel) -> SlideModel:
    """Save and reload the model, which gives it the digest of its weights that each result records."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder))
        return SlideModel.load(Path(folder))
