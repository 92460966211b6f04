"""Showing, changing and deleting cohorts."""

from collections import Counter, defaultdict
from collections.abc import Sequence

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.database import ROW_ONLY
from milscope.catalog.parts import end_with_parts, locked_slides
from milscope.catalog.removals import RemovalKind, removal
from milscope.catalog.tables import CohortRecord, CohortSlideRecord, JobRecord
from milscope.cohorts.columns import OPTIONS, correction_keys
from milscope.cohorts.problems import some_of
from milscope.cohorts.tables import Row
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import ANALYSE_SLIDE, HELD_OUT, Page
from milscope.schemas.cohorts import Cohort, CohortChange, CohortRow, LabelChanges
from milscope_service.resources.cohort_reading import describe_columns, read_against_catalog
from milscope_service.resources.cohort_tables import restore_returned_names, rows_naming
from milscope_service.resources.erasing import carry_out_removals
from milscope_service.resources.records import find_slide
from milscope_service.resources.training_problems import training_problems
from milscope_service.service import Service


def find_cohort(session: Session, cohort_id: str, *, lock: bool = False) -> CohortRecord:
    cohort = session.get(CohortRecord, cohort_id, with_for_update=ROW_ONLY if lock else None)
    if cohort is None:
        raise MilscopeError(ErrorCode.NOT_FOUND, "There is no such cohort. It may have been deleted.")
    return cohort


def list_cohorts(service: Service, offset: int, limit: int) -> Page[CohortRow]:
    newest_first = sa.select(CohortRecord).order_by(CohortRecord.created_at.desc(), CohortRecord.id)
    with service.catalog.statements() as session:
        total = session.execute(sa.select(sa.func.count(CohortRecord.id))).scalar_one()
        rows = _rows(session, session.scalars(newest_first.offset(offset).limit(limit)).all())
    return Page(items=rows, total=total, offset=offset, limit=limit)


def read_summary(service: Service, cohort_id: str) -> CohortRow:
    with service.catalog.statements() as session:
        return _rows(session, [find_cohort(session, cohort_id)])[0]


def cohorts_using(service: Service, slide_id: str) -> list[CohortRow]:
    with service.catalog.statements() as session:
        slide = find_slide(session, slide_id)
        linked = session.scalars(sa.select(CohortSlideRecord.cohort_id).filter_by(slide_id=slide_id)).all()
    using = sa.select(CohortRecord).where(CohortRecord.id.in_({*linked, *rows_naming(service, slide)}))
    with service.catalog.statements() as session:
        return _rows(session, session.scalars(using.order_by(CohortRecord.created_at)).all())


def read_cohort(service: Service, cohort_id: str) -> Cohort:
    restore_returned_names(service, cohort_id)
    with service.catalog.statements() as session:
        record = find_cohort(session, cohort_id)
        [row] = _rows(session, [record])
    reading = read_against_catalog(service, record, record.options)
    cohort = reading.cohort
    with service.catalog.statements() as session:
        for_training = training_problems(session, reading)
    columns = {it.heading: it for table in reading.columns.tables for it in describe_columns(table)}
    return Cohort(
        **dict(row) | {"deleted_slides": len(reading.matches.deleted)},
        columns=list(columns.values()),
        target=reading.columns.headings.get("label"),
        task=cohort.task if cohort else None,
        classes=Counter(entry.label for entry in cohort.entries if entry.value is None) if cohort else {},
        slides=list(reading.slides()),
        problems=reading.problems,
        training_problems=for_training,
        notes=cohort.notes if cohort else [],
    )


def change_cohort(service: Service, cohort_id: str, change: CohortChange) -> None:
    given = change.model_dump(exclude_unset=True, exclude={"name"})
    with service.catalog.transaction() as session:
        record = find_cohort(session, cohort_id, lock=True)
        options = {name: value for name, value in (record.options | given).items() if value is not None}
        record.name = change.name or record.name
        record.revision += options != record.options
        record.options = options


def correct_labels(service: Service, cohort_id: str, changes: LabelChanges) -> None:
    """Record corrected cells. They are kept by column, so they survive a change of target and back."""
    with service.catalog.statements() as session:
        record = find_cohort(session, cohort_id)
    reading = read_against_catalog(service, record, record.options, read_labels=None)
    columns, named = reading.columns, defaultdict[tuple[str, int | None], list[tuple[Row, str]]](list)
    for own, row, key in zip(columns.rows, reading.rows, correction_keys(columns.rows), strict=True):
        # With its number, a row is also found by the name that it had before it was corrected.
        for address in {(row.cells["slide"], None), *((it.cells["slide"], it.number) for it in (own, row))}:
            named[address].append((own, key))
    if unknown := [change.slide for change in changes.labels if (change.slide, change.row) not in named]:
        message = (
            f"The table has no slide {some_of(unknown)}. Spell each as the cohort's list of slides does."
        )
        raise MilscopeError(ErrorCode.INVALID_INPUT, message)
    with service.catalog.transaction() as session:
        record = find_cohort(session, cohort_id, lock=True)
        check_revision(record, changes.revision)
        corrections = {heading: dict(cells) for heading, cells in record.corrections.items()}
        for change in changes.labels:
            for field, cell in change.model_dump(exclude={"slide", "row"}, exclude_unset=True).items():
                if (column := "slide" if field == "name" else field) not in columns.headings:
                    refusal = MilscopeError(ErrorCode.INVALID_INPUT, f"The table has no column {column}.")
                    raise columns.missing(column) if column in OPTIONS else refusal
                cells = corrections.setdefault(columns.headings[column], {})
                for own, key in named[change.slide, change.row]:
                    cells.pop(key, None)
                    wanted = own.cells[column] if cell is None else cell.strip()
                    if wanted != cells.get(own.cells["slide"], own.cells[column]):
                        cells[key] = wanted
        corrections = {heading: cells for heading, cells in corrections.items() if cells}
        record.revision += corrections != record.corrections
        record.corrections = corrections


def check_revision(record: CohortRecord, seen: int | None) -> None:
    if seen not in (None, record.revision):
        raise MilscopeError(ErrorCode.CONFLICT, "Someone has changed the cohort since. Look at it again.")


def delete_cohort(service: Service, cohort_id: str) -> None:
    """Delete a cohort and its studies. Its slides, their analyses and its trained models are kept."""
    with service.catalog.transaction() as session:
        used = sa.select(CohortSlideRecord.slide_id).filter_by(cohort_id=cohort_id, is_fixed=True)
        locked_slides(
            session, list(filter(None, session.scalars(used)))
        )  # their analyses are about to change
        record = find_cohort(session, cohort_id, lock=True)
        studies = session.scalars(sa.select(JobRecord.id).filter_by(cohort_id=cohort_id)).all()
        end_with_parts(session, studies)
        analyses = sa.update(JobRecord).where(
            JobRecord.parent_id.in_(studies), JobRecord.kind == ANALYSE_SLIDE
        )
        session.execute(analyses.values(parent_id=None))
        held_out = sa.select(JobRecord.slide_id).where(
            JobRecord.parent_id.in_(studies), JobRecord.kind == HELD_OUT
        )
        session.add_all([removal(RemovalKind.CACHE, str(it)) for it in session.scalars(held_out.distinct())])
        session.add(removal(RemovalKind.COHORT, cohort_id))
        for after_seconds in (0, service.settings.lease_seconds):  # a worker may still be writing
            session.add_all(removal(RemovalKind.STUDY, study, after_seconds) for study in studies)
        session.delete(record)
    service.lookups.forget()
    carry_out_removals(service)
    service.catalog.wipe_deleted_rows()


def _rows(session: Session, records: Sequence[CohortRecord]) -> list[CohortRow]:
    ids, link = [record.id for record in records], CohortSlideRecord
    of_runs = sa.select(JobRecord.cohort_id).where(JobRecord.cohort_id.in_(ids))
    of_deleted = sa.select(link.cohort_id).where(link.cohort_id.in_(ids), link.slide_id.is_(None))
    runs, deleted = Counter(session.scalars(of_runs)), Counter(session.scalars(of_deleted))
    shared = ("id", "name", "project", "features", "options", "revision", "created_at")
    return [
        CohortRow(
            **{name: getattr(record, name) for name in shared},
            table=record.table_name,
            slide_table=record.slide_table_name,
            deleted_slides=deleted[record.id],
            runs=runs[record.id],
        )
        for record in records
    ]
