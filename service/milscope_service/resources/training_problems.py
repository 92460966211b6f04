"""Finds what a table may hold, but would make a training run fail, so that it shows before one starts."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from difflib import get_close_matches

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.annotations.reading import read_annotations
from milscope.annotations.tile_labels import ClassedRegions, ClassNames
from milscope.catalog.annotations import geojson_as_of
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import Entry
from milscope.cohorts.splits import FEWEST_PATIENTS
from milscope.errors import ErrorCode, MilscopeError
from milscope.results.scales import is_harmless
from milscope.schemas.api import Status
from milscope.schemas.base import Notice, Subject
from milscope_service.resources.cohort_reading import Reading


def training_problems(session: Session, reading: Reading) -> list[Notice]:
    if reading.cohort is None:
        return []
    entries, slide_ids = reading.cohort.entries, reading.inputs.slide_ids
    on_slides = {entry: slide_ids[entry.name] for entry in entries if entry.name in slide_ids}
    found = _without_pixel_size(session, on_slides)
    if reading.cohort.task == "classes":
        awaited = Counter(
            it.cells["label"] for it in reading.rows if it.cells["slide"] in reading.matches.refusals
        )
        classes = sorted({entry.label for entry in entries})
        found += [
            *_in_rare_classes(entries, awaited),
            *_with_lesions_though_negative(session, on_slides, classes),
        ]
    return sorted(found, key=lambda problem: (problem.subject and problem.subject.row) or 0)


def _in_rare_classes(entries: Sequence[Entry], awaited: Counter[str]) -> Problems:
    """A misspelt label makes a class of its own. `awaited` counts the rows whose slides are still to come."""
    members: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        members[entry.label].append(entry)
    # Unless the table names its test rows, one patient of each class is held out.
    needed = FEWEST_PATIENTS + all(entry.split != "test" for entry in entries)
    patients = {label: len({entry.case for entry in of_class}) for label, of_class in members.items()}
    common, problems = (
        [label for label, count in patients.items() if count + awaited[label] >= needed],
        Problems(),
    )
    for label in (label for label in members if label not in common):
        guess = "".join(f" Is it a misspelling of {it!r}?" for it in get_close_matches(label, common, 1))
        problems.add(
            f"The class {label!r} has {patients[label]} patient(s), and training needs {needed}.{guess} "
            "Correct the label, leave the row out, or add patients.",
            *members[label],
        )
    return problems


def _with_lesions_though_negative(
    session: Session, slide_ids: dict[Entry, str], classes: list[str]
) -> list[Notice]:
    """The negative class is chosen with the run, so this goes by a name such as normal or benign."""
    harmless = [name for name in classes if is_harmless(name, None)]
    names = ClassNames(classes, harmless[0] if len(harmless) == 1 else None)
    negative = {it: id_ for it, id_ in slide_ids.items() if it.label == names.negative and it.split != "test"}
    stored, problems = geojson_as_of(session, negative.values(), time.time()), []
    for entry, slide_id in negative.items():
        try:
            if slide_id in stored:
                annotations = read_annotations(stored[slide_id], "What is stored")
                ClassedRegions.from_annotations(annotations, names, entry.label)
        except MilscopeError as error:
            subject = Subject(row=entry.row, slide=entry.name)
            problems.append(Notice(code="lesion_on_negative_slide", message=error.message, subject=subject))
    return problems


def _without_pixel_size(session: Session, slide_ids: dict[Entry, str]) -> Problems:
    """Each new slide is analysed, and that shows whether its file gives one."""
    newest = sa.select(SlideRecord.id, JobRecord.error).join(
        JobRecord, JobRecord.id == SlideRecord.newest_job_id
    )
    failed = session.execute(newest.where(JobRecord.status == Status.FAILED))
    unknown = {id_ for id_, error in failed if error and error["code"] == ErrorCode.MPP_UNKNOWN}
    problems = Problems()
    for entry, slide_id in slide_ids.items():
        if slide_id in unknown and not entry.mpp:
            problems.add(
                "Its file gives no pixel size that can be trusted. Enter one.",
                entry,
                code=ErrorCode.MPP_UNKNOWN,
            )
    return problems
