"""Streams tiles from a reader into stores. Each thread reads a batch, measures it and has it encoded."""

import itertools
import time
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import closing

from torch import Tensor

from milscope.progress import ReportProgress
from milscope.stored_features.shards import Features, FeatureStore, Rows
from milscope_models.devices import torch_threads
from milscope_pipelines.features.embedding.batches import ReadBatch
from milscope_pipelines.features.engines.cores import CoreShare

_RESHARE_SECONDS = 2
_CHECKPOINT_SECONDS = 2

Compute = Callable[[Tensor], Features]  # from a batch's pixels to a row for each tile
# How many tiles were tried, the indices of those that could be read, and the rows from each computation.
EncodedBatch = tuple[int, list[int], list[Features]]


def store_tiles(
    work: Mapping[FeatureStore, Compute],
    missing: Rows,
    read_batch: ReadBatch,
    batch_size: int,
    cores: CoreShare,
    stage: str,
    report: ReportProgress,
) -> None:
    """Fill each store for the `missing` tiles, which `read_batch` counts from 0.

    However this ends, the work is kept.
    """

    def checkpoint() -> None:
        for store in work:
            store.checkpoint()

    total = len(next(iter(work)).done)
    done, saved_at = total - len(missing), time.monotonic()
    report(stage, done, total)
    try:
        with closing(encode_tiles(len(missing), read_batch, [*work.values()], batch_size, cores)) as batches:
            for tried, readable, computed in batches:
                for store, rows in zip(work, computed, strict=False):
                    store.write(missing[readable], rows)
                if time.monotonic() - saved_at > _CHECKPOINT_SECONDS:
                    checkpoint()
                    saved_at = time.monotonic()
                done += tried
                report(stage, done, total)
    finally:
        checkpoint()


def encode_tiles(
    tile_count: int, read_batch: ReadBatch, computations: Sequence[Compute], batch_size: int, cores: CoreShare
) -> Generator[EncodedBatch]:
    """Yield batches as they finish. Only a few are in memory at once."""

    def encode(start: int) -> EncodedBatch:
        indices = range(start, min(start + batch_size, tile_count))
        readable, pixels = read_batch(indices)
        return len(indices), readable, [compute(pixels) for compute in computations if readable]

    starts = iter(range(0, tile_count, batch_size))
    running: set[Future[EncodedBatch]] = set()
    # Each batch has a thread of its own, so torch needs no more. There is one batch more than there are
    # cores, so that no core waits for a read.
    with cores.working(), torch_threads(1), ThreadPoolExecutor(cores.allowed + 1, "embed") as pool:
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
