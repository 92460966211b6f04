"""What the gateway's routes share."""

from collections.abc import Callable

from milscope.background import Repeating
from milscope.catalog.broker import Broker
from milscope.catalog.cache import Cache
from milscope.catalog.database import Catalog
from milscope.catalog.tokens import Tokens
from milscope.catalog.workers import count_workers_to_wake
from milscope.settings import Settings
from milscope.storage.model_store import ModelStore
from milscope_service.audit import Audit
from milscope_service.lookup_cache import LookupCache

_WAKE_EVERY_SECONDS = 0.5


class Service:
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

    def _wake_workers(self) -> None:
        if count := count_workers_to_wake(self.catalog):
            self.broker.wake(count)

    async def close(self) -> None:
        await self.cache.close()
        self.audit.close()
        self.catalog.close()
