import json
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import milscope
from milscope.cohorts.input_paths import expand
from milscope.cohorts.patch_folders import PatchFolder, tile_um_for
from milscope.cohorts.slide_lookup import SlideFinder
from milscope.errors import MilscopeError
from milscope.schemas.feature_options import FeatureOptions
from milscope.settings import Settings
from milscope.slides.opening import open_slide
from milscope.slides.tile_reader import TileReader
from milscope_pipelines.features.embedding.embedder import Embedder
from tests.drawing import draw_tissue, write_svs
from tests.pipelines.studies.commands import milscope as run
from tests.tiny_model import save_tiny_model

GRID = [(x, y) for x in range(4) for y in range(4)]


def write_patches(folder, name="{x}_{y}.png", step=1, side_px=32, seed=0):
    folder.mkdir(parents=True)
    pixels = np.random.default_rng(seed).integers(100, 200, (len(GRID), side_px, side_px, 3), np.uint8)
    for (x, y), patch in zip(GRID, pixels, strict=True):
        Image.fromarray(patch).save(folder / name.format(x=x * step, y=y * step))
    return folder


@pytest.fixture(scope="module")
def lab(tmp_path_factory, tiny_encoder):
    data = tmp_path_factory.mktemp("data")
    spec = save_tiny_model(data, tiny_encoder).card.features
    return SimpleNamespace(data=data, spec=spec, embedder=Embedder(Settings(data_dir=data)))


def test_a_slides_own_tiles_give_its_result_and_are_embedded_once(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("MILSCOPE_DATA_DIR", str(lab.data))
    path, folder = write_svs(tmp_path / "case.svs", draw_tissue(), mpp=2.0), tmp_path / "patches" / "case"
    tiles = lab.embedder.embed(path, lab.spec).tiles[:200]
    folder.mkdir(parents=True)
    with open_slide(path) as slide:
        reader = TileReader(slide, tiles, 32)
        for index, (x, y) in enumerate(tiles.corners_px):
            Image.fromarray(reader.read(index)).save(folder / f"{index:03} [x={x},y={y}].png")
    (embedded,) = milscope.embed(folder.parent, model="tiny", tile_um=64, out=tmp_path, progress=False)
    expected = np.asarray(lab.embedder.embed(path, lab.spec).features)[:200]
    np.testing.assert_allclose(embedded.embedding.features, expected, atol=1e-5)
    assert np.array_equal(embedded.embedding.corners_px, tiles.corners_px)

    result = milscope.predict(folder, model="tiny", mpp=2, out=tmp_path / "out", progress=False).result
    assert result.provenance.computation.reused_tiles == len(tiles)
    assert (tmp_path / "out" / "case" / "heatmap.png").is_file()
    from_file = milscope.predict(embedded.embedding.file, model="tiny", progress=False).result
    assert from_file.probabilities == pytest.approx(result.probabilities)
    for declared, cause in [({}, "mpp_unknown"), ({"mpp": 1}, "are 32 µm wide, not 64")]:
        with pytest.raises(MilscopeError, match=cause):
            milscope.predict(folder, model="tiny", progress=False, **declared)


@pytest.mark.parametrize(
    ("name", "step", "footprint_px"),
    [
        ("case2_x_{x}_y_{y}.jpg", 32, 32),
        ("y{y}-x{x}.tif", 128, 128),
        ("x={x},y={y}.png", 1, 32),
        ("x{x}_y{y}.png", 16, None),
        ("{x}_{y}.png", 32, None),
        ("box{x}_day{y}.png", 32, None),
    ],
)
def test_positions_come_only_from_names_that_spell_them_out(lab, tmp_path, name, step, footprint_px):
    bag = lab.embedder.embed(write_patches(tmp_path / "a", name, step), lab.spec)
    assert (len(bag.features), bag.tiles.has_positions) == (16, footprint_px is not None)
    if footprint_px:
        assert sorted(map(tuple, bag.tiles.corners_px / footprint_px)) == GRID
        assert bag.slide.pixel_size.x_um * bag.tiles.width_px == 64


@pytest.mark.parametrize("name", ["s [d=4,x={x},y={y},w=128,h=128].png", "s [d=4,x={x},y={y}].png"])
def test_qupaths_patches_may_overlap(lab, tmp_path, name):
    bag = lab.embedder.embed(write_patches(tmp_path / "a", name, step=64), lab.spec)
    assert (bag.tiles.width_px, bag.slide.pixel_size.x_um, bag.slide.bounds.width) == (128, 0.5, 320)


def test_a_patient_may_have_one_patch(tmp_path):
    named, bare = tmp_path / "alone" / "named", tmp_path / "cohort" / "bare"
    for folder, name in ((named, "x_0_y_0.png"), (bare, "0.png")):
        folder.mkdir(parents=True)
        Image.new("RGB", (32, 32)).save(folder / name)
    assert expand([tmp_path], FeatureOptions(tile_um=64), 64) == [named, bare / "0.png"]
    many = write_patches(tmp_path / "cohort" / "many")
    assert expand([tmp_path], FeatureOptions(tile_um=64), 64) == [named, bare, many]


def test_damaged_and_odd_patches_are_left_out_by_name(lab, tmp_path):
    folder = write_patches(tmp_path / "a")
    whole = np.asarray(lab.embedder.embed(folder, lab.spec).features)
    (folder / "0_0.png").write_bytes((folder / "0_0.png").read_bytes()[:200])
    Image.new("RGB", (32, 9)).save(folder / "0_1.png")
    bag = lab.embedder.embed(folder, lab.spec)
    np.testing.assert_allclose(bag.features, whole[2:], atol=1e-5)
    assert "2 of 16 patches, such as 0_0.png" in bag.warnings[-1].message


def test_renamed_patches_get_their_own_features_and_not_under_the_old_digest(lab, tmp_path):
    folder = write_patches(tmp_path / "a")
    before = lab.embedder.embed(folder, lab.spec)
    (folder / "0_0.png").rename(folder / "9_9.png")
    with pytest.raises(MilscopeError, match="changed while they were in use"):
        lab.embedder.embed(folder, lab.spec, content_sha256=before.content_sha256)
    after = lab.embedder.embed(folder, lab.spec)
    np.testing.assert_allclose(after.features, np.roll(before.features, -1, axis=0), atol=1e-5)


def test_images_of_several_tiles_and_images_named_one_by_one_are_slides(tmp_path):
    folder = write_patches(tmp_path / "a")
    files = sorted(folder.iterdir())
    assert expand([tmp_path], FeatureOptions(mpp=4), 64) == files
    np.save(folder / "corners.npy", GRID)
    assert expand([tmp_path], FeatureOptions(mpp=2), 64) == [folder]
    assert expand(files, FeatureOptions(mpp=2), 64) == files
    assert SlideFinder([tmp_path]).find("A.svs") == folder
    shutil.copy(files[0], folder / "scan.svs")
    assert PatchFolder.at(folder) is None


@pytest.mark.parametrize(("declared", "tile_um"), [({}, None), ({"mpp": 0.5}, 16), ({"tile_um": 90}, 90)])
def test_no_tile_size_is_assumed_for_patches(tmp_path, declared, tile_um):
    assert tile_um_for([(write_patches(tmp_path / "a"), FeatureOptions(**declared))]) == tile_um


def test_a_cohort_of_patches_is_trained_on_and_evaluated(lab, tmp_path, tiny_encoder):
    for number in range(26):
        write_patches(tmp_path / "patches" / f"s{number}", seed=100 + number)
    rows = [f"s{number},{'ab'[number % 2]}" for number in range(26)]
    (tmp_path / "train.csv").write_text("\n".join(["slide,label", *rows[:20]]))
    (tmp_path / "new.csv").write_text("\n".join(["slide,label", *rows[20:]]))
    where = ("--slides", tmp_path / "patches", "--out", tmp_path / "out")
    how = ("--encoder", tiny_encoder, "--pooling", "final", "--tile-px", 32, "--epochs", 1)
    (tmp_path / "tiles.csv").write_text(
        "patch,label\n" + "".join(f"s{it}/0_1.png,b\n" for it in range(1, 20, 2))
    )
    labels = (
        "--negative-class",
        "a",
        "--truth",
        tmp_path / "tiles.csv",
        "--annotations",
        tmp_path / "tiles.csv",
    )
    run(lab.data, "train", tmp_path / "train.csv", "--name", "patches", *where, *how, *labels)
    found = json.loads((tmp_path / "out" / "report.json").read_text())["localisation"]["probability"]
    assert (found["tiles"], found["lesion_tiles"]) == (4 * 16, 2)
    run(lab.data, "evaluate", tmp_path / "new.csv", "--model", "patches", *where)
    predict = ("predict", "--model", "patches", "--out", tmp_path / "results")
    run(lab.data, *predict, tmp_path / "patches" / "s25")
    assert len((tmp_path / "results" / "s25" / "tiles.csv").read_text().splitlines()) == 17
    assert not list((tmp_path / "results").rglob("*.png"))
    slide = write_svs(tmp_path / "case.svs", draw_tissue(), mpp=0.5)
    assert "cannot analyse a slide" in run(lab.data, *predict, slide, succeeds=False)
