"""Reading and changing a slide's annotations, so that nobody's work is overwritten unseen."""

import json
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sqlalchemy.orm import Session

from milscope.annotations.annotation import to_geometry
from milscope.annotations.reading import annotation_of
from milscope.annotations.storable import storable_features
from milscope.catalog import annotations as stored
from milscope.catalog.tables import AnnotationRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.annotations import AnnotationEdit, AnnotationRevision, Annotations
from milscope.schemas.api import Caller
from milscope_service.queries.records import find_slide
from milscope_service.service import Service

# Given the annotations that a slide has, return those that it is to have.
Change = Callable[[Session, list[AnnotationRecord]], Iterable[str]]


def read(service: Service, slide_id: str, revision: int | None) -> Annotations:
    with service.catalog.statements() as session:
        newest = stored.newest_revision(session, find_slide(session, slide_id).id)
        if revision is not None and revision > newest:
            raise MilscopeError(ErrorCode.NOT_FOUND, f"The newest revision of these annotations is {newest}.")
        return stored.annotations_at(session, slide_id, newest if revision is None else revision)


def read_history(service: Service, slide_id: str) -> list[AnnotationRevision]:
    with service.catalog.statements() as session:
        return stored.history(session, find_slide(session, slide_id).id)


def replace(service: Service, slide_id: str, caller: Caller, document: Any, seen: int | None) -> Annotations:
    """Replace all annotations. Only a sender who has `seen` the newest revision may remove or alter one."""
    wanted = storable_features(document).values()

    def change(session: Session, current: list[AnnotationRecord]) -> Iterable[str]:
        newest, texts = stored.newest_revision(session, slide_id), {record.feature for record in current}
        if seen is None and not texts <= set(wanted):
            raise MilscopeError(
                ErrorCode.CONFLICT,
                f"This slide has annotations that yours would replace. {_last_change(session, slide_id)} "
                f'Fetch them, and send yours with the header If-Match: "{newest}". Or add yours with PATCH.',
            )
        if newest and seen not in (None, newest) and texts != set(wanted):
            raise MilscopeError(
                ErrorCode.CONFLICT,
                f"You edited revision {seen}. {_last_change(session, slide_id)} Nothing was saved. "
                "Fetch the annotations again, and repeat your change.",
            )
        return wanted

    return _apply(service, slide_id, caller, change)


def edit(service: Service, slide_id: str, caller: Caller, asked: AnnotationEdit) -> Annotations:
    """Add and remove annotations. Keep others' newer changes, and refuse an edit that conflicts with them."""
    added = storable_features(asked.add)
    touched = {*asked.remove, *added}

    def change(session: Session, current: list[AnnotationRecord]) -> Iterable[str]:
        by_id = {json.loads(record.feature)["id"]: record for record in current}
        unseen = {key: record for key, record in by_id.items() if record.added_in > asked.revision}
        seen_ids = {
            json.loads(record.feature)["id"]
            for record in (stored.records_at(session, slide_id, asked.revision) if unseen else ())
        }
        is_gone = not by_id.keys() >= set(asked.remove)
        # Check whether someone else has edited an annotation that this edit touches. A newer id that the
        # sender's revision lacks must be the sender's own, so it is no conflict.
        is_edited = any(
            key in seen_ids and unseen[key].feature != added.get(key) for key in touched & {*unseen}
        )
        others = [record.feature for key, record in unseen.items() if key not in touched]
        if is_gone or is_edited or _disagree(added.values(), others):
            raise MilscopeError(
                ErrorCode.CONFLICT,
                f"The annotations at this place have changed. {_last_change(session, slide_id)} "
                "Your change was not saved. Look at them as they are now, and repeat it if it still holds.",
            )
        return [*(record.feature for key, record in by_id.items() if key not in touched), *added.values()]

    return _apply(service, slide_id, caller, change)


def _apply(service: Service, slide_id: str, caller: Caller, change: Change) -> Annotations:
    with service.catalog.transaction() as session:
        find_slide(session, slide_id, lock=True)
        revision = stored.newest_revision(session, slide_id)
        current = stored.records_at(session, slide_id, revision)
        is_changed = stored.add_revision(session, slide_id, caller.name, current, change(session, current))
    if is_changed:
        revision += 1
        service.audit.record(caller, "annotated", slide_id=slide_id, revision=str(revision))
    return read(service, slide_id, revision)


def _last_change(session: Session, slide_id: str) -> str:
    changes = stored.history(session, slide_id)
    return f"{changes[0].author} made revision {changes[0].revision}." if changes else "There are none."


def _disagree(ours: Collection[str], theirs: Collection[str]) -> bool:
    """Whether a region of ours overlaps one of theirs that has another label."""
    if not (ours and theirs):
        return False
    import shapely  # slow to import, and most slides have no annotations

    def regions(texts: Iterable[str]) -> list[tuple[str, shapely.Geometry]]:
        found = filter(None, (annotation_of(json.loads(text)) for text in texts))
        return [(annotation.label.casefold(), to_geometry(annotation.polygons)) for annotation in found]

    others = regions(theirs)
    tree = shapely.STRtree([shape for _, shape in others])
    return any(
        others[index][0] != label and not shapely.touches(shape, others[index][1])
        for label, shape in regions(ours)
        for index in tree.query(shape, predicate="intersects")
    )
