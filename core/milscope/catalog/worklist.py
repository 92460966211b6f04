"""What the catalog keeps of a slide's last result, and the columns by which the list of slides is searched.

They repeat parts of a slide's name and of its last result in a form that an index can serve.
"""

import re
import unicodedata

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.leases import Success
from milscope.catalog.tables import FIGURES, JobRecord, SlideFigureRecord, SlideRecord
from milscope.schemas.api import Summary
from milscope.schemas.result import Result

_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not write these as a plain letter and an accent.
_PLAIN_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})
_LONGEST_SORT_NAME = 500  # PostgreSQL indexes at most 2,704 bytes


def folded(text: str) -> str:
    """The text in lower case and without accents."""
    plain = _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold())
    return unicodedata.normalize("NFC", plain).translate(_PLAIN_LETTERS)


def name_columns(name: str) -> dict[str, str]:
    """The name to search by and the name to sort by.

    In the second, each number is prefixed with its count of digits, so that 2 comes before 101.
    """
    plain = folded(name)
    sort_name = re.sub("0*([0-9]+)", lambda number: f"{len(number[1]):03}{number[1]}", plain)
    return {"folded_name": plain, "sort_name": sort_name[:_LONGEST_SORT_NAME]}


def result_columns(summary: Summary) -> dict[str, object]:
    return {
        "call": summary.prediction if summary.value is None else None,
        "no_call": summary.prediction is None,
        "warning_codes": " ".join(sorted({warning.code for warning in summary.warnings})),
    }


def figure_columns(summary: Summary) -> dict[str, float | None]:
    return {name: getattr(summary, name) for name in FIGURES}


def class_figure(class_name: str) -> str:
    return f"probability of {class_name}"


def figures_of(summary: Summary) -> dict[str, float]:
    """Each class's probability, under the name that its SlideFigureRecord has."""
    return {class_figure(name): probability for name, probability in summary.probabilities.items()}


def list_job(slide: SlideRecord, job: JobRecord) -> None:
    """Make this the slide's newest job. A result that the slide has stays listed."""
    slide.newest_job_id = job.id
    if slide.result_job_id is None:
        slide.model = job.payload["model"]


def list_result(session: Session, job_id: str, summary: Summary) -> None:
    """Make this job's result the one that lists show for its slide, unless a newer job has succeeded."""
    both = sa.select(SlideRecord, JobRecord).join(JobRecord).where(JobRecord.id == job_id)
    if (pair := session.execute(both.with_for_update(of=SlideRecord)).one_or_none()) is None:
        return
    slide, job = pair
    if slide.result_job_id and session.get_one(JobRecord, slide.result_job_id).created_at > job.created_at:
        return
    columns: dict[str, object] = {"result_job_id": job.id, "model": job.payload["model"]}
    columns |= result_columns(summary) | figure_columns(summary)
    session.execute(sa.update(SlideRecord).filter_by(id=slide.id).values(columns))
    session.execute(sa.delete(SlideFigureRecord).filter_by(slide_id=slide.id))
    for name, figure in figures_of(summary).items():
        session.add(SlideFigureRecord(slide_id=slide.id, name=name, figure=figure))


def success_of_analysis(job_id: str, summary: Summary) -> Success:
    return Success(summary, summary.tile_count, lambda session: list_result(session, job_id, summary))


def summarise(result: Result) -> Summary:
    subject, probability = _leading_probability(result) if result.probabilities else (None, None)
    shared = {name: value for name, value in result if name in Summary.model_fields}
    return Summary(**shared, probability=probability, probability_of=subject)


def _leading_probability(result: Result) -> tuple[str, float]:
    positive = {name: p for name, p in result.probabilities.items() if name != result.negative_class}
    if result.negative_class is not None and len(positive) > 1:
        return f"not {result.negative_class}", min(1.0, sum(positive.values()))
    return max(positive.items(), key=lambda item: item[1])
