"""Briefly caches lookups in the catalog, since a viewer asks for dozens of tiles at once."""

import time
from collections.abc import Callable, Hashable
from typing import Any, TypeVar

from starlette.concurrency import run_in_threadpool

from milscope.catalog.tokens import RECHECK_SECONDS

Answer = TypeVar("Answer")


class LookupCache:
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
