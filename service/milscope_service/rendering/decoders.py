"""The processes that read slides and draw for the gateway, where a crash or a hang costs one request."""

import math
import os
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar, TypeVarTuple
from weakref import WeakValueDictionary

import anyio
from anyio import to_process

from milscope.errors import ErrorCode, MilscopeError
from milscope_service.rendering.decoder_process import perform
from milscope_service.rendering.slide_views import wake

Returned = TypeVar("Returned")
Arguments = TypeVarTuple("Arguments")


class Decoders:
    """Runs tasks in processes, which start as they are needed.

    One slide's pictures get at most half of the processes for pictures, so a slide that hangs stops no other.
    Exports take seconds, so they are counted apart and never keep a picture waiting.
    """

    def __init__(self) -> None:
        self._per_queue = min(max(os.cpu_count() or 1, 2), 4)
        self._all = anyio.Semaphore(2 * self._per_queue, fast_acquire=True)
        self._all_exports = anyio.Semaphore(self._per_queue, fast_acquire=True)
        self._queues: WeakValueDictionary[str, anyio.Semaphore] = WeakValueDictionary()
        self._export_queues: WeakValueDictionary[str, anyio.Lock] = WeakValueDictionary()
        # Requests wait at the semaphores instead, where waiting does not count against their timeout.
        self._unlimited = anyio.CapacityLimiter(math.inf)

    async def warm(self) -> None:
        """Start one queue's processes, so that the first picture waits for no import."""

        async def start_one() -> None:
            with suppress(MilscopeError, OSError):  # the first request will try again, and report
                await self.run("warming", 60, wake)

        async with anyio.create_task_group() as starts:
            for _ in range(self._per_queue):
                starts.start_soon(start_one)

    async def run(
        self,
        queue: str,
        timeout_seconds: float,
        task: Callable[[*Arguments], Returned],
        *arguments: *Arguments,
    ) -> Returned:
        turn = self._queues.setdefault(queue, anyio.Semaphore(self._per_queue, fast_acquire=True))
        async with turn, self._all:
            return await self._perform(timeout_seconds, task, arguments)

    async def export(
        self,
        queue: str,
        timeout_seconds: float,
        task: Callable[[*Arguments], Returned],
        *arguments: *Arguments,
    ) -> Returned:
        """Run a queue's exports one at a time, which leaves a process that has started for its pictures."""
        turn = self._export_queues.setdefault(queue, anyio.Lock(fast_acquire=True))
        async with turn, self._all_exports:
            return await self._perform(timeout_seconds, task, arguments)

    async def _perform(
        self, timeout_seconds: float, task: Callable[[*Arguments], Returned], arguments: tuple[*Arguments]
    ) -> Returned:
        try:
            with anyio.fail_after(timeout_seconds):
                return await to_process.run_sync(
                    perform, task, arguments, cancellable=True, limiter=self._unlimited
                )
        except TimeoutError as error:
            raise MilscopeError(
                ErrorCode.UNAVAILABLE,
                f"Reading this slide took more than {timeout_seconds:g} s and was stopped. Try again; "
                "if it keeps happening, the file is damaged or its disk does not answer.",
            ) from error
        except FileNotFoundError as error:
            raise MilscopeError(
                ErrorCode.NOT_FOUND, "The slide or its result has just been deleted."
            ) from error
        # The last two come from a process that Ctrl-C reached while it was starting.
        except (anyio.BrokenWorkerProcess, KeyboardInterrupt, ProcessLookupError) as error:
            raise MilscopeError(
                ErrorCode.CORRUPT_SLIDE,
                "The decoder crashed on this slide. Try again; if it keeps happening, export the slide anew.",
            ) from error
