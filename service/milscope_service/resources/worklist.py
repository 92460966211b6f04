"""Lists of slides and jobs: searched, filtered, sorted and paged by the catalog."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import sqlalchemy as sa
from pydantic import ConfigDict, Field
from sqlalchemy.orm import InstrumentedAttribute, Session, aliased

from milscope.catalog.database import Catalog
from milscope.catalog.tables import FIGURES, JobRecord, SlideFigureRecord, SlideRecord
from milscope.catalog.worklist import class_figure, folded
from milscope.errors import ErrorCode, MilscopeError
from milscope.results.summary_csv import SummaryRow, summary_csv
from milscope.schemas.api import (
    ANALYSE_SLIDE,
    JobRow,
    JobState,
    Page,
    SlideCounts,
    SlideOrder,
    SlideRow,
    Status,
)
from milscope.schemas.base import Notice, Schema
from milscope.schemas.cohorts import Study
from milscope.schemas.result import Result
from milscope_service.resources.jobs import RESULT_IS_GONE
from milscope_service.resources.records import NO_SUCH_SLIDE, job_state, slide_row, waiting_notice
from milscope_service.service import Service

# Most slides' newest job has succeeded, and this says so without reading the jobs.
_NEWEST_JOB_SUCCEEDED = SlideRecord.newest_job_id == SlideRecord.result_job_id
_MOST_ROWS = 500


class _Filter(Schema):
    model_config = ConfigDict(extra="forbid")  # a misspelt filter must not quietly list everything

    status: list[Status] = Field([], description="Any of these.")


class _PageQuery(_Filter):
    offset: int = Field(0, ge=0, le=10**9)
    limit: int = Field(50, ge=1, le=_MOST_ROWS)


class JobQuery(_PageQuery):
    kind: str = Field(ANALYSE_SLIDE, description="A kind of job, or `any`.")
    slide_id: str = ""
    parent_id: str = Field("", description="The parts of this job.")


class SlideFilter(_Filter):
    search: str = Field("", max_length=255, description="Words of the name. Case and accents do not matter.")
    call: str = Field("", description="The predicted class or risk group.")
    no_call: bool = Field(False, description="Only results that make no call.")
    warning: str = Field("", description="A warning's code, or `any`.")
    model: str = ""
    sha256: str = Field("", description="Slides with this content.")
    sort: SlideOrder = Field("-created", description="A leading minus puts the largest first.")
    probability_of: str = Field("", description="Sort by this class's probability, not the summary's.")


class SlideQuery(SlideFilter, _PageQuery):
    pass


def list_jobs(catalog: Catalog, query: JobQuery) -> Page[JobRow | Study | JobState]:
    wanted = query.model_dump(include={"slide_id", "parent_id"}, exclude_defaults=True)
    matching = sa.select(JobRecord).filter_by(**wanted)
    if query.kind != "any":
        matching = matching.filter_by(kind=query.kind)
    if query.status:
        matching = matching.where(JobRecord.status.in_(query.status))
    page = (
        matching.order_by(JobRecord.created_at.desc(), JobRecord.id).offset(query.offset).limit(query.limit)
    )
    with catalog.statements() as session:
        total, jobs = _count(session, matching), session.scalars(page).all()
    waiting = waiting_notice(catalog, jobs)
    items = [job_state(job, waiting) for job in jobs]
    return Page(items=items, total=total, offset=query.offset, limit=query.limit)


def list_slides(catalog: Catalog, query: SlideQuery) -> Page[SlideRow]:
    with catalog.statements() as session:
        slide_ids, total = _sorted_ids(session, query, query.offset, query.limit)
    return Page(items=_slide_rows(catalog, slide_ids), total=total, offset=query.offset, limit=query.limit)


def all_slides(catalog: Catalog, wanted: SlideFilter) -> Iterator[SlideRow]:
    """Every slide that matches. The order is fixed first, so no row repeats while results come in."""
    with catalog.statements() as session:
        slide_ids, _ = _sorted_ids(session, wanted, 0, None)
    for start in range(0, len(slide_ids), _MOST_ROWS):
        yield from _slide_rows(catalog, slide_ids[start : start + _MOST_ROWS])


def read_slide(catalog: Catalog, slide_id: str) -> SlideRow:
    if rows := _slide_rows(catalog, [slide_id]):
        return rows[0]
    raise MilscopeError(ErrorCode.NOT_FOUND, NO_SUCH_SLIDE)


def count_slides(catalog: Catalog) -> SlideCounts:
    newest_status = sa.select(JobRecord.status).filter_by(id=SlideRecord.newest_job_id).scalar_subquery()
    status = sa.case((_NEWEST_JOB_SUCCEEDED, Status.SUCCEEDED.value), else_=newest_status)
    slides = sa.select(status, SlideRecord.call, SlideRecord.no_call, SlideRecord.warning_codes).subquery()
    with catalog.statements() as session:
        groups = session.execute(sa.select(*slides.c, sa.func.count()).group_by(*slides.c)).all()
    statuses, no_call = dict.fromkeys(Status, 0), 0
    calls: Counter[str] = Counter()
    warnings: Counter[str] = Counter()
    for job_status, call, is_no_call, codes, count in map(tuple, groups):
        statuses[Status(job_status)] += count
        warnings.update(dict.fromkeys(codes.split(), count))
        no_call += count * is_no_call
        if call is not None:
            calls[call] += count
    return SlideCounts(
        total=sum(statuses.values()), statuses=statuses, calls=calls, no_call=no_call, warnings=warnings
    )


def _count(session: Session, matching: sa.Select[Any]) -> int:
    return session.execute(sa.select(sa.func.count()).select_from(matching.subquery())).scalar_one()


def _conditions(query: SlideFilter) -> Iterator[sa.ColumnElement[bool]]:
    for word in folded(query.search).split():
        yield SlideRecord.folded_name.contains(word, autoescape=True)
    if query.status:
        yield sa.or_(*map(_newest_job_has, set(query.status)))
    if query.call:
        yield SlideRecord.call == query.call
    if query.no_call:
        yield SlideRecord.no_call.is_(True)
    if query.warning == "any":
        yield SlideRecord.warning_codes != ""
    elif query.warning:
        yield (" " + SlideRecord.warning_codes + " ").contains(f" {query.warning} ", autoescape=True)
    if query.model:
        yield SlideRecord.model == query.model
    if query.sha256:
        yield SlideRecord.sha256 == query.sha256


def _newest_job_has(status: Status) -> sa.ColumnElement[bool]:
    if status == Status.SUCCEEDED:
        return _NEWEST_JOB_SUCCEEDED
    return SlideRecord.newest_job_id.in_(sa.select(JobRecord.id).filter_by(status=status))


@dataclass(frozen=True)
class _Stretch:
    """Slides that follow each other in a sorted list, in an order that an index holds."""

    slide_ids: sa.Select[str]
    keys: tuple[InstrumentedAttribute[Any], ...]
    is_descending: bool

    def read(self, session: Session, offset: int, count: int, *, backwards: bool = False) -> list[str]:
        order = map(sa.desc if self.is_descending != backwards else sa.asc, self.keys)
        return list(session.scalars(self.slide_ids.order_by(*order).offset(offset).limit(count)))

    def page(self, session: Session, offset: int, count: int, length: int) -> list[str]:
        """The database steps over every row before an offset, so read from the nearer end."""
        count = min(count, length - offset)
        if count <= 0:
            return []
        if (following := length - offset - count) < offset:
            return self.read(session, following, count, backwards=True)[::-1]
        return self.read(session, offset, count)


def _sorted_ids(
    session: Session, query: SlideFilter, offset: int, limit: int | None
) -> tuple[list[str], int]:
    """The ids of up to `limit` matching slides from `offset` on, and how many match in all."""
    matching = sa.select(SlideRecord.id).where(*_conditions(query))
    total = _count(session, matching)
    count = limit or total
    first, rest = _stretches(matching, query)
    if rest is None:
        return first.page(session, offset, count, total), total
    if offset == 0 and len(slide_ids := first.read(session, 0, count)) == min(count, total):
        return slide_ids, total  # the usual request, which needs no second count
    length = _count(session, first.slide_ids)
    slide_ids = first.page(session, offset, count, length)
    return slide_ids + rest.page(
        session, max(0, offset - length), count - len(slide_ids), total - length
    ), total


def _stretches(matching: sa.Select[str], query: SlideFilter) -> tuple[_Stretch, _Stretch | None]:
    """The slides that have the figure to sort by, and those that lack it, which come last, newest first."""
    name, is_descending = query.sort.removeprefix("-"), query.sort.startswith("-")
    by_age = (SlideRecord.created_at, SlideRecord.id)
    if name not in FIGURES:
        keys = by_age if name == "created" else (SlideRecord.sort_name, SlideRecord.id)
        return _Stretch(matching, keys, is_descending), None
    if name != "probability" or not query.probability_of:
        figure = getattr(SlideRecord, name)
        return (
            _Stretch(matching.where(figure.is_not(None)), (figure, *by_age), is_descending),
            _Stretch(matching.where(figure.is_(None)), (figure, *by_age), is_descending=True),
        )
    having = sa.select(SlideFigureRecord.slide_id).filter_by(name=class_figure(query.probability_of))
    lacking = matching.where(~having.filter_by(slide_id=SlideRecord.id).exists())
    if matching.whereclause is not None:
        having = having.join(SlideRecord).where(matching.whereclause)
    return (
        _Stretch(having, (SlideFigureRecord.figure, SlideFigureRecord.slide_id), is_descending),
        _Stretch(lacking, by_age, is_descending=True),
    )


def _slide_rows(catalog: Catalog, slide_ids: Sequence[str]) -> list[SlideRow]:
    """The rows in the order of the ids. A slide that has just been deleted is left out."""
    result_job = aliased(JobRecord)
    with_jobs = (
        sa.select(SlideRecord, JobRecord, result_job)
        .select_from(SlideRecord)
        .join(JobRecord, JobRecord.id == SlideRecord.newest_job_id)
        .outerjoin(result_job, result_job.id == SlideRecord.result_job_id)
        .where(SlideRecord.id.in_(slide_ids))
    )
    with catalog.statements() as session:
        records = session.execute(with_jobs).all()
    waiting = waiting_notice(catalog, [newest for _, newest, _ in records])
    rows = {slide.id: slide_row(slide, newest, result, waiting) for slide, newest, result in records}
    return [rows[slide_id] for slide_id in slide_ids if slide_id in rows]


def worklist_csv(service: Service, wanted: SlideFilter) -> bytes:
    return summary_csv(_summary_row(service, slide) for slide in all_slides(service.catalog, wanted))


def _summary_row(service: Service, slide: SlideRow) -> SummaryRow:
    """A slide's last result, as the list shows it, or else how its newest job stands."""
    newest, job = slide.job, slide.result_job
    if job is None:
        return SummaryRow(slide.name, error=newest.error, job_id=newest.id, job_status=newest.status)
    try:
        text = (service.folder.result(slide.id, job.id, job.attempts) / "result.json").read_bytes()
    except FileNotFoundError:
        return SummaryRow(slide.name, error=Notice(code="not_found", message=RESULT_IS_GONE), job_id=job.id)
    newer_status = None if newest.id == job.id else newest.status
    return SummaryRow(slide.name, Result.model_validate_json(text), job_id=job.id, newer_status=newer_status)
