"""Matches the names in a cohort's table to the catalog's slides, or to feature files on the server."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

import sqlalchemy as sa
from sqlalchemy.orm import Session, aliased

from milscope.catalog.study_inputs import MatchedFile
from milscope.catalog.tables import CohortRecord, CohortSlideRecord, JobRecord, SlideRecord
from milscope.catalog.worklist import folded
from milscope.cohorts.feature_sources import FeatureSource, is_feature_file
from milscope.cohorts.slide_lookup import FeatureFinder, lookup_key, name_key, spelled_closest
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Status
from milscope.settings import Settings
from milscope.storage.buckets import is_address, listed_address
from milscope.storage.registered_slides import registered_path


@dataclass
class Matches:
    """Each name is in one of these."""

    files: dict[str, MatchedFile] = field(default_factory=dict)
    deleted: list[str] = field(default_factory=list)
    refusals: dict[str, MilscopeError] = field(default_factory=dict)


def match_names(
    session: Session, settings: Settings, cohort: CohortRecord, names: Collection[str]
) -> Matches:
    if cohort.features:
        return _match_features(settings, cohort.features, names)
    matches = Matches()
    links = {
        it.name: it for it in session.scalars(sa.select(CohortSlideRecord).filter_by(cohort_id=cohort.id))
    }
    slides = _Slides(session, [*names, *(link.slide_id for link in links.values() if link.slide_id)])
    first_names: dict[str, str] = {}  # by content
    for name in names:
        link = links.get(name)
        candidates = slides.named(link.slide_id or "") if link and link.is_fixed else slides.named(name)
        try:
            if candidates:
                slide = _only_one(candidates)
                _check_no_copy(name, first_names.setdefault(slide.sha256 or slide.path, name))
                matches.files[name] = slides.matched(slide, settings)
            elif link:
                matches.deleted.append(name)
            else:
                matches.files[name] = _feature_file(settings, name)
        except MilscopeError as error:
            matches.refusals[name] = error
    return matches


def record_matches(session: Session, cohort_id: str, slide_ids: dict[str, str], *, fix: bool) -> None:
    """Remember the matches, so that the cohort can say when one of its slides is deleted."""
    links = {
        it.name: it for it in session.scalars(sa.select(CohortSlideRecord).filter_by(cohort_id=cohort_id))
    }
    for name, slide_id in slide_ids.items():
        link = links.get(name) or CohortSlideRecord(cohort_id=cohort_id, name=name, is_fixed=False)
        if link.is_fixed and link.slide_id != slide_id:
            raise MilscopeError(ErrorCode.CONFLICT, "The cohort's slides have just changed. Try again.")
        link.slide_id, link.is_fixed = slide_id, fix or link.is_fixed
        session.add(link)


class _Slides:
    """The slides that some names or ids may mean."""

    def __init__(self, session: Session, names: Collection[str]) -> None:
        # A large catalog is sifted by the start of each name before any row is read whole.
        starts, wanted = {_start(folded(_typed(name).name)) for name in names}, set(names)
        ids = [
            slide_id
            for slide_id, name in session.execute(sa.select(SlideRecord.id, SlideRecord.folded_name))
            if slide_id in wanted or _start(name) in starts
        ]
        # A job that failed or was cancelled may have a mistyped pixel size, so the last result's comes first.
        newest = aliased(JobRecord)
        was_given_up = newest.status.in_([Status.FAILED, Status.CANCELLED])
        trusted_job_id = sa.func.coalesce(sa.case((was_given_up, SlideRecord.result_job_id)), newest.id)
        with_payloads = (
            sa.select(SlideRecord, JobRecord.payload)
            .select_from(SlideRecord)
            .join(newest, newest.id == SlideRecord.newest_job_id)
            .join(JobRecord, JobRecord.id == trusted_job_id)
            .where(SlideRecord.id.in_(ids))
            .order_by(SlideRecord.created_at.desc())
        )
        self._by_key: dict[str, list[SlideRecord]] = defaultdict(list)
        self._mpps: dict[str, float | None] = {}
        for slide, payload in session.execute(with_payloads):
            self._mpps[slide.id] = payload["mpp"]
            for key in (loose_key(slide.id), loose_key(slide.name)):
                self._by_key[key].append(slide)

    def named(self, name: str) -> list[SlideRecord]:
        """Newest first. The closest spelling wins: with its folders, then with its extension."""
        if not name:
            return []
        typed = _typed(name.casefold())
        alike = spelled_closest(name, self._by_key.get(loose_key(name), []), lambda slide: slide.name)
        if is_address(name):  # it names one slide exactly, and no other of the same name will do
            return [it for it in alike if it.path == name.removesuffix("/")][:1]
        ending = f"/{str(typed).lstrip('/')}"
        return (
            [
                it
                for it in alike
                if typed.parent.name and it.registered and it.path.casefold().endswith(ending)
            ]
            or [it for it in alike if it.name.casefold() == typed.name]
            or ([] if is_feature_file(Path(typed)) else alike)
        )

    def matched(self, slide: SlideRecord, settings: Settings) -> MatchedFile:
        if is_address(slide.path):
            listed_address(settings, slide.path)
        elif slide.registered:
            registered_path(settings, slide.path)
        sha256 = None if slide.registered else slide.sha256
        return MatchedFile(path=slide.path, slide_id=slide.id, sha256=sha256, mpp=self._mpps[slide.id])


def _typed(name: str) -> PurePosixPath:
    return PurePosixPath(name.replace("\\", "/"))


def match_key(name: str) -> str:
    """A slide of many files is uploaded as a zip."""
    return name_key(name.casefold().removesuffix(".zip"))


def loose_key(name: str) -> str:
    """Like `match_key`, but a number may have lost its zeros."""
    return lookup_key(name.casefold().removesuffix(".zip"))


def _start(name: str) -> str:
    return name.partition(".")[0].lstrip("0")


def _only_one(slides: Sequence[SlideRecord]) -> SlideRecord:
    """The same file sent twice is one slide."""
    if len({slide.sha256 or slide.path for slide in slides}) > 1:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"{len(slides)} different slides have this name. Delete the others, or put the right one's id in "
            f"the table: {', '.join(slide.id for slide in slides[:5])}.",
        )
    return slides[0]


def _check_no_copy(name: str, first_name: str) -> None:
    if name != first_name:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT,
            f"It is the same slide as {first_name}, or has the same content. Remove one of the two rows.",
        )


def _feature_file(settings: Settings, name: str) -> MatchedFile:
    """A table may name a feature file by its path from one of the operator's folders."""
    if not is_feature_file(Path(name)):
        raise MilscopeError(
            ErrorCode.NOT_FOUND, "No slide has this name. Upload or register it, or correct the table."
        )
    return _first_readable(settings, (folder.absolute() / _typed(name) for folder in settings.slide_folders))


def _match_features(settings: Settings, features: str, names: Collection[str]) -> Matches:
    matches = Matches()
    try:
        finder = FeatureFinder([registered_path(settings, features)])
    except MilscopeError as error:
        return Matches(refusals=dict.fromkeys(names, error))
    for name in names:
        try:
            source = finder.find(name)
            assert isinstance(source, FeatureSource)
            matches.files[name] = _first_readable(settings, [source.path], source.group)
        except MilscopeError as error:
            matches.refusals[name] = error
    return matches


def _first_readable(settings: Settings, paths: Iterable[Path], group: str | None = None) -> MatchedFile:
    for path in paths:
        try:
            return MatchedFile(path=str(registered_path(settings, str(path))), group=group)
        except MilscopeError:
            continue
    raise MilscopeError(
        ErrorCode.NOT_FOUND,
        "No feature file has this name in the folders that the operator lists. Correct the table or "
        "`features`.",
    )
