"""Making, listing and removing projects."""

import re
import shutil
import unicodedata

import sqlalchemy as sa
from sqlalchemy.orm import Session

from milscope.catalog.database import Catalog
from milscope.catalog.scope import no_such_project
from milscope.catalog.tables import CohortRecord, ProjectRecord, SlideRecord, TokenRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.projects import DEFAULT_PROJECT, PROJECT_NAME_PATTERN
from milscope.storage.model_store import ModelStore


def project_names(catalog: Catalog) -> list[str]:
    """List the projects in the catalog's scope, the default one first."""
    with catalog.statements() as session:
        names = session.scalars(sa.select(ProjectRecord.name))
        return sorted(names, key=lambda name: (name != DEFAULT_PROJECT, name.casefold()))


def ensure_project(session: Session, name: str) -> str:
    """Make the project unless it exists in any letter case, and return its name as it is stored."""
    name = unicodedata.normalize("NFC", name).strip()
    if not re.fullmatch(PROJECT_NAME_PATTERN, name):
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, "A project's name is up to 60 letters, digits, spaces and . @ _ -"
        )
    lock_projects(session)
    for stored in session.scalars(sa.select(ProjectRecord.name)):
        if stored.casefold() == name.casefold():
            return stored
    session.add(ProjectRecord(name=name))
    return name


def lock_projects(session: Session) -> None:
    """Changes to projects and tokens take turns, by locking the one row that always exists."""
    session.get_one(ProjectRecord, DEFAULT_PROJECT, with_for_update=True)


def remove_project(catalog: Catalog, name: str) -> None:
    """Remove a project that holds nothing, and that no token names."""
    with catalog.transaction() as session:
        lock_projects(session)
        if not (project := session.get(ProjectRecord, name, with_for_update=True)):
            raise no_such_project()
        if name == DEFAULT_PROJECT:
            raise MilscopeError(ErrorCode.CONFLICT, "The default project cannot be removed.")
        models = ModelStore(catalog.folder, project=name)
        held = {
            "slides": session.scalar(sa.select(SlideRecord.id).filter_by(project=name).limit(1)),
            "cohorts": session.scalar(sa.select(CohortRecord.id).filter_by(project=name).limit(1)),
            "models": models.own_names(),
            "tokens": any(name in (it or ()) for it in session.scalars(sa.select(TokenRecord.projects))),
        }
        if kinds := [kind for kind, is_held in held.items() if is_held]:
            raise MilscopeError(
                ErrorCode.CONFLICT, f"{name} still has {' and '.join(kinds)}. Remove those first."
            )
        shutil.rmtree(models.root, ignore_errors=True)
        session.delete(project)
