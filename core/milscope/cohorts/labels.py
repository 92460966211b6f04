"""Reads a cohort from its tables: each slide's target, patient, split, fold, site and pixel size."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from milscope.cohorts.cells import id_key, is_blank, number, word
from milscope.cohorts.columns import USUAL_HEADINGS, Columns, read_columns
from milscope.cohorts.joining import TCGA_BARCODE, is_normal_tissue, patient_name
from milscope.cohorts.problems import MOST_NAMED, Problems, some_of
from milscope.cohorts.samples import Entry, Per, Sample, samples_of
from milscope.cohorts.selection import selection_note
from milscope.cohorts.slide_lookup import CohortFiles, FeatureFinder, SlideFinder, SlideInput
from milscope.cohorts.split_column import split_of
from milscope.cohorts.tables import Row
from milscope.cohorts.targets import Targets, UnreadableTargetError, read_targets
from milscope.cohorts.variables import with_variables
from milscope.errors import MilscopeError
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import Target, TaskName

# How messages name an entry's fields.
FIELD_TITLES = {"target": "target", "patient": "patient", "split": "split", "fold": "fold", "mpp": "mpp"}
FIELD_TITLES |= {"chosen_group": "group"}


@dataclass(frozen=True)
class LabelledCohort:
    entries: list[Entry]  # one for each slide that has a value for the target
    task: TaskName
    target: str  # its heading
    per: Per
    notes: list[str]  # what was left out or assumed
    headings: list[str]  # every column heading of the tables


def read_cohort(
    files: CohortFiles,
    problems: Problems,
    classes: Sequence[str] = (),
    usual_targets: Sequence[str] = USUAL_HEADINGS["label"],
) -> LabelledCohort:
    """Read a cohort's tables. Add each faulty row to `problems`, and raise for a fault of a whole column."""
    columns = read_columns(files, usual_targets, problems)
    if files.matched and (deleted := files.matched.deleted):
        columns.rows[:] = [row for row in columns.rows if row.cells["slide"] not in deleted]
        columns.notes.append(f"Left out {len(deleted)} slide(s) that have been deleted.")
    targets = read_targets(columns, files.options, classes)
    rows, heading = [row for row in columns.rows if targets.has_value(row)], columns.headings["label"]
    if not rows:
        problems.add(f"No row has a value under {heading}.")
    entries = _one_per_slide(list(_entries(rows, columns, targets, files, problems)), problems)
    entries = with_variables(entries, columns, problems)
    for unit, field in (("patient", "chosen_group"), ("group", "split"), ("group", "fold")):
        _check_kept_together(entries, unit, field, problems)

    patients = samples_of(entries, "patient")
    mixed = [patient for patient in patients if len({slide.target for slide in patient.slides}) > 1]
    # A number that differs between a patient's slides, such as a tumour's purity, belongs to the slide.
    is_of_patient = targets.task == "survival" or (targets.task == "number" and not mixed)
    per = files.options.per or ("patient" if is_of_patient else "slide")
    if per == "patient" and mixed:
        problems.add(
            f"The patient's slides differ under {heading}. Correct them, or give `per` slide.",
            *(slide for patient in mixed for slide in patient.slides),
        )
    notes = [*columns.notes, *_without_value(columns, targets), *_labelled_as_tumour(patients)]
    notes += selection_note(
        "The patients with no slide", [it.target for it in patients], _targets_of_slideless(columns, targets)
    )
    headings = [heading for table in columns.tables for heading in table.header]
    return LabelledCohort(entries, targets.task, heading, per, notes, headings)


def read_cohort_for(
    card: ModelCard, files: CohortFiles, problems: Problems, is_for_testing: bool
) -> LabelledCohort:
    """Read a cohort with a model's task, target and classes.

    For testing, return the test rows if there are any. Otherwise return the rows that are not test rows.
    """
    cohort = read_whole_cohort_for(card, files, problems)
    tests = [entry for entry in cohort.entries if entry.split == "test"]
    entries = tests if is_for_testing and tests else [it for it in cohort.entries if it.split != "test"]
    return replace(cohort, entries=spelled_as(entries, card.classes, problems))


def read_whole_cohort_for(card: ModelCard, files: CohortFiles, problems: Problems) -> LabelledCohort:
    """Read all rows with a model's task and target. Labels keep the table's spelling."""
    given = files.options
    if given.task not in (None, card.task):
        problems.add(f"The task of {card.name} is {card.task}, not {given.task}. Leave out `task`.")
    from_card = {"task": card.task, "event": given.event or card.event, "per": given.per or card.per}
    usual = USUAL_HEADINGS["label"]
    # If the model predicts something else, such as a mutation, do not fall back on a column of diagnoses.
    headings = usual if (card.target or "label").casefold() in usual else usual[:1]
    files = replace(files, options=given.model_copy(update=from_card))
    cohort = read_cohort(files, problems, card.classes, [card.target or "label", *headings])
    if card.target and not given.target and cohort.target.casefold() != card.target.casefold():
        cohort.notes.append(
            f"The model predicts {card.target}, which is read from the column {cohort.target}."
        )
    return cohort


def spelled_as(entries: Sequence[Entry], classes: Sequence[str], problems: Problems) -> list[Entry]:
    """Return the entries with each label spelled as its class is. An unknown label is a problem."""
    spellings = {name.casefold(): name for name in classes}
    for entry in entries:
        if classes and entry.label.casefold() not in spellings:
            problems.add(f"The label {entry.label!r} is none of the classes ({', '.join(classes)}).", entry)
    return [replace(entry, label=spellings.get(entry.label.casefold(), entry.label)) for entry in entries]


def _entries(
    rows: Sequence[Row], columns: Columns, targets: Targets, files: CohortFiles, problems: Problems
) -> Iterator[Entry]:
    mpps, digests = (files.matched.mpps, files.matched.digests) if files.matched else ({}, {})
    finder = files.matched or (
        FeatureFinder(files.feature_paths)
        if files.feature_paths
        else SlideFinder([*files.slide_folders, (files.slide_table or files.table).parent])
    )
    filled = [{name: cell for name, cell in row.cells.items() if not is_blank(cell)} for row in rows]
    in_use = {name for cells in filled for name in cells}
    needed = columns.headings.keys() & ({"slide", "fold", "group"} | in_use & {"patient", "split"})
    for row, cells in zip(rows, filled, strict=True):
        name, patient = cells.get("slide", ""), patient_name(row)
        split = split_of(cells.get("split", ""), columns.headings.get("split", ""))
        faults = list(_faults(cells, needed - ({"fold"} if split == "test" else set()), columns))
        barcode = TCGA_BARCODE.search(f"{name} {patient}") if files.options.site_column != "none" else None
        site = cells.get("site") or (barcode["site"] if barcode else "")
        about: Entry | int = row.number
        try:
            if name:
                label, value = targets.read(row)
                about = Entry(
                    row=row.number,
                    name=name,
                    source=finder.find(name),
                    label=label,
                    value=value,
                    patient=id_key(patient or "") or None,
                    patient_name=patient,
                    split=split,
                    fold=word(cells.get("fold", "")) or None,
                    site=id_key(site) or None,
                    chosen_group=id_key(cells.get("group", "")) or None,
                    mpp=_pixel_size(cells.get("mpp", "")) or mpps.get(name) or files.declared.mpp,
                    sha256=digests.get(name),
                )
                yield about
        except UnreadableTargetError as error:
            faults.append(str(error))
        except MilscopeError as error:
            faults.append(f"{name} {error.message}")
        for fault in faults:
            problems.add(fault, about)


def _faults(cells: dict[str, str], needed: set[str], columns: Columns) -> Iterator[str]:
    for column in sorted(needed - cells.keys()):
        yield f"The row has nothing under {columns.headings[column]}. Fill it in, or remove the row."
    if (split := cells.get("split")) and not split_of(split, heading := columns.headings["split"]):
        yield (
            f"The column {heading} has the split {split!r}. Use train, validation or test. "
            "If it holds folds, name it with `folds`, and if it is no split, give `split_column` none."
        )
    if (mpp := cells.get("mpp")) and not _pixel_size(mpp):
        yield f"The row has the mpp {mpp!r}. Give micrometres per pixel, such as 0.25."


def _pixel_size(cell: str) -> float | None:
    return mpp if (mpp := number(cell)) and mpp > 0 else None


def _without_value(columns: Columns, targets: Targets) -> Iterator[str]:
    used = {row.cells["slide"] for row in columns.rows if targets.has_value(row)}
    if rows := [row for row in columns.rows if row.cells["slide"] not in used]:
        names = ("label", "event") if targets.task == "survival" else ("label",)
        blanks = Counter(
            row.cells[name] or "empty" for row in rows for name in names if is_blank(row.cells[name])
        )
        slides = {row.cells["slide"] for row in rows}
        patients = {id_key(patient_name(row) or row.cells["slide"]) for row in rows}
        yield (
            f"Left out {len(slides)} slide(s) of {len(patients)} patient(s) with no value under "
            f"{' or '.join(columns.headings[name] for name in names)} ({some_of(list(blanks) or ['empty'])})."
        )


def _targets_of_slideless(columns: Columns, targets: Targets) -> list[Target]:
    found: dict[str | None, Target] = {}
    for row in columns.slideless:
        with suppress(KeyError, UnreadableTargetError):  # the target may be in the table of slides
            if targets.has_value(row):
                label, value = targets.read(row)
                found[patient_name(row) or row.cells["slide"]] = label if value is None else value
    return list(found.values())


def _labelled_as_tumour(patients: Sequence[Sample]) -> Iterator[str]:
    names = [
        slide.name
        for patient in patients
        for slide in patient.slides
        if is_normal_tissue(slide.name)
        and any(it.target == slide.target and not is_normal_tissue(it.name) for it in patient.slides)
    ]
    if names:
        yield (
            f"{len(names)} slide(s) have barcodes that say normal tissue, but the same target as their "
            f"patient's tumour: {some_of(names, MOST_NAMED)}. If it describes the tumour, remove those rows."
        )


def _check_kept_together(entries: Sequence[Entry], unit: str, field: str, problems: Problems) -> None:
    """Refuses a patient or a group whose slides differ in a field, such as the fold."""
    sides: dict[str, dict[str, Entry]] = defaultdict(dict)
    for entry in entries:
        if getattr(entry, unit) and getattr(entry, field):
            sides[getattr(entry, unit)].setdefault(getattr(entry, field), entry)
    title = FIELD_TITLES[field]
    for name, side in sides.items():
        if len(side) > 1:
            kind = "group" if unit == "group" and next(iter(side.values())).chosen_group else "patient"
            where = some_of([f"{entry} in {title} {value}" for value, entry in side.items()], 2)
            problems.add(
                f"{kind.capitalize()} {name} has {where}. Keep each {kind} in one {title}.", *side.values()
            )


def _one_per_slide(entries: list[Entry], problems: Problems) -> list[Entry]:
    first: dict[SlideInput, Entry] = {}
    for entry in entries:
        earlier = first.setdefault(entry.source, entry)
        for field, title in FIELD_TITLES.items():
            if (one := getattr(earlier, field)) != (other := getattr(entry, field)):
                # Equal row numbers mean that one slide was joined to two rows of the clinical table.
                second = "another row of its patient" if entry.row == earlier.row else f"row {entry.row}"
                problems.add(
                    f"It has the {title} {one!r}, but {second} gives it {other!r}. Keep one.", earlier
                )
    return list(first.values())
