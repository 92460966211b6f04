"""What the gateway's routes share."""

import copy
import time
from collections.abc import Callable, Hashable
from typing import Any, Self, TypeVar

from starlette.concurrency import run_in_threadpool

from milscope.background import Repeating
from milscope.catalog.broker import Broker
from milscope.catalog.cache import Cache
from milscope.catalog.database import Catalog
from milscope.catalog.scope import Scope
from milscope.catalog.tokens import RECHECK_SECONDS, Tokens
from milscope.catalog.workers import count_workers_to_wake
from milscope.settings import Settings
from milscope.storage.model_store import ModelStore
from milscope_service.audit import Audit

Answer = TypeVar("Answer")


class LookupCache:
    """Briefly caches lookups in the catalog, since a viewer asks for dozens of tiles at once."""

    def __init__(self) -> None:
        self.forget()

    async def recall(self, key: Hashable, look_up: Callable[[], Answer]) -> Answer:
        if time.monotonic() > self._good_until:
            self.forget()
        answers = self._answers  # if `forget` runs during the lookup, the stale answer goes into the old dict
        if key not in answers:
            answers[key] = await run_in_threadpool(look_up)
        answer: Answer = answers[key]
        return answer

    def forget(self) -> None:
        self._answers: dict[Hashable, Any] = {}
        self._good_until = time.monotonic() + RECHECK_SECONDS


_WAKE_EVERY_SECONDS = 0.5


class Service:
    """A route is given the service `within` its caller's projects, where no others exist."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.catalog = Catalog(settings)
        self.catalog.migrate()
        self.folder = self.catalog.folder
        self.tokens = Tokens(self.catalog, settings)
        self.models = ModelStore.of(settings)
        self.cache = Cache(settings.redis_url)
        self.broker = Broker(settings, self.folder)
        self.audit = Audit(self.folder)
        self.lookups = LookupCache()
        self.is_stopping: Callable[[], bool] = lambda: False  # replaced by `http_server`
        # No request waits for the broker, so uploads are accepted while it is down.
        self.waking = Repeating(self._wake_workers, _WAKE_EVERY_SECONDS)

    def within(self, scope: Scope) -> Self:
        scoped = copy.copy(self)
        scoped.catalog = self.catalog.within(scope)
        scoped.settings = self.settings.model_copy(update={"project": scope.home})
        scoped.models = ModelStore(self.folder, self.settings.default_model, scope.home)
        return scoped

    def in_project(self, project: str) -> Self:
        return self.within(Scope((project,), project))

    async def recall(self, key: Hashable, look_up: Callable[[], Answer]) -> Answer:
        """Cache a lookup for those with the same scope."""
        return await self.lookups.recall((self.catalog.scope, key), look_up)

    def _wake_workers(self) -> None:
        if count := count_workers_to_wake(self.catalog):
            self.broker.wake(count)

    async def close(self) -> None:
        await self.cache.close()
        self.audit.close()
        self.catalog.close()
