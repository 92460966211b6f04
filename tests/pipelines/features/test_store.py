import hashlib
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.errors import MilscopeError
from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.stored_features import shards
from milscope.stored_features.folder import SlideFolder
from milscope.stored_features.shards import FeatureStore, TileFinder
from milscope_pipelines.features.store.version_1 import take_over

# Format 1 hashed this very text, so a new field of the spec must stay out of it while it is not set.
SPEC_JSON = (
    '{"encoder":{"name":"timm/resnet18.tv_in1k","arguments":{},"pooling":"final","mean":[0.5,0.5,0.5],'
    '"std":[0.25,0.25,0.25],"resize_filter":"bilinear","weights_sha256":"ab"},"tile_um":128.0,"tile_px":224}'
)
SPEC = FeatureSpec.model_validate_json(SPEC_JSON)
TILES = Tiles(np.array([(x, y) for y in range(30) for x in range(20)]) * 512, 512, 512)
ALL = np.arange(len(TILES))
FEATURES = np.random.default_rng(0).normal(size=(len(TILES), 24)).astype(np.float32)


@pytest.fixture
def folder(tmp_path):
    return SlideFolder(tmp_path, 0, lambda: None)


def opened(folder, tiles=TILES):
    take_over(folder, SPEC, tiles, "fp32")
    return FeatureStore(folder, SPEC, tiles, "fp32")


def save(store, rows):
    store.write(rows, FEATURES[rows])
    store.checkpoint()


def stored_records(folder):
    return sum(len(np.load(path)) for path in folder.path.iterdir())


def write_version_1(folder, rows=ALL, features=FEATURES):
    recipe = repr((1, SPEC_JSON, 512, 512, "fp32")).encode()
    stem = folder.path / hashlib.sha256(recipe + TILES.corners_px.tobytes()).hexdigest()[:32]
    written = np.zeros_like(features[: rows.max() + 1])
    written[rows] = features[rows]
    written.tofile(stem.with_suffix(".f32"))
    np.savez(stem.with_suffix(".npz"), done=np.isin(ALL, rows), feature_count=features.shape[1])
    return stem


def cut(path):
    path.write_bytes(path.read_bytes()[:-96])


def emptied(path):
    path.write_bytes(b"")


def zeroed(path):
    data = path.read_bytes()
    path.write_bytes(data[:200] + bytes(400) + data[600:])


def overwritten(path):
    data = path.read_bytes()
    path.write_bytes(data[:200] + np.random.default_rng(0).bytes(100) + data[300:])


def test_two_workers_keep_each_others_progress_and_store_no_tile_twice(folder):
    first, second = opened(folder), opened(folder)
    save(first, ALL[400:100:-1])
    save(second, ALL[:200])
    save(first, ALL[300:])
    np.testing.assert_array_equal(opened(folder).rows(), FEATURES)
    np.testing.assert_array_equal(first.rows(ALL[::-7]), FEATURES[::-7])
    assert stored_records(folder) == len(TILES)


@pytest.mark.parametrize("damage", [cut, emptied, zeroed, overwritten])
def test_only_a_damaged_shards_tiles_are_missing(folder, damage):
    save(opened(folder), ALL[:100])
    (shard,) = folder.path.iterdir()
    save(opened(folder), ALL[100:])
    damage(shard)
    store = opened(folder)
    np.testing.assert_array_equal(store.done, ALL >= 100)
    save(store, ALL[:100])
    np.testing.assert_array_equal(opened(folder).rows(), FEATURES)


def test_a_shard_that_is_cut_while_in_use_is_named(folder):
    save(store := opened(folder), ALL)
    cut(*folder.path.iterdir())
    with pytest.raises(MilscopeError, match="removed or damaged"):
        np.asarray(store.rows())


def test_another_decoding_revision_reuses_nothing(folder):
    save(opened(folder), ALL)
    write_version_1(folder)
    assert not opened(replace(folder, decoding_revision=1)).done.any()


@pytest.mark.parametrize("rows", [ALL, ALL[5:500:3]])
def test_a_store_of_format_1_is_taken_over(folder, rows):
    write_version_1(folder, rows)
    store = opened(folder)
    np.testing.assert_array_equal(np.flatnonzero(store.was_stored), rows)
    np.testing.assert_array_equal(store.rows(), FEATURES[rows])
    assert stored_records(folder) == len(rows)


def test_taking_over_goes_on_after_it_was_cut_short(folder, monkeypatch):
    def die_after_one_shard():
        if any(folder.path.glob("*.npy")):
            raise KeyboardInterrupt

    monkeypatch.setattr(shards, "MAX_SHARD_BYTES", 1)
    write_version_1(folder)
    with pytest.raises(KeyboardInterrupt):
        opened(replace(folder, check_unchanged=die_after_one_shard))
    np.testing.assert_array_equal(opened(folder).rows(), FEATURES)
    assert stored_records(folder) == len(TILES)


@pytest.mark.parametrize("suffix", [".f32", ".npz"])
@pytest.mark.parametrize("damage", [cut, emptied, zeroed, overwritten, lambda path: path.unlink()])
def test_a_damaged_store_of_format_1_is_dropped(folder, suffix, damage):
    damage(write_version_1(folder).with_suffix(suffix))
    assert not opened(folder).done.any()
    assert not any(folder.path.iterdir())


def test_tokens_that_format_1_stored_as_features_are_dropped(folder):
    write_version_1(folder, features=np.stack([FEATURES] * 5, axis=1))
    assert not opened(folder).done.any()


CORNERS = st.lists(st.tuples(*[st.integers(-3, 3) | st.just(2**31 - 1)] * 2), min_size=1, unique=True)


@given(CORNERS, CORNERS)
def test_tiles_are_found_by_their_corners(tiles, wanted):
    found = TileFinder(Tiles(np.array(tiles), 1, 1)).find(np.array(wanted))
    assert found.tolist() == [tiles.index(corner) if corner in tiles else -1 for corner in wanted]
