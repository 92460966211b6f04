"""`milscope.compare`: a paired test of two runs, on the patients that both held out."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from milscope.cohorts.cells import id_key
from milscope.cohorts.samples import Entry, Sample, samples_of
from milscope.cohorts.slide_lookup import name_key
from milscope.errors import ErrorCode, MilscopeError
from milscope.reports import metrics, wording
from milscope.reports.answers import MODEL, Answer, answers_of
from milscope.reports.schema import ComparedRun, PairedComparison, Report, SlideScore
from milscope.schemas.task import Outcome, Survival


def compare(
    first: Report | str | os.PathLike[str], second: Report | str | os.PathLike[str]
) -> PairedComparison:
    """Compare two reports, each given as its folder, its report.json, or itself.

    Runs of different targets, or with no slide in common, are refused. `notes` names lesser differences.
    """
    ours, theirs = (it if isinstance(it, Report) else _load(Path(it)) for it in (first, second))
    _check_alike(ours, theirs)
    our_slides, their_slides = _by_name(ours, theirs)
    shared = sorted(our_slides.keys() & their_slides.keys())
    entries = [_entry(name, our_slides[name], their_slides[name], ours) for name in shared]
    others = [_entry(name, their_slides[name], our_slides[name], ours) for name in shared]
    relabelled = {it.case for it, other in zip(entries, others, strict=True) if it.target != other.target}
    if relabelled and _target(ours).casefold() != _target(theirs).casefold():
        raise _unlike(f"One run predicts {_target(ours)}, and the other {_target(theirs)}.")
    if not (entries := [entry for entry in entries if entry.case not in relabelled]):
        raise _unlike("The two runs held out no slide in common that has one label in both.")

    samples = samples_of(entries, ours.per)
    runs = [(ours, our_slides), (theirs, their_slides)]
    answers = [answers_of([_answer(it, own, ours) for it in samples], ours.model) for _, own in runs]
    is_cross_validated = any(wording.main_way(report) == "cross_validated" for report, _ in runs)
    lead = answers[0].main_scores() - answers[1].main_scores()
    mains, patients = [own.comparison() for own in answers], len({entry.case for entry in entries})
    folds = max(main.folds_averaged for main in mains)
    difference, p = metrics.paired_difference(lead, patients, folds, is_cross_validated)
    scored = [
        ComparedRun(model=report.model.name, score=it.model, how=wording.how(it, wording.main_way(report)))
        for (report, _), it in zip(runs, mains, strict=True)
    ]
    return PairedComparison(
        metric=ours.comparison.metric,
        first=scored[0],
        second=scored[1],
        difference=difference,
        p=p,
        slides=len(entries),
        patients=patients,
        notes=list(_differences([ours, theirs], len(shared), len(relabelled))),
    )


def _load(path: Path) -> Report:
    file = path / "report.json" if path.is_dir() else path.with_suffix(".json")
    try:
        return Report.model_validate_json(file.read_bytes())
    except (OSError, ValidationError) as error:
        message = (
            f"{path} is no report of `train`, `evaluate` or `distil`. Give the folder with its report.json."
        )
        raise MilscopeError(ErrorCode.INVALID_INPUT, message) from error


def _check_alike(ours: Report, theirs: Report) -> None:
    classes = [sorted(name.casefold() for name in report.model.classes) for report in (ours, theirs)]
    if ours.model.task != theirs.model.task or classes[0] != classes[1]:
        kinds = (f"{_target(it)} ({', '.join(it.model.classes) or it.model.task})" for it in (ours, theirs))
        raise _unlike("One run predicts {}, and the other {}.".format(*kinds))
    if ours.per != theirs.per:
        raise _unlike(f"One run answers for each {ours.per}, and the other for each {theirs.per}.")


def _by_name(*reports: Report) -> list[dict[str, SlideScore]]:
    """One table may name a slide with its folder and extension, and another without."""
    keyed = [{name_key(slide.slide): slide for slide in report.slides} for report in reports]
    if all(len(own) == len(report.slides) for own, report in zip(keyed, reports, strict=True)):
        return keyed
    return [{slide.slide: slide for slide in report.slides} for report in reports]


def _entry(name: str, slide: SlideScore, twin: SlideScore, report: Report) -> Entry:
    spellings = {each.casefold(): each for each in report.model.classes}
    value: float | Survival | None = None
    if not spellings:
        value = float(slide.label) if slide.event is None else Survival(float(slide.label), slide.event)
    patient = id_key(slide.patient or twin.patient or "") or None
    label = spellings.get(slide.label.casefold(), slide.label)
    return Entry(0, name, Path(name), label, patient, split=None, mpp=None, value=value)


def _answer(sample: Sample, slides: dict[str, SlideScore], report: Report) -> Answer:
    """Its probabilities are in the order of this report's classes."""
    slide = slides[sample.slides[0].name]
    chances = {name.casefold(): chance for name, chance in slide.probabilities.items()}
    probabilities = {name: chances[name.casefold()] for name in report.model.classes}
    outcome = Outcome(probabilities=probabilities, value=slide.value, risk=slide.risk)
    return Answer(sample, slide.fold, {MODEL: outcome})


def _differences(reports: Sequence[Report], shared: int, relabelled: int) -> Iterator[str]:
    counts = [len(report.slides) for report in reports]
    if max(counts) > shared:
        yield f"The runs held out {counts[0]} and {counts[1]} slides. Only the {shared} in both are compared."
    if relabelled:
        yield f"Left out {relabelled} patient(s) whose labels differ between the runs."
    if len(set(map(wording.main_way, reports))) > 1:
        yield "One run was cross-validated and the other tested, so their models learned from other slides."
    for report in reports:
        name, data = report.model.name, report.model.training_data
        if report.original and not report.original.is_held_out:
            yield f"{name} is a copy of a model that learned from these slides, so its score may be too high."
        elif not report.training and not (
            data and (data.slide_counts or data.slide_sha256s or report.development)
        ):
            yield f"{name} does not record its training slides, so it may have learned from these."


def _target(report: Report) -> str:
    return report.model.target or "label"


def _unlike(reason: str) -> MilscopeError:
    return MilscopeError(ErrorCode.INVALID_INPUT, f"These runs cannot be compared. {reason}")
