"""Streams tiles through an engine. Each thread reads a batch and then has it encoded."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

import numpy as np
from numpy.typing import NDArray

from milscope.progress import ReportProgress
from milscope_pipelines.features.embedding.batches import ReadBatch
from milscope_pipelines.features.engines.cores import CoreShare
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.store.shards import FeatureStore, Rows

_RESHARE_SECONDS = 2
_CHECKPOINT_SECONDS = 2

# How many tiles were tried, the indices of those that could be read, and their features.
EncodedBatch = tuple[int, list[int], NDArray[np.float32]]


def store_tiles(
    store: FeatureStore,
    missing: Rows,
    read_batch: ReadBatch,
    engine: Engine,
    cores: CoreShare,
    stage: str,
    report: ReportProgress,
) -> None:
    """Embed the `missing` tiles, which `read_batch` counts from 0. However this ends, the work is kept."""
    total = len(store.done)
    done, saved_at = total - len(missing), time.monotonic()
    report(stage, done, total)
    try:
        with closing(encode_tiles(len(missing), read_batch, engine, cores)) as batches:
            for tried, readable, features in batches:
                if readable:
                    store.write(missing[readable], features)
                if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    store.checkpoint()
                    saved_at = time.monotonic()
                done += tried
                report(stage, done, total)
    finally:
        store.checkpoint()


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
