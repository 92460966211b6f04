"""What the service shows of a finished study, beside its report."""

from milscope.cohorts.leaks import Digests
from milscope.cohorts.study_folder import StudyIndex
from milscope.schemas.cohorts import StudySlide, StudySummary
from milscope.schemas.task import Survival
from milscope.slides.digest import SlideDigest
from milscope.storage.registered_slides import AnalysedFile, last_writes
from milscope_pipelines.studies.report.writing import WrittenReport


def study_summary(written: WrittenReport) -> StudySummary:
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
        **{name: score and score.model_dump() for name, score in scores.items()},
    )


def study_index(written: WrittenReport, digests: Digests) -> StudyIndex:
    """List the study's slides, whose ids are filled in later. Record each result's source files beside it."""
    scores, slides = {score.slide: score for score in written.held_out}, []
    for entry, digest in digests.items():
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
            if isinstance(digest, SlideDigest) and digest.is_unchanged():
                AnalysedFile(sha256=digest, writes=last_writes(digest.files)).save(
                    written.folder / score.result
                )
        slides.append(StudySlide.model_validate(fields))
    return StudyIndex(slides=slides, result_folders={name: score.result for name, score in scores.items()})
