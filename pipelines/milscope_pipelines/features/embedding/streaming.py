"""Streams tiles through an engine. Each thread reads a batch and then has it encoded."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

import numpy as np
from numpy.typing import NDArray

from milscope_pipelines.features.embedding.batches import ReadBatch
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.engine import Engine

_RESHARE_SECONDS = 2

# How many tiles were tried, the indices of those that could be read, and their features.
EncodedBatch = tuple[int, list[int], NDArray[np.float32]]


def encode_tiles(
    tile_count: int, read_batch: ReadBatch, engine: Engine, cores: CoreShare
) -> Generator[EncodedBatch]:
    """Yield batches as they finish. Only a few are in memory at once."""

    def encode(start: int) -> EncodedBatch:
        indices = range(start, min(start + engine.batch_size, tile_count))
        readable, pixels = read_batch(indices)
        return len(indices), readable, engine.encode(pixels) if readable else np.empty((0, 0), np.float32)

    starts = iter(range(0, tile_count, engine.batch_size))
    running: set[Future[EncodedBatch]] = set()
    # One batch more than there are cores, so that a core never waits for a read or a hand-over.
    with cores.working(), ThreadPoolExecutor(cores.allowed + 1, "embed") as pool:
        threads = _now_and_then(cores.threads)
        while True:
            free = max(0, next(threads) + 1 - len(running))
            running |= {pool.submit(encode, start) for start in itertools.islice(starts, free)}
            if not running:
                return
            finished, running = wait(running, return_when=FIRST_COMPLETED)
            for future in finished:
                yield future.result()


def _now_and_then(measure: Callable[[], int]) -> Iterator[int]:
    while True:
        value, until = measure(), time.monotonic() + _RESHARE_SECONDS
        while time.monotonic() < until:
            yield value
