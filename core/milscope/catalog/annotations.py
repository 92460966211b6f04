"""Slides' annotations and their history. A change marks rows as removed, so every revision can be read."""

import json
from collections.abc import Collection, Iterable

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.annotations.storable import check_annotation_count
from milscope.catalog.tables import AnnotationRecord, AnnotationRevisionRecord
from milscope.schemas.annotations import AnnotationFeature, AnnotationRevision, Annotations


def newest_revision(session: Session, slide_id: str) -> int:
    """Return the number of the slide's newest revision, or 0 if it has never been annotated."""
    newest = sa.select(sa.func.max(AnnotationRevisionRecord.revision)).filter_by(slide_id=slide_id)
    return session.scalar(newest) or 0


def history(session: Session, slide_id: str) -> list[AnnotationRevision]:
    """List the revisions of a slide's annotations, newest first."""
    query = sa.select(AnnotationRevisionRecord).filter_by(slide_id=slide_id)
    records = session.scalars(query.order_by(AnnotationRevisionRecord.revision.desc()))
    return [AnnotationRevision.model_validate(record, from_attributes=True) for record in records]


def records_at(session: Session, slide_id: str, revision: int) -> list[AnnotationRecord]:
    """List the annotations that a slide had at this revision, oldest first."""
    query = sa.select(AnnotationRecord).where(AnnotationRecord.slide_id == slide_id, _exists_at(revision))
    return list(session.scalars(query.order_by(AnnotationRecord.added_in, AnnotationRecord.position)))


def annotations_at(session: Session, slide_id: str, revision: int) -> Annotations:
    """An annotation that was removed and brought back unchanged, as by undo, keeps its author and time."""
    changes = {change.revision: change for change in history(session, slide_id)}
    removed = sa.select(AnnotationRecord.feature, AnnotationRecord.added_in).where(
        AnnotationRecord.slide_id == slide_id, AnnotationRecord.removed_in <= revision
    )
    earliest_last = session.execute(removed.order_by(AnnotationRecord.added_in.desc()))
    first_added_in = {_content(text): added_in for text, added_in in earliest_last}
    features = []
    for record in records_at(session, slide_id, revision):
        earlier = first_added_in and first_added_in.get(_content(record.feature))
        change = changes[earlier or record.added_in]
        made = {"author": change.author, "created_at": change.created_at}
        features.append(AnnotationFeature.model_validate(json.loads(record.feature) | made))
    return Annotations(revision=revision, features=features)


def _content(feature: str) -> str:
    """The same text for 1 and 1.0, which a browser does not tell apart."""
    return json.dumps(json.loads(feature, parse_int=float))


def revisions_as_of(session: Session, slide_ids: Collection[str], moment: float) -> dict[str, int]:
    """Return each slide's revision at that moment. Slides with no revision by then are omitted."""
    query = (
        sa.select(AnnotationRevisionRecord.slide_id, sa.func.max(AnnotationRevisionRecord.revision))
        .where(AnnotationRevisionRecord.created_at <= moment)
        .group_by(AnnotationRevisionRecord.slide_id)
    )
    wanted = set(slide_ids)  # filtered here, since a cohort may exceed SQL's limit on parameters
    return {slide_id: revision for slide_id, revision in session.execute(query) if slide_id in wanted}


def geojson_at(session: Session, slide_id: str, revision: int) -> str:
    """Return the slide's annotations at this revision, as a JSON list of features."""
    return f"[{','.join(record.feature for record in records_at(session, slide_id, revision))}]"


def geojson_as_of(session: Session, slide_ids: Collection[str], moment: float) -> dict[str, str]:
    """Return each slide's annotations at that moment, if it had any. Later edits never change the answer."""
    revisions = revisions_as_of(session, slide_ids, moment)
    texts = {slide_id: geojson_at(session, slide_id, revision) for slide_id, revision in revisions.items()}
    return {slide_id: text for slide_id, text in texts.items() if text != "[]"}


def add_revision(
    session: Session,
    slide_id: str,
    author: str,
    current: Collection[AnnotationRecord],
    wanted: Iterable[str],
) -> bool:
    """Replace the `current` annotations with the `wanted` ones. Return False if they are the same.

    An annotation that is in both keeps its author. The caller holds the slide's lock.
    """
    texts, known = dict.fromkeys(wanted), {record.feature for record in current}
    check_annotation_count(len(texts))
    added = [text for text in texts if text not in known]
    removed = [record for record in current if record.feature not in texts]
    if not (added or removed):
        return False
    revision = newest_revision(session, slide_id) + 1
    for record in removed:
        record.removed_in = revision
    session.add_all(
        AnnotationRecord(slide_id=slide_id, added_in=revision, position=position, feature=text)
        for position, text in enumerate(added)
    )
    session.add(
        AnnotationRevisionRecord(
            slide_id=slide_id, revision=revision, author=author, added=len(added), removed=len(removed)
        )
    )
    return True


def _exists_at(revision: int) -> sa.ColumnElement[bool]:
    is_kept = AnnotationRecord.removed_in.is_(None) | (AnnotationRecord.removed_in > revision)
    return (AnnotationRecord.added_in <= revision) & is_kept
