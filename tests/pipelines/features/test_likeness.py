"""Similar tiles and the map of tiles, from stored features."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from milscope.errors import MilscopeError
from milscope.geometry import Rect
from milscope.schemas.assessment import Flaw
from milscope.storage.data_folder import DataFolder
from milscope.stored_features.feature_map import feature_map
from milscope.stored_features.likeness import StoredResult, likeness_on_slide, search_slides
from tests.core.results.analyses import lattice, make_analysis, slide_info
from tests.pipelines.features.stored_results import clustered_features, with_stored_features

TILES = lattice(6, 5, origin=(1000, 2000))
SLIDE = slide_info(Rect(1000, 2000, 600, 500))
GROUPS = np.arange(30) % 3


@pytest.fixture
def data(tmp_path):
    return DataFolder(tmp_path)


def analysed(data, features, **options):
    return with_stored_features(data, TILES, features, slide=SLIDE, **options)


def saved(data, name, analysis):
    folder = data.results(name)
    folder.mkdir()
    analysis.save(folder)
    return StoredResult(name, name, name, folder)


def blurred(*tiles):
    return np.isin(np.arange(len(TILES)), tiles) * np.uint8(Flaw.FOCUS)


def unit(features):
    return features / np.linalg.norm(features, axis=-1, keepdims=True)


def with_provenance(analysis, **changes):
    made = analysis.result.provenance.model_copy(update=changes)
    return replace(analysis, result=analysis.result.model_copy(update={"provenance": made}))


def test_likeness_is_one_for_the_tile_and_zero_on_average(data):
    features = clustered_features(GROUPS)
    cosines = unit(features) @ unit(features[4])

    found = likeness_on_slide(analysed(data, features), 4, data, limit=9)

    assert found.values == pytest.approx((cosines - cosines.mean()) / (1 - cosines.mean()), abs=1e-3)
    assert [match.tile for match in found.nearest] == np.argsort(-cosines)[1:10].tolist()
    first = found.nearest[0]
    assert first.box == Rect(100 * (first.tile % 6), 100 * (first.tile // 6), 100, 100)


def test_a_region_is_its_assessed_tiles_counted_from_the_bounds(data):
    analysis = analysed(data, clustered_features(GROUPS), flaws=blurred(6, 9))
    first_column = ((0, 0), (100, 0), (100, 300), (0, 300))

    found = likeness_on_slide(analysis, first_column, data, limit=100)

    assert found.chosen == [0, 12]
    assert [tile for tile, value in enumerate(found.values) if value is None] == [6, 9]
    assert {match.tile for match in found.nearest} == set(range(30)) - {0, 12, 6, 9}
    assert {GROUPS[match.tile] for match in found.nearest[:6]} == {0}


@pytest.mark.parametrize(
    ("choice", "message"),
    [(6, "was not assessed"), (30, "below 30"), (((0, 0), (9, 0), (9, 9)), "centre of no tile")],
)
def test_a_choice_with_no_assessed_tile_is_refused(data, choice, message):
    with pytest.raises(MilscopeError, match=message):
        likeness_on_slide(analysed(data, clustered_features(GROUPS), flaws=blurred(6)), choice, data, 1)


def test_missing_features_are_explained(data):
    analysis = analysed(data, clustered_features(GROUPS))
    older = make_analysis(TILES, np.zeros(30))
    computation = older.result.provenance.computation.model_copy(update={"arithmetic": "imported"})
    (shard,) = data.root.glob("features/*/*.npy")
    shard.write_bytes(shard.read_bytes()[:-4] + bytes(4))

    for each, message in [
        (analysis, "no longer stored"),
        (older, "earlier release"),
        (with_provenance(older, computation=computation), "feature file"),
        (replace(analysis, flaws=blurred(*range(30))), "No tile"),
    ]:
        with pytest.raises(MilscopeError, match=message):
            feature_map(each, data)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000), limit=st.integers(1, 12), per_slide=st.integers(1, 5))
def test_a_search_finds_what_comparing_every_tile_finds(tmp_path_factory, seed, limit, per_slide):
    data, rng = DataFolder(tmp_path_factory.mktemp("search")), np.random.default_rng(seed)
    own, *others = rng.normal(size=(7, 30, 4)).astype(np.float32)
    slides, expected = [], []
    for number, features in enumerate(others):
        cosines = unit(features) @ unit(own[0])
        ranked = np.argsort(-cosines)
        skipped = rng.integers(3)  # its best tiles may be blurred
        slides.append([saved(data, str(number), analysed(data, features, flaws=blurred(*ranked[:skipped])))])
        expected += [(-cosines[tile], str(number), tile) for tile in ranked[skipped:][:per_slide]]

    found = search_slides(analysed(data, own), 0, data, slides, limit, per_slide)

    assert [(match.slide_id, match.tile) for match in found.matches] == [
        (slide, tile) for _, slide, tile in sorted(expected)[:limit]
    ]
    assert (found.searched_slides, found.skipped_slides) == (6, 0)


def test_only_comparable_and_sound_features_are_searched(data):
    def result(name, seed, mpp=1.0, **options):
        analysis = analysed(data, clustered_features(GROUPS, seed=seed), sha256=name, **options)
        return saved(data, name, with_provenance(analysis, mpp=mpp))

    slides = [
        [result("other tile size", 1, tile_um=128)],
        [result("newer", 2, tile_um=128), result("older", 3)],
        [result("corrected", 4, mpp=0.5, tile_um=128), result("mistyped", 5, mpp=5.0)],
        [result("erased", 6)],
        [result("damaged", 7)],
        [saved(data, "release 0.1", make_analysis(TILES, np.zeros(30)))],
    ]
    shutil.rmtree(data.features("erased"))
    (shard,) = data.features("damaged").iterdir()
    shard.write_bytes(shard.read_bytes()[:-64] + b"\xfe" * 64)

    found = search_slides(analysed(data, clustered_features(GROUPS)), 0, data, slides, 12, 12)

    assert {match.job_id for match in found.matches} == {"older"}
    assert (found.searched_slides, found.skipped_slides) == (1, 5)


def test_the_map_keeps_like_tiles_together_and_a_small_lesion_apart(data):
    groups = np.r_[np.arange(1995) % 3, [3] * 5]
    flaws = np.zeros(2000, np.uint8)
    flaws[7] = Flaw.INK
    analysis = with_stored_features(data, lattice(50, 40), clustered_features(groups), flaws=flaws)

    found = feature_map(analysis, data)

    places = np.array([found.x, found.y], float).T
    assert np.flatnonzero(np.isnan(places[:, 0])).tolist() == [7]
    places, groups = np.delete(places, 7, axis=0), np.delete(groups, 7)
    assert (groups[KDTree(places).query(places, 5)[1]] == groups[:, None]).all()
    assert 0 <= places.min() < places.max() <= 1
    # The second branch attends more sharply than the first, and both to the last tiles.
    assert (found.branches[0], found.branches[1100], found.branches[-1]) == (0, 1, 2)


@pytest.mark.parametrize(("count", "noise"), [(1, 0.1), (2, 0.1), (11, 0.1), (40, 0), (900, 0)])
def test_few_or_equal_tiles_still_have_a_map_and_a_likeness(data, count, noise):
    features = clustered_features(np.zeros(count, int), noise=noise)
    analysis = with_stored_features(data, lattice(count, 1), features)

    assert all(0 <= x <= 1 for x in feature_map(analysis, data).x)
    assert likeness_on_slide(analysis, 0, data, 12).values[0] == pytest.approx(1, abs=0.01)
