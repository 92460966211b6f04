"""What each project holds on disk, and what nothing needs."""

import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import sqlalchemy as sa

from milscope.catalog.database import Catalog
from milscope.catalog.parts import UNFINISHED
from milscope.catalog.projects import project_names
from milscope.catalog.scope import Scope
from milscope.catalog.tables import CohortRecord, JobRecord, SlideRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.projects import ProjectStorage, Storage, Unneeded
from milscope.storage.buckets import copy_folder, is_address
from milscope.storage.data_folder import compiled_mark
from milscope.storage.locks import locked
from milscope.storage.model_store import ModelStore
from milscope.storage.scratch import held_features
from milscope_service.resources.erasing import erase, erase_features


def measure_storage(catalog: Catalog) -> Storage:
    return Storage(
        projects=[_measure(catalog.within(Scope((name,), name))) for name in project_names(catalog)],
        unneeded=_sizes(*_unneeded(catalog)),
        free_bytes=shutil.disk_usage(catalog.folder.root).free,
    )


def prune(catalog: Catalog) -> Unneeded:
    """Remove what nothing needs, and return how much that was. All of it can be made again."""
    with catalog.statements() as session:
        is_empty = not session.scalar(sa.select(SlideRecord.id).limit(1))
    if is_empty and any(catalog.folder.results("").glob("*/*/result.json")):
        raise MilscopeError(
            ErrorCode.CONFLICT,
            "The data folder has results, and this catalog has no slide. Set MILSCOPE_DATABASE_URL as for "
            "the service. Nothing was removed.",
        )
    features, compiled, copies = _unneeded(catalog)
    sizes = _sizes(features, compiled, copies)
    for folder in features:
        erase_features(catalog, folder.name)
    for folder in compiled:
        with locked(folder.with_suffix(".lock")):
            erase(folder)
    for folder in copies:
        erase(folder)
    return sizes


def _measure(catalog: Catalog) -> ProjectStorage:
    folder, name = catalog.folder, catalog.scope.home
    with catalog.statements() as session:
        slides = session.execute(
            sa.select(SlideRecord.id, SlideRecord.sha256, SlideRecord.registered, SlideRecord.path)
        ).all()
        cohorts = session.scalars(sa.select(CohortRecord.id)).all()
        studies = session.scalars(sa.select(JobRecord.id).where(JobRecord.cohort_id.is_not(None))).all()
    uploads = {folder.pixels(str(it.sha256)) for it in slides if not it.registered}
    copies = {copy_folder(folder.root, it.path) for it in slides if is_address(it.path)}
    results = map(folder.results, [*(slide.id for slide in slides), *studies])
    models = ModelStore(folder, project=name)
    return ProjectStorage(
        name=name,
        slides=len(slides),
        cohorts=len(cohorts),
        models=len(models.own_names()),
        slide_bytes=_size_bytes(uploads | copies),
        feature_bytes=_size_bytes({folder.features(it.sha256) for it in slides if it.sha256}),
        result_bytes=_size_bytes([*results, *map(folder.cohort, cohorts)]),
        model_bytes=_size_bytes(map(models.path, models.own_names())),
    )


def _unneeded(catalog: Catalog) -> tuple[list[Path], list[Path], list[Path]]:
    """Return the folders of features, of compiled encoders and of bucket copies that nothing needs."""
    folder = catalog.folder
    # Listed before the catalog is asked, so that nothing of a slide that comes meanwhile is among them.
    features, compiled, copies = (
        [path for path in home.glob("[!.]*") if path.is_dir()]
        for home in (folder.features(""), folder.compiled_encoders, copy_folder(folder.root, "").parent)
    )
    under_way = sa.select(JobRecord.id).where(
        JobRecord.cohort_id.is_not(None), JobRecord.status.in_(UNFINISHED)
    )
    with catalog.statements() as session:
        slides = session.execute(sa.select(SlideRecord.sha256, SlideRecord.path)).all()
        if session.scalar(under_way.limit(1)):  # its encoder is no model's yet, and it may hash new files
            features, compiled = [], []
    with held_features(folder) as held:
        digests = held | {slide.sha256 for slide in slides}
    addresses = {copy_folder(folder.root, slide.path) for slide in slides if is_address(slide.path)}
    stores = [ModelStore(folder, project=name) for name in project_names(catalog)]
    marks = {compiled_mark(card.features.encoder) for store in stores for card in store.cards()}
    return (
        [path for path in features if path.name not in digests],
        [path for path in compiled if not any((path / mark).exists() for mark in marks)],
        [path for path in copies if path not in addresses],
    )


def _sizes(features: list[Path], compiled: list[Path], copies: list[Path]) -> Unneeded:
    return Unneeded(
        feature_bytes=_size_bytes(features),
        compiled_encoder_bytes=_size_bytes(compiled),
        bucket_copy_bytes=_size_bytes(copies),
    )


def _size_bytes(folders: Iterable[Path]) -> int:
    """A file with two names counts once."""
    sizes = {}
    for folder in folders:
        for home, _, names in os.walk(folder):
            for name in names:
                with suppress(FileNotFoundError):
                    state = Path(home, name).lstat()
                    sizes[state.st_ino] = state.st_size
    return sum(sizes.values())
