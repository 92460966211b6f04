import json
import shutil

import pytest
from click.testing import CliRunner

from milscope_cli.main import main
from tests.drawing import draw_tissue, write_svs
from tests.tiny_encoder import save_tiny_encoder
from tests.tiny_model import save_tiny_model


@pytest.fixture
def models(tmp_path, monkeypatch):
    """Runs `milscope models ...` and returns what it printed."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments, data="data", succeeds=True):
        environment = {"MILSCOPE_DATA_DIR": str(tmp_path / data)}
        arguments = ["models", *map(str, arguments)]
        result = CliRunner().invoke(main, arguments, env=environment, catch_exceptions=False)
        assert (result.exit_code == 0) == succeeds, result.output
        return result.output

    return run


@pytest.fixture
def tiny(tmp_path, tiny_encoder):
    return save_tiny_model(tmp_path / "data", tiny_encoder)


def test_list_marks_the_default_and_survives_a_damaged_card(models, tmp_path):
    (tmp_path / "data/models/broken").mkdir(parents=True)
    (tmp_path / "data/models/broken/model.json").write_text("{")
    assert "lymph-node *" in (listing := models("list"))
    assert "damaged" in listing


def test_show_says_what_the_starter_saw_and_its_limits(models):
    assert "PatchCamelyon" in (text := models("show", "lymph-node"))
    assert "Not validated on whole slides" in text


def test_a_model_travels_unchanged(models):
    models("export", "lymph-node")
    models("import", "lymph-node.milscope", "--name", "copy", data="elsewhere")
    original = json.loads(models("show", "lymph-node", "--json"))
    assert json.loads(models("show", "copy", "--json", data="elsewhere")) == original | {"name": "copy"}


def test_an_imported_model_can_be_told_where_its_encoder_is(models, tiny, tiny_encoder, tmp_path):
    models("export", "tiny", "tiny.zip")
    (other := tmp_path / "other").mkdir()
    save_tiny_encoder(other, seed=1)
    assert "weights" in models("import", "tiny.zip", "--encoder", other, data="elsewhere", succeeds=False)
    moved = shutil.copytree(tiny_encoder, tmp_path / "moved")
    models("import", "tiny.zip", "--encoder", moved, data="elsewhere")
    assert str(moved) in models("show", "tiny", data="elsewhere")


def test_nothing_is_written_over_without_replace(models, tiny):
    models("export", "tiny")
    for command in (("export", "tiny"), ("import", "tiny.milscope")):
        assert "--replace" in models(*command, succeeds=False)
        models(*command, "--replace")


def test_a_cut_or_corrupted_file_is_refused(models, tiny, tmp_path):
    models("export", "tiny", "whole")
    whole = (tmp_path / "whole").read_bytes()
    (tmp_path / "cut").write_bytes(whole[:5000])
    (tmp_path / "corrupted").write_bytes(whole[:5000] + bytes(100) + whole[5100:])
    assert "not a whole file" in models("import", "cut", succeeds=False)
    assert "damaged" in models("import", "corrupted", succeeds=False)


def test_a_checkpoint_refuses_an_encoder_of_another_width(models, shared_data, tiny_encoder):
    options = ["--name", "m", "--encoder", tiny_encoder, "--tile-um", 128, "--classes", "a,b,c"]
    output = models("import", shared_data / "acmil/bracs-resnet18-20x.pth", *options, succeeds=False)
    assert "takes 512 features a tile" in output


def test_a_removed_model_is_unknown(models, tiny):
    models("remove", "tiny")
    assert "unknown_model" in models("show", "tiny", succeeds=False)


def test_calibrate_fits_a_model_to_reference_slides(models, tiny, tmp_path):
    rows = ["slide,label"]
    for seed in range(8):
        lesion = (150, 150, 130, 130) if seed % 2 else None
        pixels = draw_tissue(500, 500, tissue=(60, 60, 380, 380), lesion=lesion, seed=seed)
        write_svs(tmp_path / f"{seed}.svs", pixels, mpp=1.0)
        rows.append(f"{seed}.svs,{'tumour' if lesion else 'normal'}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    models("calibrate", "tiny", "labels.csv", "--name", "ours")
    card = json.loads(models("show", "ours", "--json"))
    assert set(card["calibration"]["heads"]) == {"acmil", "targetedmil"}
    assert len(card["training_data"]["slide_sha256s"]) == 8
    assert "Calibrated ours" in models("calibrate", "ours", "labels.csv", "--replace")
