"""A slide's tiles on a plane, where those with like features lie together.

t-SNE of every tile would take minutes on a large slide. So it lays out some landmarks, and each other tile is
placed among the landmarks that are nearest to it.
"""

import numpy as np
from sklearn.cluster import kmeans_plusplus
from sklearn.manifold import TSNE
from sklearn.neighbors import NearestNeighbors
from sklearn.utils.extmath import randomized_svd
from threadpoolctl import threadpool_limits

from milscope.results.analysis import Analysis
from milscope.results.layers import Layer, flaw_stops, layer_values, list_layers
from milscope.results.scales import branch_stops
from milscope.storage.data_folder import DataFolder
from milscope.stored_features.answers import FeatureMap
from milscope.stored_features.likeness import rounded_or_none
from milscope.stored_features.result_features import ResultFeatures
from milscope.stored_features.shards import Features, Rows

_COMPONENTS = 32
_PCA_TILES = 3000
_LANDMARKS = 800
_CANDIDATES = 10_000  # for landmarks
_NEIGHBOURS = 8
_LEAST_TILES_FOR_TSNE = 10


def feature_map(analysis: Analysis, data: DataFolder) -> FeatureMap:
    """The same result always gives the same map."""
    assessed = np.flatnonzero(analysis.is_assessed)
    places = np.full((len(analysis.tiles), 2), np.nan, np.float32)
    with threadpool_limits(1):  # on a busy machine, t-SNE's threads spend many seconds waiting for each other
        laid_out = lay_out(_principal_components(ResultFeatures.of(analysis, data), assessed))
    low, high = laid_out.min(axis=0), laid_out.max(axis=0)
    places[assessed] = 0.5 + (laid_out - (low + high) / 2) / ((high - low).max() or 1)
    layer, branches = leading_branches(analysis)
    x, y = map(rounded_or_none, places.T)
    return FeatureMap(x=x, y=y, branch_layer=layer, branches=branches)


def lay_out(points: Features) -> Features:
    """Two coordinates for each point."""
    if len(points) <= _LANDMARKS:
        return _t_sne(points)
    # k-means++ prefers points far from those it has, so a small lesion gets landmarks of its own.
    candidates = points[_sample(len(points), _CANDIDATES)].astype(float)  # it is much slower on float32
    landmarks = kmeans_plusplus(candidates, _LANDMARKS, n_local_trials=1, random_state=0)[0].astype(
        np.float32
    )
    distances, nearest = NearestNeighbors(n_neighbors=_NEIGHBOURS).fit(landmarks).kneighbors(points)
    around = _t_sne(landmarks)[nearest]
    # A landmark far from the nearest one on the plane counts little, or the tile would fall between clusters.
    apart = np.square(around - around[:, :1]).sum(axis=2)
    weights = 1 / (distances**4 + 1e-12) / (1 + apart / (np.median(apart) + 1e-12))
    placed: Features = (around * weights[..., None]).sum(axis=1) / weights.sum(axis=1, keepdims=True)
    return placed


def _t_sne(points: Features) -> Features:
    if len(np.unique(points, axis=0)) < _LEAST_TILES_FOR_TSNE:
        return np.pad(points, ((0, 0), (0, 2)))[:, :2]
    t_sne = TSNE(perplexity=min(20, len(points) / 4), max_iter=400, angle=0.8, random_state=0)
    places: Features = t_sne.fit_transform(points)
    return places


def _principal_components(features: ResultFeatures, assessed: Rows) -> Features:
    """Those of each assessed tile. The axes come from a sample, so memory hardly grows with the slide."""
    rows, vectors = map(
        np.concatenate,
        zip(*features.unit_vectors(assessed[_sample(len(assessed), _PCA_TILES)]), strict=True),
    )
    sample = vectors[np.argsort(rows)]  # the order of shards differs from one analysis to the next
    mean = sample.mean(axis=0)
    *_, axes = randomized_svd(sample - mean, _COMPONENTS, n_iter=2, random_state=0)
    components = np.empty((features.tile_count, len(axes)), np.float32)
    for tiles, vectors in features.unit_vectors():
        components[tiles] = (vectors - mean) @ axes.T
    return components[assessed]


def _sample(count: int, most: int) -> Rows:
    return np.random.default_rng(0).permutation(count)[:most]


def leading_branches(analysis: Analysis) -> tuple[Layer | None, list[int] | None]:
    branches = [layer for layer in list_layers(analysis.result) if layer.kind == "attention" and layer.branch]
    if len(branches) < 2:
        return None, None
    even = np.ones(len(analysis.tiles))
    leading = np.argmax([even, *(layer_values(analysis, layer)[1] for layer in branches)], axis=0)
    layer = Layer(
        name="leading_branch",
        title="Branch that attends most",
        kind="leading_branch",
        description="A tile has the colour of the branch that attends to it most, if that is more than even "
        "attention. Attention is not evidence of disease.",
        scale="categories",
        stops=branch_stops(len(branches)),
        not_assessed=flaw_stops(analysis.result),
    )
    return layer, leading.tolist()
