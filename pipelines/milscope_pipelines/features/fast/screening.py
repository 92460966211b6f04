"""`--precision fast`: screen every tile cheaply, then embed exactly those that the answer rests on."""

import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from milscope.progress import LOADING_STAGE
from milscope.schemas.result import Computation
from milscope.storage.atomic import naming_a_full_disk
from milscope_models.slide_model import SlideModel
from milscope_pipelines.features.bag import Bag
from milscope_pipelines.features.embedding.tiled_slide import TiledSlide
from milscope_pipelines.features.engines.engine import Engine
from milscope_pipelines.features.fast.refinement import Features, Refinement, Rows

# On a smaller slide, loading and checking the screening can cost more than it saves.
MIN_SCREENED_TILES = 800


class _UnreadableTileError(Exception):
    pass


def embed_fast(
    tiled: TiledSlide, model: SlideModel, exact: Engine, load_screening: Callable[[], Engine]
) -> Bag:
    exact_store, encoder = tiled.store(exact), tiled.spec.encoder
    # A compact encoder spends little time on arithmetic, and int8's rounding spoils texture features.
    if encoder.is_compact or encoder.pooling == "enlarged_texture":
        return tiled.embed_exactly(exact_store, exact, "This encoder does not gain from screening.")
    if len(tiled.plan.tiles) < MIN_SCREENED_TILES:
        return tiled.embed_exactly(exact_store, exact, "The slide has too few tiles to gain from screening.")
    if exact_store.done.all():
        return tiled.embed_exactly(exact_store, exact, "The exact features were already stored.")
    tiled.report(LOADING_STAGE, 0, 1)
    screening = load_screening()
    tiled.stopwatch.skip()
    store = tiled.store(screening, screening=True)
    tiled.fill(store, screening, "screening", screening=True)
    screened, screened_tiles = store.complete_rows(), np.flatnonzero(store.is_complete)

    def embed_exactly(chosen: Rows) -> Features:
        rows = screened_tiles[chosen]
        tiled.add_missing(exact_store, rows, exact, "refining")
        if not exact_store.done[rows].all():
            raise _UnreadableTileError
        return np.asarray(exact_store.rows(rows))

    # The refined set suits this model alone, so it is not kept.
    features, scratch = (_temporary_rows(screened.shape, tiled.folder.path) for _ in range(2))
    screened.read_into(features)
    bag = tiled.bag(store, features, Computation(arithmetic="", exact_tiles=0, reused_tiles=0))
    refinement = Refinement(model, features, scratch, embed_exactly, bag.checked)
    try:
        is_within_tolerance = refinement.run()
    except _UnreadableTileError:
        is_within_tolerance = False
    tiled.stopwatch.lap("refining")
    if not is_within_tolerance:
        return tiled.embed_exactly(
            exact_store, exact, "Screening could not hold its tolerance on this slide."
        )
    computation = Computation(
        arithmetic=f"{screening.arithmetic}+{exact.arithmetic}",
        exact_tiles=int(refinement.is_exact.sum()),
        reused_tiles=int(exact_store.was_stored[screened_tiles[refinement.is_exact]].sum()),
        stored_as=store.stored_as,
    )
    return replace(bag, computation=computation)


def _temporary_rows(shape: tuple[int, int], folder: Path) -> Features:
    """An array that the system may page out. It is written first: a sparse map crashes on a full disk."""
    with naming_a_full_disk(), tempfile.TemporaryFile(dir=folder) as file:
        row = bytes(shape[1] * np.float32().itemsize)
        file.writelines(row for _ in range(shape[0]))
        file.flush()
        return np.memmap(file, np.float32, "r+", shape=shape)
