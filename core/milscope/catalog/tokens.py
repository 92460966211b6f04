"""Tokens and the browser sessions made from them. Only their digests are stored."""

import hashlib
import hmac
import re
import secrets
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress

import sqlalchemy as sa

from milscope.catalog.database import Catalog
from milscope.catalog.projects import ensure_project, lock_projects
from milscope.catalog.tables import BrowserSessionRecord, TokenRecord
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.api import Caller
from milscope.settings import Settings

SESSION_SECONDS = 14 * 24 * 3600
RECHECK_SECONDS = 0.5  # how long a gateway trusts what it has looked up
_CONFIGURED = "MILSCOPE_TOKEN"


class Tokens:
    def __init__(self, catalog: Catalog, settings: Settings) -> None:
        self._catalog = catalog
        self._configured_sha256 = _digest(settings.token.get_secret_value().strip()) if settings.token else ""

    def create(self, name: str, *, read_only: bool = False, projects: Collection[str] = ()) -> str:
        """Make a token, and any of its projects that is new. With no project, it reaches every one."""
        if not re.fullmatch(r"\w[\w .@-]{0,63}", name):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT, "A token's name is up to 64 letters, digits, spaces and . @ _ -"
            )
        token = f"mil_{secrets.token_urlsafe(32)}"
        with self._catalog.transaction() as session:
            lock_projects(session)
            if session.get(TokenRecord, name) or name == _CONFIGURED:
                raise MilscopeError(
                    ErrorCode.CONFLICT, f"A token is named {name} already. Revoke it, or choose another name."
                )
            reach = sorted({ensure_project(session, project) for project in projects}) or None
            session.add(TokenRecord(name=name, sha256=_digest(token), read_only=read_only, projects=reach))
        return token

    @contextmanager
    def temporary(self, name: str) -> Iterator[str]:
        with suppress(MilscopeError):
            self.revoke(name)  # one that a killed process left
        token = self.create(name)
        try:
            yield token
        finally:
            with suppress(MilscopeError):
                self.revoke(name)

    def records(self) -> list[TokenRecord]:
        with self._catalog.statements() as session:
            return list(session.scalars(sa.select(TokenRecord).order_by(TokenRecord.created_at)))

    def revoke(self, name: str) -> None:
        with self._catalog.transaction() as session:
            record = session.get(TokenRecord, name)
            if record is None:
                raise MilscopeError(
                    ErrorCode.NOT_FOUND, f"No token is named {name}. `milscope token list` shows the names."
                )
            session.delete(record)

    def caller_of_token(self, token: str) -> Caller | None:
        return self._caller(_digest(token))

    def caller_of_session(self, secret: str) -> Caller | None:
        """Return the caller of a browser session.

        Its token is looked up each time, so revoking that ends it.
        """
        with self._catalog.statements() as session:
            record = session.get(BrowserSessionRecord, _digest(secret))
        return self._caller(record.token_sha256) if record and record.expires_at > time.time() else None

    def open_session(self, token: str) -> str:
        secret = secrets.token_urlsafe(32)
        now = time.time()
        with self._catalog.transaction() as session:
            session.execute(sa.delete(BrowserSessionRecord).where(BrowserSessionRecord.expires_at < now))
            session.add(
                BrowserSessionRecord(
                    sha256=_digest(secret), token_sha256=_digest(token), expires_at=now + SESSION_SECONDS
                )
            )
        return secret

    def close_session(self, secret: str) -> None:
        with self._catalog.statements() as session:
            session.execute(sa.delete(BrowserSessionRecord).filter_by(sha256=_digest(secret)))

    def _caller(self, token_sha256: str) -> Caller | None:
        if hmac.compare_digest(token_sha256, self._configured_sha256):
            return Caller(name=_CONFIGURED, read_only=False)
        with self._catalog.statements() as session:
            record = session.scalar(sa.select(TokenRecord).filter_by(sha256=token_sha256))
        return Caller.model_validate(record, from_attributes=True) if record else None


def _digest(secret: str) -> str:
    return hashlib.sha256(secret.encode()).hexdigest()
