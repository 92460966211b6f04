"""Keeps projects apart. A session has a scope, and no query in it finds anything outside that."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import ORMExecuteState, Session, with_loader_criteria
from sqlalchemy.orm.util import LoaderCriteriaOption

from milscope.catalog.tables import CohortRecord, InProject, JobRecord, ProjectRecord, Record, SlideRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.projects import DEFAULT_PROJECT


@dataclass(frozen=True)
class Scope:
    projects: tuple[str, ...] | None = None  # None is every project
    home: str = DEFAULT_PROJECT  # where new slides and cohorts go

    def reaches(self, project: str) -> bool:
        return self.projects is None or project in self.projects


class ScopedSession(Session):
    """The scope holds for all that goes through `execute`, `scalars` or `get`, but not `connection`."""

    def __init__(self, engine: sa.Engine, scope: Scope) -> None:
        super().__init__(engine, expire_on_commit=False)
        self.scope = scope


def no_such_project() -> MilscopeError:
    return MilscopeError(ErrorCode.NOT_FOUND, "There is no such project. `GET /projects` lists yours.")


@sa.event.listens_for(ScopedSession, "do_orm_execute")
def _hide_other_projects(state: ORMExecuteState) -> None:
    assert isinstance(state.session, ScopedSession)
    projects = state.session.scope.projects
    if projects is not None and (state.is_select or state.is_update or state.is_delete):
        state.statement = state.statement.options(*_criteria(projects))


@lru_cache(256)
def _criteria(projects: tuple[str, ...]) -> list[LoaderCriteriaOption]:
    """A row is in scope if its project is or, where it has none, if the row that it belongs to is."""
    names = list(projects)
    criteria = [
        with_loader_criteria(ProjectRecord, ProjectRecord.name.in_(names), include_aliases=True),
        # In a join, only a function is adapted to a table's alias.
        with_loader_criteria(InProject, lambda record: record.project.in_(names), include_aliases=True),
    ]
    for record in Record.__subclasses__():
        for key in record.__table__.foreign_keys:
            if key.parent.primary_key:
                owner = key.column.table.alias()
                is_own = (owner.c.id == getattr(record, key.parent.name)) & owner.c.project.in_(names)
                criteria.append(
                    with_loader_criteria(
                        record, sa.exists().where(is_own).correlate_except(owner), include_aliases=True
                    )
                )
    return criteria


@sa.event.listens_for(ScopedSession, "before_flush")
def _place_new_records(session: ScopedSession, *_: object) -> None:
    """A slide or a cohort goes to the scope's home, and a job to the project of what it is about."""
    for record in session.new:
        if isinstance(record, SlideRecord | CohortRecord):
            # The lock keeps the project from being removed as empty.
            if not session.get(ProjectRecord, session.scope.home, with_for_update={"read": True}):
                raise no_such_project()
            record.project = session.scope.home
        elif isinstance(record, JobRecord):
            if record.parent_id:
                record.project = _project_of(JobRecord, record.parent_id)
            elif record.slide_id:
                record.project = _project_of(SlideRecord, record.slide_id)
            elif record.cohort_id:
                record.project = _project_of(CohortRecord, record.cohort_id)


def _project_of(table: type[JobRecord | SlideRecord | CohortRecord], row_id: str) -> Any:
    """Return SQL that the insert evaluates."""
    owner = table.__table__.alias()
    return sa.select(owner.c.project).where(owner.c.id == row_id).scalar_subquery()
