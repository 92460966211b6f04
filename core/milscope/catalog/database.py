"""The database, SQLite or PostgreSQL, that says what exists and what state it is in."""

import copy
import json
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self, cast

import alembic.command
import alembic.config
import sqlalchemy as sa
from alembic.runtime.migration import MigrationContext
from alembic.script import ScriptDirectory
from pydantic_core import from_json
from sqlalchemy.orm import Session

from milscope.catalog.scope import Scope, ScopedSession
from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.locks import locked

PASSING_FAULTS = (ErrorCode.UNAVAILABLE, ErrorCode.DISK_FULL)  # the same call may succeed later
# A lock that still lets others refer to the row, as a worker does when it updates a job of a locked cohort.
ROW_ONLY: dict[str, Any] = {"key_share": True}
_WAIT_SECONDS = 10
_POSTGRES_DISK_FULL = "53100"


class Catalog:
    def __init__(self, settings: Settings) -> None:
        self.folder = DataFolder(settings.data_dir)
        self.scope = Scope(home=settings.project)
        if settings.database_url:
            url = sa.make_url(settings.database_url)
        else:
            url = sa.URL.create("sqlite", database=str(self.folder.catalog / "catalog.sqlite"))
        self._is_sqlite = url.get_backend_name() == "sqlite"
        self._engine = _sqlite_engine(url) if self._is_sqlite else _postgres_engine(url)
        self._autocommitting = self._engine.execution_options(isolation_level="AUTOCOMMIT")
        # Leases go by the database's clock, so that the clocks of workers' machines need not agree.
        self.now = sa.literal_column(
            "((julianday('now') - 2440587.5) * 86400)"
            if self._is_sqlite
            else "date_part('epoch', clock_timestamp())",
            sa.Double,
        )

    def within(self, scope: Scope) -> Self:
        """Return this catalog as it looks from within a scope. The two share their connections."""
        scoped = copy.copy(self)
        scoped.scope = scope
        return scoped

    @contextmanager
    def transaction(self) -> Iterator[Session]:
        """Yield a session whose changes are committed together if the block succeeds.

        SQLite cannot lock single rows, so there the transaction blocks all other writers from its start.
        """
        with _naming_outages(), ScopedSession(self._engine, self.scope) as session, session.begin():
            if self._is_sqlite:
                session.execute(sa.text("BEGIN IMMEDIATE"))
            yield session

    @contextmanager
    def statements(self) -> Iterator[Session]:
        """Yield a session that commits each statement, so that a process frozen between two holds no lock."""
        with _naming_outages(), ScopedSession(self._autocommitting, self.scope) as session:
            yield session

    def migrate(self) -> None:
        """Bring the tables up to date. Those of a newer release are refused, untouched."""
        config = alembic.config.Config()
        config.set_main_option(
            "script_location", str(Path(__file__).with_name("migrations")).replace("%", "%%")
        )
        newest_first = [script.revision for script in ScriptDirectory.from_config(config).walk_revisions()]
        with self.statements() as session:
            revision = MigrationContext.configure(session.connection()).get_current_revision()
        if revision == newest_first[0]:
            return
        if revision not in (None, *newest_first):
            raise MilscopeError(
                ErrorCode.NEWER_FORMAT,
                "The catalog was written by a newer milscope. Upgrade milscope. Nothing was changed.",
            )
        # In one transaction, so a migration that is killed changes nothing.
        with locked(self.folder.catalog / "migration.lock"), _naming_outages(), self._engine.begin() as link:
            if self._is_sqlite:
                # SQLite changes a table by copying it and dropping the original. With foreign keys on,
                # that would cascade to the rows that refer to it, and take quadratic time.
                link.detach()  # so that no other work gets this connection
                for statement in ("PRAGMA journal_mode=WAL", "PRAGMA foreign_keys=OFF", "BEGIN IMMEDIATE"):
                    link.exec_driver_sql(statement)
            config.attributes["connection"] = link
            alembic.command.upgrade(config, "head")

    def wipe_deleted_rows(self) -> None:
        """Empty SQLite's write-ahead log.

        It holds copies of deleted rows, whose names may identify patients.
        """
        if self._is_sqlite:
            with self.statements() as session:
                session.execute(sa.text("PRAGMA wal_checkpoint(TRUNCATE)"))

    def close(self) -> None:
        self._engine.dispose()


def changes_a_row(session: Session, update: sa.Update) -> bool:
    """Run the UPDATE, and say whether it found a row. SQLite before 3.35 has no RETURNING for this."""
    result = session.execute(update, execution_options={"synchronize_session": False})
    return cast(sa.CursorResult[Any], result).rowcount > 0


def _sqlite_engine(url: sa.URL) -> sa.Engine:
    engine = sa.create_engine(
        url,
        connect_args={"timeout": _WAIT_SECONDS},
        max_overflow=-1,
        hide_parameters=True,
        json_deserializer=_servable_json,
    )

    @sa.event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: Any) -> None:
        connection.execute("PRAGMA foreign_keys=ON")
        connection.execute("PRAGMA secure_delete=ON")

    return engine


def _postgres_engine(url: sa.URL) -> sa.Engine:
    return sa.create_engine(
        url.set(drivername="postgresql+psycopg"),
        connect_args={
            "connect_timeout": _WAIT_SECONDS,
            "tcp_user_timeout": 3 * _WAIT_SECONDS * 1000,
            # A gateway that freezes inside a transaction must not keep its rows locked.
            "options": f"-c idle_in_transaction_session_timeout={3 * _WAIT_SECONDS}s",
        },
        pool_pre_ping=True,
        pool_size=10,
        pool_timeout=_WAIT_SECONDS,
        hide_parameters=True,
        json_deserializer=_servable_json,
    )


def _servable_json(stored: str | bytes) -> Any:
    """Read a JSON column. Half of a character, which no answer could carry, becomes a question mark."""
    try:
        return from_json(stored)
    except ValueError:
        return from_json(json.dumps(json.loads(stored), ensure_ascii=False).encode(errors="replace"))


@contextmanager
def _naming_outages() -> Iterator[None]:
    try:
        yield
    except (sa.exc.DataError, UnicodeEncodeError) as error:
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, "A value holds something that cannot be stored, such as a NUL character."
        ) from error
    except (sa.exc.OperationalError, sa.exc.InternalError, sa.exc.TimeoutError) as error:
        cause = getattr(error, "orig", error)
        if (
            getattr(cause, "sqlite_errorcode", None) == sqlite3.SQLITE_FULL
            or getattr(cause, "sqlstate", None) == _POSTGRES_DISK_FULL
        ):
            raise MilscopeError(
                ErrorCode.DISK_FULL, "The catalog's disk is full. Free some space and try again."
            ) from error
        reason = str(cause).partition("\n")[0]
        raise MilscopeError(
            ErrorCode.UNAVAILABLE,
            f"The catalog does not answer ({reason}). Try again soon; if it lasts, check the database "
            "and MILSCOPE_DATABASE_URL.",
        ) from error
