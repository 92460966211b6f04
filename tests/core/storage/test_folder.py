import os
import sqlite3
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from click.testing import CliRunner

from milscope.catalog.database import Catalog
from milscope.catalog.readiness import check_readiness
from milscope.catalog.tables import Record
from milscope.errors import MilscopeError
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.scratch import remove_abandoned_scratch, remove_stale_partial_files, scratch_folder
from milscope_cli.main import main


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def contents(root):
    return {path: (path.stat().st_mtime_ns, mode(path)) for path in (root, *root.rglob("*"))}


def test_an_empty_folder_is_made_private(tmp_path):
    tmp_path.chmod(0o755)
    assert mode(DataFolder(tmp_path).root) == 0o700


def test_in_a_folder_that_holds_other_things_only_our_parts_are_made_private(tmp_path):
    (tmp_path / "notes.txt").touch()
    tmp_path.chmod(0o755)
    DataFolder(tmp_path)
    assert mode(tmp_path) == 0o755
    assert {mode(path) for path in tmp_path.iterdir() if path.is_dir()} == {0o700}


@pytest.mark.parametrize("command", ["up --port 0", "worker --check", "token", "models list"])
def test_a_folder_from_a_newer_release_is_refused_untouched(tmp_path, command):
    (tmp_path / "milscope.json").write_text('{"format_version": 99, "novelty": true}')
    before = contents(tmp_path)
    result = CliRunner().invoke(main, command.split(), env={"MILSCOPE_DATA_DIR": str(tmp_path)})
    assert "newer_format" in result.stderr
    assert contents(tmp_path) == before


def test_a_catalog_from_a_newer_release_is_refused_untouched(tmp_path):
    path = tmp_path / "newer.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.executescript(
            "CREATE TABLE alembic_version (version_num); INSERT INTO alembic_version VALUES ('99')"
        )
    before = path.read_bytes()
    with pytest.raises(MilscopeError, match="newer_format"):
        Catalog(Settings(data_dir=tmp_path, database_url=f"sqlite:///{path}")).migrate()
    assert path.read_bytes() == before


def test_the_migrations_make_the_tables_that_the_code_expects(tmp_path):
    catalog = Catalog(Settings(data_dir=tmp_path))
    catalog.migrate()
    with catalog.statements() as session:
        assert compare_metadata(MigrationContext.configure(session.connection()), Record.metadata) == []


@pytest.mark.parametrize("name", ["Lab 2 é", "50% done", "what?", "a#b", "a%20b"])
def test_the_catalog_and_the_broker_live_in_a_folder_of_any_name(tmp_path, name):
    settings = Settings(data_dir=tmp_path / name)
    checks = check_readiness(settings, Catalog(settings)).checks
    assert checks["catalog"].ok
    assert checks["broker"].ok
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_only_a_dead_processes_scratch_is_removed(tmp_path):
    folder = DataFolder(tmp_path)
    (folder.scratch / ".partial-dead" / "work").mkdir(parents=True)
    with scratch_folder(folder) as in_use:
        for holder in folder.scratch.iterdir():
            os.utime(holder, (0, 0))
        remove_abandoned_scratch(folder)
        assert list(folder.scratch.iterdir()) == [in_use.parent]


def test_only_a_stale_partial_file_is_removed(tmp_path):
    folder = DataFolder(tmp_path)
    features = folder.features("f" * 64)
    features.mkdir()
    for name in ("old.npz", ".partial-old.npz"):
        (features / name).touch()
        os.utime(features / name, (0, 0))
    (features / ".partial-new.npz").touch()
    remove_stale_partial_files(folder, idle_seconds=60)
    assert sorted(path.name for path in features.iterdir()) == [".partial-new.npz", "old.npz"]
