"""Erases a deleted slide's name from the cohorts' tables, and puts it back if the slide is sent again.

The slide's row stays, under a stand-in such as deleted-3fa91c07.svs, so that its label is not lost.
"""

import csv
import hashlib
import re
import time
import unicodedata
import zipfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import openpyxl
import sqlalchemy as sa
from openpyxl.cell import WriteOnlyCell
from sqlalchemy.orm import Session

from milscope.catalog.database import ROW_ONLY
from milscope.catalog.parts import UNFINISHED
from milscope.catalog.tables import CohortRecord, CohortSlideRecord, JobRecord, SlideRecord
from milscope.cohorts.cells import number
from milscope.cohorts.columns import USUAL_HEADINGS
from milscope.cohorts.slide_lookup import COUNT_MARK
from milscope.cohorts.tables import Table, load_table
from milscope.errors import MilscopeError
from milscope.storage.atomic import atomic_file
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked
from milscope_service.resources.matching import loose_key, match_key, match_names
from milscope_service.service import Service

_STAND_IN = re.compile(r"deleted-[0-9a-f]{8}")


def tables_locked(folder: DataFolder) -> AbstractContextManager[None]:
    """Hold this to write or erase a cohort's tables. Take it before any lock in the catalog."""
    return locked(folder.catalog / "tables.lock")


def table_paths(folder: DataFolder, cohort: CohortRecord) -> list[Path]:
    """The cohort's table, and then any table of slides."""
    names = {"table": cohort.table_name, "slide_table": cohort.slide_table_name}
    return [folder.cohort(cohort.id) / part / name for part, name in names.items() if name]


def rows_naming(service: Service, slide: SlideRecord) -> dict[str, set[str]]:
    """Return, by cohort, the names that may mean this slide. Not every match is recorded."""
    with service.catalog.statements() as session:
        cohorts = session.scalars(sa.select(CohortRecord).filter_by(features=None)).all()
    found, key = {}, loose_key(slide.name)
    for cohort in cohorts:
        with suppress(MilscopeError):  # a damaged table must not keep a slide from being deleted
            tables = list(_read(service.folder, cohort))
            listed = [*_mended_names(cohort, tables).values()]
            for table, place in tables:
                if place is not None:
                    listed += [row.cells["slide"] for row in table.rows({"slide": place})]
            if names := {name for name in listed if loose_key(name) == key}:
                found[cohort.id] = names
    return found


def erase_deleted_names(service: Service, cohort_id: str) -> None:
    bare = sa.select(CohortSlideRecord).filter_by(cohort_id=cohort_id, slide_id=None, name_sha256=None)
    with tables_locked(service.folder):
        with service.catalog.statements() as session:
            if not (cohort := session.get(CohortRecord, cohort_id)):
                return
            names = [link.name for link in session.scalars(bare)]
            gone = match_names(session, service.settings, cohort, names).deleted
        stems = {name: f"deleted-{_digest(cohort, name)[:8]}" for name in gone}
        tables = list(_read(service.folder, cohort))
        mended = _mended_names(cohort, tables)
        # A misspelt name tells as much as the right one, unless it is another slide's.
        stems |= {
            typed: stems[name]
            for typed, name in mended.items()
            if name in stems and typed not in mended.values()
        }
        _erase_from_tables(tables, stems)
        with service.catalog.transaction() as session:
            _move_corrections(
                session, cohort_id, tables, {name: _renamed(name, it) for name, it in stems.items()}
            )
            for link in session.scalars(bare).all():
                if link.name in gone:
                    link.name_sha256 = _digest(cohort, loose_key(link.name))
                    link.name = _renamed(link.name, stems[link.name])
                    link.deleted_at = link.deleted_at or time.time()
                elif link.name in names:  # another slide has this name
                    session.delete(link)
    service.catalog.wipe_deleted_rows()


def restore_returned_names(service: Service, cohort_id: str) -> None:
    """Give a row its name back if a slide of that name has been sent since its own was deleted."""
    with service.catalog.statements() as session:
        if not _returned(session, cohort_id):
            return
    with tables_locked(service.folder):
        with service.catalog.statements() as session:
            if not (returned := _returned(session, cohort_id)):
                return
            cohort = session.get_one(CohortRecord, cohort_id)
        stems = {_split(stand_in)[0]: _split(name)[0] for stand_in, name in returned.items()}

        def restored(cell: str) -> str:
            return _STAND_IN.sub(lambda stem: stems.get(stem[0], stem[0]), cell)

        for table, _ in (tables := list(_read(service.folder, cohort))):
            _rewrite(table, lambda _, cell: restored(cell))
        with service.catalog.transaction() as session:
            _move_corrections(session, cohort_id, tables, {name: restored(name) for name in returned})
            links = sa.delete(CohortSlideRecord).filter_by(cohort_id=cohort_id)
            session.execute(links.where(CohortSlideRecord.name.in_(returned)))


def _returned(session: Session, cohort_id: str) -> dict[str, str]:
    """Return the name of each slide that has come back, by its stand-in."""
    erased = sa.select(CohortSlideRecord).filter_by(cohort_id=cohort_id)
    links = session.scalars(erased.where(CohortSlideRecord.name_sha256.is_not(None))).all()
    if not links or not (cohort := session.get(CohortRecord, cohort_id)):
        return {}
    # A study that is under way reads the tables, and must find them as they were when it was asked for.
    studies = sa.select(JobRecord.id).filter_by(cohort_id=cohort_id)
    if session.scalar(studies.where(JobRecord.status.in_(UNFINISHED)).limit(1)):
        return {}
    since = min(link.deleted_at or 0 for link in links)
    slides = sa.select(SlideRecord.name, SlideRecord.created_at).where(SlideRecord.created_at > since)
    newest = {
        _digest(cohort, loose_key(it.name)): it for it in session.execute(slides.order_by("created_at"))
    }
    rows_by_name = Counter(link.name_sha256 for link in links)  # of two, either might be meant
    return {
        link.name: slide.name
        for link in links
        if (slide := newest.get(str(link.name_sha256)))
        and slide.created_at > (link.deleted_at or 0)
        and rows_by_name[link.name_sha256] == 1
    }


def _read(folder: DataFolder, cohort: CohortRecord) -> Iterator[tuple[Table, int | None]]:
    """Yield each table, and the index of its column of slides if it has one."""
    chosen = {"slide": cohort.options.get("slide_column"), "label": cohort.options.get("target")}
    headings = USUAL_HEADINGS | {column: [heading] for column, heading in chosen.items() if heading}
    paths = table_paths(folder, cohort)
    for path, required in zip(
        paths, [["label"], ["slide"]] if paths[1:] else [["slide", "label"]], strict=True
    ):
        table = load_table(path, headings, required)
        yield table, table.positions({"slide": headings["slide"]}).get("slide")


def _mended_names(cohort: CohortRecord, tables: Collection[tuple[Table, int | None]]) -> dict[str, str]:
    """Return the slides' names that users have corrected, by what the table has."""
    headings = (table.header[place] for table, place in tables if place is not None)
    return {typed: name for it in headings for typed, name in cohort.corrections.get(it, {}).items()}


def _erase_from_tables(tables: Collection[tuple[Table, int | None]], stems: Mapping[str, str]) -> None:
    """Another column may repeat a name, as a path or as the patient. What rows share is no name."""
    by_key = {match_key(name): stem for name, stem in stems.items() if number(name) is None}
    counts = [Counter(cell for _, cells in table.body for cell in set(cells)) for table, _ in tables]
    repeats = {
        cell: by_key[key]
        for cell in set().union(*counts)
        if all(count[cell] <= 1 for count in counts) and (key := match_key(cell)) in by_key
    }
    for table, slide_place in tables:

        def erased(place: int, cell: str, slide_place: int | None = slide_place) -> str:
            stem = (stems if place == slide_place else repeats).get(cell)
            return _renamed(cell, stem) if stem else cell

        _rewrite(table, erased)


def _rewrite(table: Table, edit: Callable[[int, str], str]) -> None:
    """Save the table alone, without any titles or other sheets of its file. Rows keep their numbers."""
    body = {row: [edit(place, cell) for place, cell in enumerate(cells)] for row, cells in table.body}
    if body == dict(table.body):
        return
    body[min(body) - 1] = table.header
    rows = [body.get(row, []) for row in range(1, max(body) + 1)]
    with atomic_file(table.path) as partial:
        if zipfile.is_zipfile(table.path):
            _write_workbook(rows, partial)
        else:
            with partial.open("w", encoding="utf-8-sig", newline="") as file:
                csv.writer(file).writerows(rows)


def _write_workbook(rows: list[list[str]], path: Path) -> None:
    workbook = openpyxl.Workbook(write_only=True)
    sheet = workbook.create_sheet()
    for row in rows:
        cells = [WriteOnlyCell(sheet, text) for text in row]
        for cell in cells:
            cell.data_type = "s"  # even where it starts like a formula
        sheet.append(cells)
    workbook.save(path)


def _move_corrections(
    session: Session,
    cohort_id: str,
    tables: Collection[tuple[Table, int | None]],
    new_names: Mapping[str, str],
) -> None:
    slide_headings = {table.header[place] for table, place in tables if place is not None}

    def renamed(text: str) -> str:
        """A slide's name is a correction's key, perhaps with a count, or the correction of a misspelt one."""
        name, *count = text.partition(COUNT_MARK)
        return "".join([new_names.get(name, name), *count])

    if cohort := session.get(CohortRecord, cohort_id, with_for_update=ROW_ONLY):
        cohort.corrections = {
            heading: {
                renamed(key): renamed(cell) if heading in slide_headings else cell
                for key, cell in cells.items()
            }
            for heading, cells in cohort.corrections.items()
        }


def _digest(cohort: CohortRecord, text: str) -> str:
    return hashlib.sha256(f"{cohort.id}{text}".encode()).hexdigest()


def _split(name: str) -> tuple[str, str]:
    """Return a name without its folders and its extension, and that extension."""
    file = re.split(r"[/\\]", unicodedata.normalize("NFC", name).rstrip("/"))[-1]
    end = len(file) - len(file.casefold().removeprefix(match_key(file)))
    return file[:end], file[end:]


def _renamed(name: str, stem: str) -> str:
    return stem + _split(name)[1]
