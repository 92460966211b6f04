"""What an analysis stores, and what it finds again."""

import hashlib
import os
import pickle
import shutil

import numpy as np
import pytest

from milscope.annotations.outline import Outline
from milscope.errors import MilscopeError
from milscope.slides import digest
from milscope.slides.content import content_sha256
from milscope.slides.digest import SlideDigest
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_pipelines.features.embedding import embedder, streaming
from milscope_pipelines.features.store import tile_plans
from tests.drawing import draw_tissue, write_svs


@pytest.fixture
def spec(settings):
    return ModelStore(DataFolder(settings.data_dir)).card("tiny").features


@pytest.fixture
def embed(analyser, spec):
    return lambda path, **options: analyser.embedder.embed(path, spec, **options)


@pytest.fixture
def pair(tmp_path):
    """Two slides of one size, so that either can be read as the other."""
    return [
        write_svs(tmp_path / f"{seed}.svs", draw_tissue(seed=seed), compression=None, compressionargs=None)
        for seed in (0, 1)
    ]


def strip(left, right):
    return Outline(include=[[[(left, 0), (right, 0), (right, 2000), (left, 2000)]]], exclude=[])


def shard_records(settings):
    return sum(len(np.load(path)) for path in settings.data_dir.glob("features/*/*.npy"))


def store_in_format_1(folder, spec, tiles, features):
    for path in folder.iterdir():
        path.unlink()
    recipe = repr((1, spec.model_dump_json(), 64, 64, "fp32")).encode()
    key = hashlib.sha256(recipe + tiles.corners_px.tobytes()).hexdigest()[:32]
    features.tofile(folder / f"{key}.f32")
    np.savez(folder / f"{key}.npz", done=np.ones(len(features), bool), feature_count=features.shape[1])


def test_a_new_outline_embeds_only_new_tiles_and_keeps_no_second_copy(embed, settings, slide):
    left, middle, whole = (embed(slide, outline=each) for each in (strip(0, 960), strip(640, 1280), None))
    x = whole.tiles.corners_px[:, 0]
    reused = [bag.computation.reused_tiles for bag in (left, middle, whole)]
    assert reused == [0, np.sum((x >= 640) & (x < 960)), np.sum(x < 1280)]
    assert shard_records(settings) == 2 * len(x)  # the features, and the measures of the pixels
    assert (left.outline.tissue_share, whole.outline) == (np.mean(x < 960), None)
    stored = np.asarray(whole.features)
    shutil.rmtree(settings.data_dir / "features")
    np.testing.assert_array_equal(stored, embed(slide).features)


@pytest.mark.parametrize("old_outline", [None, strip(0, 960)])
def test_features_of_format_1_are_not_embedded_again(embed, settings, slide, spec, old_outline):
    old = embed(slide, outline=old_outline)
    features, (folder,) = np.asarray(old.features) + 1, settings.data_dir.glob("features/*")
    store_in_format_1(folder, spec, old.tiles, features)
    left = embed(slide, outline=strip(0, 960))
    np.testing.assert_array_equal(left.features, features[old.tiles.corners_px[:, 0] < 960])
    assert embed(slide).computation.reused_tiles == len(features)


def test_format_1_lacks_only_the_partial_tiles_at_the_edge(embed, settings, spec, tmp_path):
    slide = write_svs(tmp_path / "full.svs", draw_tissue(360, 256, tissue=(0, 0, 360, 256)))
    bag = embed(slide)
    is_whole, (folder,) = bag.tiles.corners_px[:, 0] < 320, settings.data_dir.glob("features/*")
    store_in_format_1(folder, spec, bag.tiles[is_whole], np.asarray(bag.features)[is_whole])
    assert (embed(slide).computation.reused_tiles, len(bag.tiles)) == (20, 24)


def test_tissue_is_found_once_unless_something_that_decides_it_changes(embed, settings, pair, monkeypatch):
    def finds_tissue(**options):
        stages = set()
        embed(pair[0], report=lambda stage, *_: stages.add(stage), **options)
        return bool(stages - {"loading the model", "opening", "embedding"})

    assert [finds_tissue(outline=strip(0, 500)), finds_tissue(), finds_tissue(mpp=1.001)] == [
        True,
        False,
        True,
    ]
    for plan in settings.data_dir.glob("features/*/*.json"):
        plan.write_text(plan.read_text().replace("128", "192"))
    assert [finds_tissue(), finds_tissue()] == [True, False]
    monkeypatch.setattr(tile_plans, "TISSUE_VERSION", 0)
    assert finds_tissue()


def rename_over(path, other):
    shutil.copy2(other, path.with_suffix(".new")).replace(path)


def write_over(path, other):
    """In place, and with its old time put back, as `rsync --inplace --times` can leave it."""
    before = path.stat()
    with path.open("r+b") as file:
        file.write(other.read_bytes())
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("change", [rename_over, write_over])
@pytest.mark.parametrize(
    ("module", "step"),
    [
        (digest, "content_sha256"),
        (embedder, "open_slide"),
        (tile_plans, "plan_tiles"),
        (streaming, "encode_tiles"),
    ],
)
def test_a_slide_that_changes_at_any_step_stores_no_features(
    embed, settings, pair, monkeypatch, change, module, step
):
    go_on = getattr(module, step)
    monkeypatch.setattr(module, step, lambda *given, **named: change(*pair) or go_on(*given, **named))
    with pytest.raises(MilscopeError, match="conflict: The slide's file changed"):
        embed(pair[0])
    assert shard_records(settings) == 0


@pytest.mark.parametrize("take_digest", [content_sha256, SlideDigest.read])
def test_a_digest_taken_earlier_must_still_be_the_slides(embed, pair, take_digest):
    sha256 = take_digest(pair[0])
    pair[0].touch()
    assert embed(pair[0], content_sha256=sha256).content_sha256 == sha256
    rename_over(*pair)
    with pytest.raises(MilscopeError, match="conflict"):
        embed(pair[0], content_sha256=sha256)


def test_a_link_that_now_leads_to_another_slide_is_noticed(embed, pair, tmp_path):
    link = tmp_path / "link.svs"
    link.symlink_to(pair[0])
    sha256 = SlideDigest.read(link)
    link.unlink()
    link.symlink_to(pair[1])
    with pytest.raises(MilscopeError, match="conflict"):
        embed(link, content_sha256=sha256)


def test_an_unchanged_slide_is_hashed_once_across_processes(embed, pair, monkeypatch):
    sha256 = pickle.loads(pickle.dumps(SlideDigest.read(pair[0])))
    monkeypatch.delattr(digest, "content_sha256")
    assert embed(pair[0], content_sha256=sha256).content_sha256 == sha256
