"""Decides when the rest of a slide's embedding is worth sharing with idle workers, and divides it."""

import time
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

from milscope.catalog.parts import Part, Waiting
from milscope.catalog.workers import count_idle_workers, count_queued_jobs
from milscope.errors import MilscopeError
from milscope.schemas.api import EMBED_TILES
from milscope_pipelines.analyse.requests import EMBEDDING_STAGE
from milscope_worker.attempt import Attempt

LOOK_EVERY_SECONDS = 1.0
# With less left, another worker would hardly have loaded the encoder before the end.
FEWEST_SECONDS_LEFT = 10.0
# Several ranges even out workers of unlike speed, but each one opens the slide and its features anew.
MOST_RANGES_A_WORKER = 4


@dataclass
class WorthSpreading(Exception):  # noqa: N818
    done: int
    total: int
    range_count: int

    def waiting(self, slide_id: str, state: str | None) -> Waiting:
        count, parts = min(self.range_count, self.total - self.done), list[Part]()
        edges = [self.done + (self.total - self.done) * number // count for number in range(count + 1)]
        for start, stop in pairwise(edges):
            # Tiles are embedded nearly in order. The first range takes any that were passed over.
            payload = {"start": start if parts else 0, "stop": stop, "size": stop - start, "state": state}
            parts.append(Part(EMBED_TILES, payload, slide_id, size=stop - start))
        return Waiting(EMBEDDING_STAGE, self.total, parts)


class SpreadWatch:
    def __init__(self, attempt: Attempt) -> None:
        self._attempt = attempt
        self._began: tuple[float, int] | None = None  # the time, and how many tiles were done
        self._looked = 0.0

    def report(self, stage: str, done: int, total: int) -> None:
        """Report as the attempt does, and raise `WorthSpreading` once that is so."""
        self._attempt.report(stage, done, total)
        if stage != EMBEDDING_STAGE:
            return
        now = time.monotonic()
        if self._began is None:
            self._began, self._looked = (now, done), now
        began_at, done_before = self._began
        if now - self._looked < LOOK_EVERY_SECONDS or not done_before < done < total:
            return
        self._looked, catalog = now, self._attempt.catalog
        seconds_left = (now - began_at) * (total - done) / (done - done_before)
        idle = 0
        with suppress(MilscopeError):  # the analysis goes on while the catalog is away
            if seconds_left >= FEWEST_SECONDS_LEFT:
                idle = count_idle_workers(catalog) - count_queued_jobs(catalog)
        if idle > 0:
            each = round(seconds_left / FEWEST_SECONDS_LEFT / (idle + 1))
            raise WorthSpreading(done, total, (idle + 1) * min(max(each, 1), MOST_RANGES_A_WORKER))
