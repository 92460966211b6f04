"""Made-up results whose features are really stored, for tests and benchmarks."""

import hashlib
from dataclasses import replace

import numpy as np

from milscope.schemas.features import FeatureSpec
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import FeatureStore
from tests.core.results.analyses import FEATURES, make_analysis

_ROWS_PER_WRITE = 512


def clustered_features(groups, width=16, seed=0, noise=0.1):
    """Features that lie around one centre for each group. The centres are the same with every seed."""
    centres = np.random.default_rng(0).random((np.max(groups) + 1, width), np.float32)
    return centres[groups] + noise * np.random.default_rng(seed).random((len(groups), width), np.float32)


def with_stored_features(data, tiles, features, *, sha256=None, tile_um=100, flaws=None, **changes):
    """An analysis of these tiles. `changes` go to `make_analysis`."""
    sha256 = sha256 or hashlib.sha256(features.tobytes()).hexdigest()
    spec = FeatureSpec.model_validate(FEATURES | {"tile_um": tile_um})
    store = FeatureStore(SlideFolder(data.features(sha256), 0, lambda: None), spec, tiles, "fp32")
    for start in range(0, len(tiles), _ROWS_PER_WRITE):
        rows = np.arange(start, min(start + _ROWS_PER_WRITE, len(tiles)))
        store.write(rows, features[rows])
    store.checkpoint()
    changes.setdefault("chances", np.linspace(0, 1, len(tiles)))
    analysis = make_analysis(tiles, slide_sha256=sha256, **changes)
    made = analysis.result.provenance
    computation = made.computation.model_copy(update={"stored_as": store.stored_as})
    made = made.model_copy(update={"computation": computation, "features": spec})
    return replace(analysis, result=analysis.result.model_copy(update={"provenance": made}), flaws=flaws)
