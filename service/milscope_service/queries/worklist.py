"""Lists of slides and jobs: searched, filtered, sorted and paged by the catalog."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import sqlalchemy as sa
from pydantic import ConfigDict, Field

from milscope.catalog.database import Catalog
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.schemas.api import JobRow, Page, SlideCounts, SlideOrder, SlideRow, Status
from milscope.schemas.base import Schema
from milscope_service.ingest.slide_names import folded
from milscope_service.queries.records import find_job, find_slide, job_rows, slide_row

_IS_NEWEST = JobRecord.id == SlideRecord.newest_job_id


class _PageQuery(Schema):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not quietly list everything

    status: list[Status] = Field([], description="Any of these.")
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(50, ge=1, le=500)


class JobQuery(_PageQuery):
    slide_id: str = ""


class SlideQuery(_PageQuery):
    search: str = Field("", max_length=255, description="Words of the name, in any case.")
    call: str = Field("", description="The predicted class.")
    no_call: bool = Field(False, description="Only results that make no call.")
    warning: str = Field("", description="A warning's code, or `any`.")
    model: str = ""
    sha256: str = Field("", description="Slides with this content.")
    sort: SlideOrder = Field("-created", description="A leading minus puts the largest first.")
    probability_of: str = Field("", description="Sort by this class's probability, not the summary's.")


def list_jobs(catalog: Catalog, query: JobQuery) -> Page[JobRow]:
    matching = sa.select(JobRecord)
    if query.slide_id:
        matching = matching.filter_by(slide_id=query.slide_id)
    if query.status:
        matching = matching.where(JobRecord.status.in_(query.status))
    page = (
        matching.order_by(JobRecord.created_at.desc(), JobRecord.id).offset(query.offset).limit(query.limit)
    )
    with catalog.statements() as session:
        total = session.execute(sa.select(sa.func.count()).select_from(matching.subquery())).scalar_one()
        jobs = list(session.scalars(page))
    return Page(items=job_rows(catalog, jobs), total=total, offset=query.offset, limit=query.limit)


def list_slides(catalog: Catalog, query: SlideQuery) -> Page[SlideRow]:
    matching = sa.select(SlideRecord, JobRecord).join(JobRecord, _IS_NEWEST).where(*_conditions(query))
    page = matching.order_by(*_order(query)).offset(query.offset).limit(query.limit)
    with catalog.statements() as session:
        total = session.execute(sa.select(sa.func.count()).select_from(matching.subquery())).scalar_one()
        pairs = session.execute(page).all()
    jobs = job_rows(catalog, [job for _, job in pairs])
    items = [slide_row(slide, job) for (slide, _), job in zip(pairs, jobs, strict=True)]
    return Page(items=items, total=total, offset=query.offset, limit=query.limit)


def read_slide(catalog: Catalog, slide_id: str) -> SlideRow:
    with catalog.statements() as session:
        slide = find_slide(session, slide_id)
        job = find_job(session, slide.newest_job_id)
    return slide_row(slide, *job_rows(catalog, [job]))


def count_slides(catalog: Catalog) -> SlideCounts:
    kind = (JobRecord.status, JobRecord.prediction, JobRecord.warning_codes)
    with catalog.statements() as session:
        groups = session.execute(
            sa.select(*kind, sa.func.count()).join(SlideRecord, _IS_NEWEST).group_by(*kind)
        ).all()
    statuses = dict.fromkeys(Status, 0)
    calls: Counter[str] = Counter()
    warnings: Counter[str] = Counter()
    for status, prediction, codes, count in groups:
        statuses[Status(status)] += count
        warnings.update(dict.fromkeys(codes.split(), count))
        if prediction is not None:
            calls[prediction] += count
    no_call = statuses[Status.SUCCEEDED] - calls.total()
    return SlideCounts(
        total=sum(statuses.values()), statuses=statuses, calls=calls, no_call=no_call, warnings=warnings
    )


def _conditions(query: SlideQuery) -> Iterator[sa.ColumnElement[bool]]:
    for word in folded(query.search).split():
        yield SlideRecord.folded_name.contains(word, autoescape=True)
    if query.status:
        yield JobRecord.status.in_(query.status)
    if query.call:
        yield JobRecord.prediction == query.call
    if query.no_call:
        yield (JobRecord.status == Status.SUCCEEDED) & JobRecord.prediction.is_(None)
    if query.warning == "any":
        yield JobRecord.warning_codes != ""
    elif query.warning:
        yield (" " + JobRecord.warning_codes + " ").contains(f" {query.warning} ", autoescape=True)
    if query.model:
        yield JobRecord.model == query.model
    if query.sha256:
        yield SlideRecord.sha256 == query.sha256


def _order(query: SlideQuery) -> tuple[sa.SQLColumnExpression[Any], ...]:
    keys: dict[str, sa.SQLColumnExpression[Any]] = {
        "created": SlideRecord.created_at,
        "name": SlideRecord.folded_name,
        "probability": _probability_of(query.probability_of)
        if query.probability_of
        else JobRecord.probability,
    }
    key = keys[query.sort.removeprefix("-")]
    return (key.desc() if query.sort.startswith("-") else key.asc()).nulls_last(), SlideRecord.id


def _probability_of(class_name: str) -> sa.ColumnElement[float]:
    """Not a JSON path, in which SQLite would read a class's name as syntax."""
    entries = sa.func.json_each(JobRecord.probabilities).table_valued("key", "value")
    as_number = sa.cast(sa.cast(entries.c.value, sa.Text), sa.Double)
    return sa.select(as_number).where(entries.c.key == class_name).scalar_subquery()
