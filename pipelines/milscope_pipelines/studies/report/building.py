"""Sums up scored samples as a report, and records what it takes to repeat the run."""

import hashlib
import platform
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.metadata import distributions, version
from pathlib import Path

import numpy as np

from milscope.cohorts.leaks import shares_a_site
from milscope.cohorts.samples import Entry, Per
from milscope.cohorts.selection import selection_note
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.cohorts.splits import Fold
from milscope.reports.answers import Answers, ClassAnswers, SurvivalAnswers, answers_of, positive_class
from milscope.reports.schema import (
    AttentionSpread,
    Clinical,
    Comparison,
    CrossValidation,
    LeftOut,
    Localisation,
    Original,
    Report,
    Screening,
    Sites,
    StudyProvenance,
    TileScoreKind,
    Training,
)
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope.schemas.studies import StudyOptions, TrainOptions
from milscope.schemas.training import LearningCurve, TrainingOptions
from milscope_models.heads import choose_heads
from milscope_pipelines.studies.report.clinical import FEWEST_PATIENTS, clinical, subgroups
from milscope_pipelines.studies.report.localisation import localisation
from milscope_pipelines.studies.report.scrutiny import (
    by_patient,
    development_of,
    doubts_of_copy,
    fall_since,
    findings,
    guesses_from_site,
    is_telling,
    short_of_sensitivity,
)
from milscope_pipelines.studies.scoring import Scored

# Those that decode, embed, learn or score.
LIBRARIES = (
    *("milscope", "numpy", "openslide-bin", "openvino", "pillow", "scikit-learn", "scipy", "tifffile"),
    *("timm", "torch", "torchsurv"),
)
_NOT_OF_THE_RESULT = {"kind", "priority", "replace", "annotations"}


@dataclass(frozen=True)
class HeldOutScores:
    """Everything that a run scored, grouped by how it was held out."""

    card: ModelCard
    basis: str
    per: Per
    tested: Sequence[Scored]
    cross_validated: Sequence[Scored] = ()
    site_held_out: Sequence[Scored] = ()
    site_guess_folds: Sequence[Fold] = ()  # folds in which to score a guess from the site alone
    training: Training | None = None
    original: Original | None = None

    @property
    def reported(self) -> Sequence[Scored]:
        return self.tested or self.cross_validated

    @property
    def slides(self) -> list[Entry]:
        return [slide for sample in self.reported for slide in sample.answer.sample.slides]

    @property
    def knows_a_site(self) -> bool | None:
        return shares_a_site(self.slides, self.card.training_data)


def build_report(
    study: HeldOutScores, table: str, left_out: Mapping[Entry, Notice], notes: Sequence[str]
) -> Report:
    card, answers = study.card, _answers(study.reported, study.card)
    comparison, sites = answers.comparison(), _sites(study)
    classes, calibration = {}, None
    if isinstance(answers, ClassAnswers):
        classes = {name: answers.class_scores(label) for label, name in enumerate(card.classes)}
        calibration = answers.calibration(positive_class(card) if len(card.classes) == 2 else None)
    doubts = list(doubts_of_copy(study.original, comparison.metric) if study.original else ())
    development = None if study.training else development_of(card, comparison.metric)
    doubts += fall_since(development, comparison) if development else ()
    screening = _screening(study.reported, card)
    doubts += short_of_sensitivity(screening, card) if screening else ()
    held_out = [sample.answer for sample in study.reported]
    adjusted = clinical(by_patient(held_out, card), card) if held_out[0].sample.slides[0].covariates else None
    return Report(
        version=version("milscope"),
        created_at=datetime.now(UTC),
        table=table,
        basis=study.basis,
        per=study.per,
        findings=[
            *doubts,
            *findings(comparison, sites if study.training or study.knows_a_site else None, card),
        ],
        notes=[*notes, *_cautions(study, sites, adjusted, left_out)],
        comparison=comparison,
        by_patient=_by_patient(study),
        sites=sites,
        scores=answers.scores(),
        heads={head: answers.scores(head) for head in answers.heads},
        classes=classes,
        calibration=calibration,
        risk_groups=answers.risk_groups() if isinstance(answers, SurvivalAnswers) else None,
        attention=_attention(study.reported),
        localisation=_localisations(study.reported),
        training=study.training,
        original=study.original,
        screening=screening,
        clinical=adjusted,
        subgroups=subgroups(held_out, card),
        development=development,
        left_out=[LeftOut(slide=entry.name, label=entry.label, error=why) for entry, why in left_out.items()],
        slides=[slide.score for sample in study.reported for slide in sample.slides],
        model=card,
    )


def training_section(
    options: TrainingOptions,
    final: Fold,
    curves: dict[str, LearningCurve],
    cross_validated: Sequence[Scored],
    card: ModelCard,
) -> Training:
    across_folds = None
    if cross_validated:
        names = list(dict.fromkeys(sample.answer.fold for sample in cross_validated))
        each = [_answers([it for it in cross_validated if it.answer.fold == name], card) for name in names]
        pooled = _answers(cross_validated, card)
        across_folds = CrossValidation(
            pooled=pooled.scores(),
            folds=[answers.scores() for answers in each],
            names=names,
            baselines=[answers.comparison().baseline for answers in each],
            comparison=pooled.comparison(),
        )
    slides = {
        "train": [entry.name for entry in final.learning if entry.split != "validation"],
        "validation": [entry.name for entry in final.learning if entry.split == "validation"],
        "test": [entry.name for entry in final.test],
    }
    return Training(options=options, slides=slides, curves=curves, cross_validation=across_folds)


def _cautions(
    study: HeldOutScores, sites: Sites | None, adjusted: Clinical | None, left_out: Mapping[Entry, Notice]
) -> Iterator[str]:
    slides = study.slides
    kept, lost = (list({it.case: it.target for it in part}.values()) for part in (slides, left_out))
    yield from selection_note("The patients whose slides could not be embedded", kept, lost)
    is_site_telling = sites and sites.site_alone and is_telling(sites.site_alone, study.card)
    if not study.training and sites and study.knows_a_site is False:
        yield f"The model learned from none of these {sites.count} sites."
    elif not study.training and is_site_telling and study.knows_a_site is None:
        yield (
            "In this table the site alone predicts the target. If the model learned from these same sites, "
            "it may score by recognising them."
        )
    if slides[0].covariates and not adjusted:
        yield f"The covariates were not used: they need {FEWEST_PATIENTS} scored patients with one label."


def _answers(scored: Sequence[Scored], card: ModelCard) -> Answers:
    return answers_of([sample.answer for sample in scored], card)


def _screening(scored: Sequence[Scored], card: ModelCard) -> Screening | None:
    if not scored or not card.clear_class:
        return None
    return ClassAnswers([sample.answer for sample in scored], card).screening(card.clear_class)


def _by_patient(study: HeldOutScores) -> Comparison | None:
    answers = [sample.answer for sample in study.reported]
    has_several = len({answer.sample.case for answer in answers}) < len(answers)
    joined = by_patient(answers, study.card) if has_several else []
    return answers_of(joined, study.card).comparison() if joined else None


def _sites(study: HeldOutScores) -> Sites | None:
    folds = study.site_guess_folds
    sites = {entry.site for fold in folds for entry in (*fold.learning, *fold.test)} - {None}
    if len(sites) < 2:
        return None
    return Sites(
        count=len(sites),
        site_alone=answers_of(guesses_from_site(folds, study.per, study.card), study.card).comparison().model,
        held_out=_answers(study.site_held_out, study.card).comparison() if study.site_held_out else None,
        screening=_screening(study.site_held_out, study.card),
    )


def _attention(scored: Sequence[Scored]) -> AttentionSpread | None:
    scores = [sample.slides[0].score for sample in scored]
    spreads = [(one.attention_entropy, one.top_10_attention) for one in scores if one.top_10_attention]
    if not spreads:
        return None
    entropy, top_10_mass = np.array(spreads).mean(axis=0)
    return AttentionSpread(entropy=entropy, top_10_mass=top_10_mass)


def _localisations(scored: Sequence[Scored]) -> dict[TileScoreKind, Localisation]:
    known = [slide.findings for sample in scored for slide in sample.slides if slide.findings]
    kinds = known[0] if known else {}
    return {kind: found for kind in kinds if (found := localisation([slide[kind] for slide in known]))}


def provenance_of(
    options: StudyOptions, card: ModelCard, per: Per, files: CohortFiles, labels: Mapping[str, object]
) -> StudyProvenance:
    """`labels` are the sources of tile labels, by their option."""
    resolved = options.model_dump(mode="json", exclude=_NOT_OF_THE_RESULT) | {"task": card.task, "per": per}
    if isinstance(options, TrainOptions):
        features = card.features
        resolved |= card.model_dump(include={"target", "classes", "negative_class"})
        resolved |= {"heads": choose_heads(options, card), "pooling": features.encoder.pooling}
        resolved |= {"tile_um": features.tile_um, "tile_px": features.tile_px or None}
        resolved["encoder"] = options.encoder or features.encoder.name
    tables = {"table": files.table, "slide_table": files.slide_table, **labels}
    versions = {name: found.version for name in LIBRARIES for found in distributions(name=name)}
    return StudyProvenance(
        options={name: value for name, value in resolved.items() if value not in (None, "", [])},
        libraries={"python": platform.python_version(), **versions},
        table_sha256s={
            option: hashlib.sha256(path.read_bytes()).hexdigest()
            for option, path in tables.items()
            if isinstance(path, Path) and path.is_file()
        },
        corrected_cells=sum(map(len, files.corrections.values())),
    )
