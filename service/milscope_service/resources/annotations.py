"""Reading and changing a slide's annotations, so that nobody's work is overwritten unseen."""

import json
from collections.abc import Callable, Collection, Iterable
from typing import Any

from sqlalchemy.orm import Session

from milscope.annotations.annotation import to_geometry
from milscope.annotations.reading import annotation_of
from milscope.annotations.storable import check_annotation_size, storable_features
from milscope.catalog import annotations as stored
from milscope.catalog.tables import AnnotationRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.annotations import AnnotationEdit, AnnotationRevision, Annotations
from milscope.schemas.api import Caller
from milscope.storage.free_space import require_room
from milscope_service.resources.records import find_slide
from milscope_service.service import Service

# Given a slide's newest revision and the annotations in it, return those that it is to have.
Change = Callable[[Session, int, list[AnnotationRecord]], Collection[str]]


def read(service: Service, slide_id: str, revision: int | None) -> Annotations:
    with service.catalog.statements() as session:
        newest = stored.newest_revision(session, find_slide(session, slide_id).id)
        if revision is not None and revision > newest:
            raise MilscopeError(ErrorCode.NOT_FOUND, f"The newest revision of these annotations is {newest}.")
        return stored.annotations_at(session, slide_id, newest if revision is None else revision)


def read_history(service: Service, slide_id: str) -> list[AnnotationRevision]:
    with service.catalog.statements() as session:
        return stored.history(session, find_slide(session, slide_id).id)


def replace(
    service: Service, slide_id: str, caller: Caller, document: Any, seen: int | None, *, is_required: bool
) -> Annotations:
    """Replace all annotations. Only a sender who has `seen` the newest revision may remove or alter one.

    Unless that `is_required`, it does not matter for a slide's first annotations, which may be a file that
    was downloaded from another slide.
    """
    wanted = storable_features(document).values()

    def change(session: Session, newest: int, current: list[AnnotationRecord]) -> Collection[str]:
        texts = {record.feature for record in current}
        if not (newest or is_required):
            return wanted
        _check_exists(seen or 0, newest)
        if seen is None and not texts <= set(wanted):
            raise MilscopeError(
                ErrorCode.CONFLICT,
                f"This slide has annotations that yours would replace. {_last_change(session, slide_id)} "
                f'Fetch them, and send yours with the header If-Match: "{newest}". Or add yours with PATCH.',
            )
        if seen not in (None, newest) and texts != set(wanted):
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

    def change(session: Session, newest: int, current: list[AnnotationRecord]) -> Collection[str]:
        _check_exists(asked.revision, newest)
        by_id = _by_id(current)
        unseen = {key: record for key, record in by_id.items() if record.added_in > asked.revision}
        seen = _by_id(stored.records_at(session, slide_id, asked.revision)) if asked.revision < newest else {}
        # A sender may undo their own change before its answer has come.
        own = {it.revision for it in stored.history(session, slide_id) if it.author == caller.name}
        is_gone = not by_id.keys() >= set(asked.remove) or any(
            seen[key].removed_in not in own for key in added.keys() & seen.keys() - by_id.keys()
        )
        is_edited = any(
            key in seen or key in added or unseen[key].added_in not in own
            for key in touched & unseen.keys()
            if unseen[key].feature != added.get(key)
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
    """Work the change out with no lock held, since geometry can be slow, and again if another came first."""
    while True:
        with service.catalog.statements() as session:
            revision = stored.newest_revision(session, find_slide(session, slide_id).id)
            current = stored.records_at(session, slide_id, revision)
            wanted = change(session, revision, current)
        if added := set(wanted) - {record.feature for record in current}:
            check_annotation_size(wanted)
            require_room(service.settings, 2 * sum(map(len, added)))  # a database logs what it stores
        with service.catalog.transaction() as session:
            find_slide(session, slide_id, lock=True)
            if stored.newest_revision(session, slide_id) == revision:
                session.add_all(current)
                is_changed = stored.add_revision(session, slide_id, caller.name, current, wanted)
                break
    if is_changed:
        revision += 1
        service.audit.record(caller, "annotated", slide_id=slide_id, revision=str(revision))
    return read(service, slide_id, revision)


def _by_id(records: Iterable[AnnotationRecord]) -> dict[str, AnnotationRecord]:
    return {json.loads(record.feature)["id"]: record for record in records}


def _check_exists(revision: int, newest: int) -> None:
    if revision > newest:
        raise MilscopeError(
            ErrorCode.CONFLICT,
            f"These annotations have no revision {revision}: the newest is {newest}. Nothing was saved. "
            "Fetch them, and name the revision that you get.",
        )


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
