"""The catalog's migration, on the rows that the first release wrote."""

import json
import re
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

import alembic.command
import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext

from milscope.catalog.database import Catalog
from milscope.catalog.tables import FIGURES, JobRecord, Record
from milscope.catalog.workers import announce_worker
from milscope.settings import Settings
from tests.running_service import api_client, environment
from tests.service.gateway import running_gateway, summary_of
from tests.upgrade.make_release_1 import OUTLINE

# By then the rows are rewritten, and the old columns dropped.
KILLED_HALFWAY = """
import os, signal, sqlalchemy as sa
from milscope.catalog.database import Catalog
from milscope.settings import Settings

@sa.event.listens_for(sa.Engine, "before_cursor_execute")
def die(connection, cursor, statement, *_):
    if "ix_slides_by_name" in statement:
        os.kill(os.getpid(), signal.SIGKILL)

Catalog(Settings()).migrate()
"""
# SQL that SQLite 3.26, the version of RHEL 8, lacks. Its JSON functions are optional.
NEWER_SQL = re.compile(
    r"RETURNING|NULLS (FIRST|LAST)|DROP COLUMN|FILTER \(|MATERIALIZED|DISTINCT FROM"
    r"|(RIGHT|FULL)( OUTER)? JOIN|\b(json\w*|iif|unixepoch|concat)\(|->",
    re.IGNORECASE,
)


def all_rows(catalog):
    with catalog.statements() as session:
        names = sa.inspect(session.connection()).get_table_names()
        return {name: session.execute(sa.text(f"SELECT * FROM {name} ORDER BY 1")).all() for name in names}


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_migration_that_is_killed_changes_nothing_and_then_succeeds(unpack_release, database):
    release = unpack_release(database)
    with closing(Catalog(Settings(**release.settings))) as catalog:
        before = all_rows(catalog)
        killed = subprocess.run([sys.executable, "-c", KILLED_HALFWAY], env=environment(**release.settings))
        assert killed.returncode == -signal.SIGKILL
        assert all_rows(catalog) == before
        catalog.migrate()
        assert len(all_rows(catalog)["jobs"]) == len(release.answers["jobs"])
        with catalog.statements() as session:
            assert compare_metadata(MigrationContext.configure(session.connection()), Record.metadata) == []
            queued = session.get(JobRecord, release.answers["jobs"]["queued"]["id"])
            assert json.loads(queued.attachment) == OUTLINE


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_a_catalog_at_migration_2_keeps_the_figures_that_it_sorts_by(unpack_release, database, monkeypatch):
    settings, upgrade = unpack_release(database).settings, alembic.command.upgrade
    with closing(Catalog(Settings(**settings))) as catalog:
        with monkeypatch.context() as patch:
            patch.setattr(alembic.command, "upgrade", lambda config, _: upgrade(config, "2"))
            catalog.migrate()
        with catalog.transaction() as session:
            session.execute(sa.text("INSERT INTO slide_figures SELECT id, 'risk', size_bytes FROM slides"))
        before = set(map(tuple, all_rows(catalog)["slide_figures"]))
        catalog.migrate()
        after = all_rows(catalog)
    moved = {(slide.id, name, getattr(slide, name)) for slide in after["slides"] for name in FIGURES}
    assert {name for _, name, _ in before} > {"probability", "risk"}
    assert {row for row in moved if row[2] is not None} | set(map(tuple, after["slide_figures"])) == before


def test_the_folder_is_marked_so_that_the_first_release_refuses_it(unpack_release):
    marker = Catalog(Settings(**unpack_release("sqlite").settings)).folder.root / "milscope.json"
    assert json.loads(marker.read_text())["format_version"] > 1


def test_an_upgrade_and_a_jobs_life_use_no_sql_that_an_old_sqlite_lacks(unpack_release, monkeypatch):
    """docs/contributing.md says how to run the tests on a real old SQLite."""
    statements = []

    def note(connection, cursor, statement, *_):
        statements.append(statement)

    monkeypatch.setattr(sqlite3.dbapi2, "sqlite_version_info", (3, 26, 0))  # which SQLAlchemy goes by
    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        with running_gateway(**unpack_release("sqlite").settings) as gateway:
            announce_worker(gateway.catalog, "worker", 1)
            lease = gateway.leases.claim("worker")
            assert gateway.leases.renew(lease, "embedding", 1, 2)
            assert gateway.succeed(lease, summary_of())
            gateway.add(model="trained")
            for sort in ("name", "-created", "-probability"):
                assert len(gateway.slides(sort=sort, probability_of="tumour", search="svs")) == 5
            gateway.http.get("/slides/counts").raise_for_status()
            gateway.clear()
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)
    assert any("ALTER TABLE" in statement for statement in statements)
    assert [statement for statement in statements if NEWER_SQL.search(statement)] == []


@pytest.mark.parametrize("database", ["sqlite", "postgresql"])
def test_what_was_stored_before_projects_is_the_default_ones_and_old_tokens_reach_all(
    unpack_release, database
):
    release = unpack_release(database)
    with running_gateway(**release.settings) as gateway:
        assert {record.projects for record in gateway.service.tokens.records()} == {None}
        for project, count in (("default", len(release.answers["jobs"])), ("new", 0)):
            with api_client(gateway.url, gateway.service.tokens.create(project, projects=[project])) as http:
                assert http.get("/jobs").json()["total"] == count
                assert ("trained" in http.get("/models").text.split('"')) == bool(count)
