"""Data folders as earlier releases left them. make_release_1.py and make_release_2.py say what they hold."""

import json
import tarfile
import uuid
from pathlib import Path
from types import SimpleNamespace

import alembic.command
import alembic.config
import psycopg
import pytest
import sqlalchemy as sa

from tests.servers import postgres_server

CATALOG_REVISIONS = {1: "1", 2: "3"}  # by release


@pytest.fixture(scope="package")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="package")
def unpack_release(tmp_path_factory, request):
    """Makes fresh copies, whose `settings` name the data folder and the catalog."""

    def unpack(database, release=1):
        root = tmp_path_factory.mktemp("release")
        with tarfile.open(Path(__file__).with_name(f"release_{release}.tar.xz")) as archive:
            archive.extractall(root, filter="data")
        settings = {"data_dir": root / "data"}
        if database == "postgresql":
            catalog = root / "data/catalog/catalog.sqlite"
            server_url = request.getfixturevalue("postgres").url
            settings["database_url"] = copy_to_postgres(catalog, server_url, CATALOG_REVISIONS[release])
            catalog.unlink()
        answers = json.loads((root / "answers.json").read_bytes(), object_hook=without_waiting)
        return SimpleNamespace(root=root, settings=settings, answers=answers)

    return unpack


def without_waiting(answer):
    """Why a job waits is worded anew for each request, and was never stored."""
    return {key: value for key, value in answer.items() if key != "waiting"}


def copy_to_postgres(sqlite_path, server_url, revision):
    """Return the address of a new database that has that revision's tables, and the same rows."""
    name = f"release_{uuid.uuid4().hex}"
    with psycopg.connect(server_url, autocommit=True) as server:
        server.execute(f"CREATE DATABASE {name}")
    url = sa.make_url(server_url).set(drivername="postgresql+psycopg", database=name)
    source, target = (sa.create_engine(at, poolclass=sa.NullPool) for at in (f"sqlite:///{sqlite_path}", url))
    with source.connect() as old, target.begin() as new:
        config = alembic.config.Config(attributes={"connection": new})
        config.set_main_option("script_location", "milscope.catalog:migrations")
        alembic.command.upgrade(config, revision)
        tables = sa.MetaData()
        tables.reflect(old, only=lambda table, _: table != "alembic_version")
        for table in tables.sorted_tables:
            for row in old.execute(table.select()).mappings().all():
                new.execute(table.insert().values({key: row[key] for key in row if row[key] is not None}))
    return str(url)
