"""A study's steps as the parts of a job on the service. Each runs in a worker's child process.

A step reads the folders of earlier steps and writes only into its own, `out`, so one that is killed can be
taken again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.samples import Entry
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.reports import wording
from milscope.reports.study_folder import NEW_MODEL, StudyIndex
from milscope.schemas.base import Notice
from milscope.schemas.cohorts import StudySlide, StudySummary
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope.schemas.result import Result
from milscope.schemas.studies import StudyJob
from milscope.schemas.task import Survival
from milscope.settings import Settings
from milscope.slides.digest import SlideDigest
from milscope.storage.atomic import atomic_folder
from milscope.storage.registered_slides import AnalysedFile, last_writes
from milscope.stored_features.shards import StoredRows
from milscope_pipelines.analyse.feature_file import analyse_features
from milscope_pipelines.analyse.requests import ModelFiles
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.embedding.embedder import Embedder
from milscope_pipelines.features.files.reading import RowsInFile
from milscope_pipelines.studies import study
from milscope_pipelines.studies.bags import Bags, cohort_bags
from milscope_pipelines.studies.plan import Fitted, Plan, Sources, Workplace
from milscope_pipelines.studies.report.writing import WrittenReport, write_report
from milscope_pipelines.studies.scoring import RESULTS
from milscope_pipelines.studies.state import ByEntry, StateFile


@dataclass(frozen=True)
class _Outset:
    """The little of a plan that embedding a slide needs, and what says which kind of plan it is."""

    job: StudyJob
    spec: FeatureSpec
    encoder_weights: bytes  # of a compact encoder, which a spec's JSON lacks
    notes: list[str]


@dataclass(frozen=True, eq=False)
class _StoredBag(Bag):
    features: StoredRows | RowsInFile


@dataclass(frozen=True)
class _Gathered:
    bags: ByEntry[_StoredBag]
    left_out: ByEntry[Notice]
    notes: list[str]


_OUTSET, _BAG = StateFile("outset", _Outset), StateFile("bag", _StoredBag)
_GATHERED, _FITTED = StateFile("bags", _Gathered), StateFile("fit", Fitted)
_AS_HASHED = StateFile("sources", dict[str, AnalysedFile])


class Steps:
    """`earlier` are the folders of the study's own steps so far: that of `plan`, and then of `gather`."""

    def __init__(
        self, settings: Settings, embedder: Embedder, report: ReportProgress, earlier: Sequence[Path]
    ) -> None:
        self._settings, self._root = settings, settings.data_dir
        self._embedder, self._earlier = embedder, earlier
        # Strip the slide's name from the stage, since the job's row in the catalog must not hold it.
        self._reporter = Reporter(
            report, report_slide=lambda stage, *counts: report(stage.split(": ")[-1], *counts)
        )

    def plan(
        self, job: StudyJob, files: CohortFiles, annotations: Mapping[str, str], out: Path
    ) -> dict[str, tuple[Path, float | None, str]]:
        """Return the slides to embed by name, each with its pixel size and digest."""
        plan = study.plan_study(job, Sources(files, annotations=annotations), self._settings, self._reporter)
        spec, digests = plan.card.features, plan.digests
        _OUTSET.save(_Outset(job, spec, spec.encoder.held_weights, self._reporter.notes), out, self._root)
        StateFile("plan", type(plan)).save(plan, out, self._root)
        as_hashed = {
            entry.name: AnalysedFile(sha256=digest, writes=last_writes(digest.files))
            for entry, digest in digests.items()
            if isinstance(digest, SlideDigest) and digest.is_unchanged()
        }
        _AS_HASHED.save(as_hashed, out, self._root)
        slides = {
            it.name: (it.source, it.mpp, str(digests[it])) for it in digests if isinstance(it.source, Path)
        }
        # The largest files first, so that no worker is left with one when the others are done.
        return dict(sorted(slides.items(), key=lambda slide: -slide[1][0].stat().st_size))

    def embed(self, slide: Path, mpp: float | None, sha256: str, out: Path) -> int:
        """Return how many tiles the slide has."""
        outset = _OUTSET.load(self._earlier[0], self._root)
        spec = outset.spec.holding(outset.encoder_weights)
        bag = self._embedder.embed(slide, spec, mpp=mpp, content_sha256=sha256, report=self._reporter.report)
        _BAG.save(_StoredBag(**vars(bag)), out, self._root)
        return len(bag.tiles)

    def gather(self, embedded: Mapping[str, Path | Notice], out: Path) -> int:
        """Take each slide's bag from its part's folder, or its failure. Return how many fits there are."""

        def stored_bag(entry: Entry) -> Bag:
            if isinstance(outcome := embedded[entry.name], Notice):
                raise MilscopeError(ErrorCode(outcome.code), outcome.message)
            return _BAG.load(outcome, self._root)

        plan, reporter = self._plan(), self._reporter
        with cohort_bags(
            self._settings, plan.card.features, plan.files, plan.digests, reporter, stored_bag
        ) as bags:
            stored = {entry: _StoredBag(**vars(bag)) for entry, bag in bags.items()}
            _GATHERED.save(_Gathered(stored, bags.left_out, reporter.notes), out, self._root)
            return len(plan.fits(bags, reporter))

    def fit(self, index: int, out: Path) -> None:
        plan, bags = self._plan(), self._bags()
        at = Workplace(self._settings, bags, out / RESULTS, self._reporter)
        _FITTED.save(study.run_fit(plan, plan.fits(bags, self._reporter)[index], at), out, self._root)

    def conclude(self, fitted_in: Sequence[Path], out: Path) -> tuple[StudySummary, StudyIndex]:
        """Write the report, the held-out results and any new model into `out`."""
        plan, bags, reporter = self._plan(), self._bags(), self._reporter
        fitted = [_FITTED.load(folder, self._root) for folder in fitted_in]
        made = study.conclude(plan, bags, plan.fits(bags, reporter), fitted, reporter)
        assert made.report
        assert made.scores
        if made.model:  # the worker adds it to the store when the job succeeds
            with atomic_folder(out / NEW_MODEL) as folder:
                made.model.save(folder)
        results = [folder / RESULTS for folder in fitted_in]
        written = write_report(made.report, made.scores, results, out, is_on_service=True)
        as_hashed = _AS_HASHED.load(self._earlier[0], self._root)
        for score in written.held_out:
            if score.slide in as_hashed:
                as_hashed[score.slide].save(out / score.result)
        return _summary(written), _index(written, list(plan.digests))

    def analyse_feature_file(
        self, model: ModelFiles, source: FeatureSource, declared: FeatureOptions
    ) -> Result:
        return analyse_features(model, source, declared, None, None).result

    def _plan(self) -> Plan:
        outset = _OUTSET.load(self._earlier[0], self._root)
        self._reporter.notes = outset.notes
        return StateFile("plan", study.plan_type(outset.job)).load(self._earlier[0], self._root)

    def _bags(self) -> Bags:
        gathered, bags = _GATHERED.load(self._earlier[1], self._root), Bags()
        bags.update(gathered.bags)
        bags.left_out, self._reporter.notes = gathered.left_out, gathered.notes
        return bags


def _summary(written: WrittenReport) -> StudySummary:
    report = written.report
    scores = {
        "score": report.comparison.model,
        "baseline": report.comparison.baseline,
        "accuracy": report.scores.accuracy,
    }
    return StudySummary(
        model=report.model.name,
        slides=report.scores.slides,
        no_calls=report.scores.no_calls,
        left_out=len(report.left_out),
        task=report.model.task,
        target=report.model.target,
        metric=report.comparison.metric,
        findings=report.findings,
        has_report=True,
        covers=wording.coverage(report),
        figures=wording.further_figures(report),
        **{name: score and score.model_dump() for name, score in scores.items()},
    )


def _index(written: WrittenReport, entries: Sequence[Entry]) -> StudyIndex:
    """List the study's slides. The worker fills in their ids."""
    scores, slides = {score.slide: score for score in written.held_out}, []
    for entry in entries:
        fields: dict[str, object] = {
            "slide": entry.name,
            "patient": entry.patient_name,
            "label": entry.label,
            "event": entry.value.event if isinstance(entry.value, Survival) else None,
            "is_scored": entry.name in scores,
            **dict.fromkeys(("slide_id", "job_id", "fold", "prediction")),
        }
        if score := scores.get(entry.name):
            fields |= score.model_dump(include={"fold", "prediction", "probabilities", "value", "risk"})
        slides.append(StudySlide.model_validate(fields))
    return StudyIndex(slides=slides, result_folders={name: score.result for name, score in scores.items()})
