import json
import shutil
from types import SimpleNamespace

import h5py
import numpy as np
import pytest

from milscope.results.analysis import Analysis
from milscope_models.encoders.loading import describe_encoder
from tests.drawing import draw_tissue, write_svs
from tests.pipelines.features.files.layouts import (
    lattice,
    write_acmil,
    write_clam,
    write_stamp,
    write_trident,
)
from tests.pipelines.studies.commands import milscope
from tests.running_service import running_service
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="module")
def lab(tmp_path_factory, tiny_encoder):
    """A slide at 0.5 µm per pixel, a model of 64 µm tiles, and what `embed` made of them."""
    folder = tmp_path_factory.mktemp("lab")
    data, slide = folder / "data", write_svs(folder / "case.svs", draw_tissue(), mpp=0.5)
    save_tiny_model(data, tiny_encoder)
    milscope(data, "embed", slide, "--model", "tiny", "--out", folder / "embedded")
    embedded = folder / "embedded" / f"features_{tiny_encoder.name}" / "case.h5"
    with h5py.File(embedded) as file:
        features, corners = file["features"][:], file["coords"][:]
    declared = ("--encoder", tiny_encoder, "--tile-um", 64)
    return SimpleNamespace(
        data=data, slide=slide, embedded=embedded, features=features, corners=corners, declared=declared
    )


def predict(lab, out, *arguments, succeeds=True):
    return milscope(lab.data, "predict", *arguments, "--model", "tiny", "--out", out, succeeds=succeeds)


@pytest.fixture(scope="module")
def from_slide(lab, tmp_path_factory):
    out = tmp_path_factory.mktemp("from-slide")
    predict(lab, out, lab.slide)
    return Analysis.load(out / "case")


def test_embed_writes_what_trident_and_its_readers_expect(lab):
    patches = lab.embedded.parents[1] / "patches" / "case_patches.h5"
    with h5py.File(patches) as file:
        assert np.array_equal(file["coords"], lab.corners)
        assert dict(file["coords"].attrs) == {
            "name": "case",
            "overlap": 0,
            "patch_size": 32,
            "patch_size_level0": 128,
            "target_magnification": 5,
            "level0_magnification": 20,
            "level0_width": 1200,
            "level0_height": 1000,
            "mpp": 0.5,
        }


def test_embedded_features_give_the_slides_own_result(lab, from_slide, tmp_path):
    predict(lab, tmp_path, lab.embedded.parents[1])
    analysis = Analysis.load(tmp_path / "case")
    assert analysis.result.probabilities == pytest.approx(from_slide.result.probabilities)
    assert (analysis.result.slide, analysis.result.areas) == (
        from_slide.result.slide,
        from_slide.result.areas,
    )


@pytest.mark.parametrize("tool", ["CLAM", "TRIDENT", "STAMP", "ACMIL"])
def test_each_layout_gives_the_slides_result_drawn_on_the_attached_slide(lab, from_slide, tmp_path, tool):
    path, encoder = tmp_path / "case.h5", str(lab.declared[1])
    if tool == "CLAM":
        write_clam(path, lab.features, lab.corners)
    elif tool == "TRIDENT":
        write_trident(path, lab.features, lab.corners, encoder=None, patch_size=128, size=(1200, 1000))
    elif tool == "STAMP":
        write_stamp(path, lab.features, lab.corners / 2, extractor=encoder, tile_um=64)
    else:
        path = write_acmil(tmp_path / "all.h5", {"case": (lab.features, lab.corners)})
    predict(lab, tmp_path, path, *lab.declared, "--slides", lab.slide.parent)
    analysis = Analysis.load(tmp_path / "case")
    assert analysis.result.probabilities == pytest.approx(from_slide.result.probabilities, abs=1e-3)
    assert np.array_equal(analysis.tiles.corners_px, from_slide.tiles.corners_px)
    assert (tmp_path / "case" / "thumbnail.jpg").is_file()


def test_a_result_from_features_is_served_with_its_slide(lab, tmp_path):
    predict(lab, tmp_path, lab.embedded)
    milscope(lab.data, "view", tmp_path / "case", lab.slide)
    with running_service(lab.data) as service:
        (row,) = service.http.get("/slides").json()["items"]
        job = service.job(row["job"]["id"])
        assert job["result"]["probabilities"] == Analysis.load(tmp_path / "case").result.probabilities
        assert service.http.get(f"/jobs/{job['id']}/tiles.json").json()["count"] == len(lab.corners)
        assert 'Width="1200"' in service.http.get(f"/slides/{row['id']}/image.dzi").text


def test_features_and_their_result_are_not_shown_over_another_slide_of_the_same_size(lab, tmp_path):
    other = write_svs(tmp_path / "other.svs", draw_tissue(seed=1))
    assert "another slide" in predict(lab, tmp_path, lab.embedded, "--slides", other, succeeds=False)
    predict(lab, tmp_path, lab.embedded)
    assert "not the slide" in milscope(lab.data, "view", tmp_path / "case", other, succeeds=False)


def test_overlapping_tiles_count_once_in_the_area(lab, tmp_path):
    corners = lattice(5, 5, step=64)
    path = write_clam(tmp_path / "dense.h5", np.tile(lab.features[0], (25, 1)), corners)
    predict(lab, tmp_path, path, *lab.declared, "--step-um", 32, "--mpp", 0.5)
    areas = Analysis.load(tmp_path / "dense").result.areas
    assert sum(area.area_mm2 for area in areas.values()) == pytest.approx(0.192**2)


@pytest.mark.parametrize(
    ("change", "difference"),
    [
        ({"tile_um": 128}, "128 µm wide, not 64"),
        ({"tile_px": 64}, "input is 64 px, not 32"),
        ({"pooling": "last_three_stages"}, "pooling is last_three_stages, not final"),
        ({"weights_sha256": "f" * 64}, "weights ffffffff"),
    ],
)
def test_features_unlike_the_models_are_refused(lab, tmp_path, change, difference):
    with h5py.File(shutil.copy(lab.embedded, tmp_path), "r+") as file:
        origin = json.loads(file.attrs["milscope"])
        spec = origin["features"]
        (spec if change.keys() <= spec.keys() else spec["encoder"]).update(change)
        file.attrs["milscope"] = json.dumps(origin)
    assert difference in predict(lab, tmp_path / "out", tmp_path / "case.h5", succeeds=False)


def test_a_newer_feature_file_is_refused(lab, tmp_path):
    with h5py.File(shutil.copy(lab.embedded, tmp_path), "r+") as file:
        file.attrs["milscope_format_version"] = 99
    assert "newer_format" in predict(lab, tmp_path / "out", tmp_path / "case.h5", succeeds=False)


def test_a_broken_file_does_not_stop_the_others(lab, tmp_path):
    (tmp_path / "broken.h5").write_bytes(b"half a download")
    printed = predict(lab, tmp_path / "out", tmp_path / "broken.h5", lab.embedded, succeeds=False)
    assert "broken: invalid_input" in printed
    assert (tmp_path / "out" / "case" / "result.json").is_file()


def test_declarations_are_refused_for_slides(lab, tmp_path):
    assert "Leave out --encoder" in predict(lab, tmp_path, lab.slide, "--tile-um", 256, succeeds=False)


def test_bags_with_no_coordinates_need_only_a_label_and_give_no_pictures(lab, tmp_path):
    for number, features in enumerate(np.random.default_rng(0).normal(size=(20, 12, 8))):
        np.save(tmp_path / f"s{number}.npy", features + number % 2)
    table = tmp_path / "labels.csv"
    table.write_text("slide,label\n" + "".join(f"s{n}.npy,{'ab'[n % 2]}\n" for n in range(20)))
    train = ("train", table, "--name", "bare", "--encoder", "hipt", "--heads", "abmil", "--epochs", 1)
    milscope(lab.data, *train, "--out", tmp_path / "report")
    assert "size not known" in milscope(lab.data, "models", "show", "bare")

    use = ("predict", "--model", "bare", "--out", tmp_path / "out")
    milscope(lab.data, *use, tmp_path / "s1.npy", "--encoder", "hipt")
    assert Analysis.load(tmp_path / "out" / "s1").result.areas is None
    assert len((tmp_path / "out" / "s1" / "tiles.csv").read_text().splitlines()) == 13
    assert not list((tmp_path / "out").rglob("*.png"))
    assert "cannot run their encoder, hipt" in milscope(lab.data, *use, lab.slide, succeeds=False)


def test_virchow_features_that_the_first_release_computed_wrongly_are_refused(lab, tmp_path):
    with h5py.File(shutil.copy(lab.embedded, tmp_path), "r+") as file:
        origin = json.loads(file.attrs["milscope"])
        origin["features"].update(encoder=describe_encoder("virchow2", "final").model_dump(), tile_px=224)
        file.attrs["milscope"] = json.dumps(origin)
        del file["features"]
        file["features"] = np.ones((len(lab.corners), 261), np.float32)
    assert "Virchow features wrongly" in predict(lab, tmp_path / "out", tmp_path / "case.h5", succeeds=False)
