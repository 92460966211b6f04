import os
from argparse import Namespace
from pathlib import Path

import numpy as np
import pytest
import torch

from milscope.errors import MilscopeError
from milscope.results.tile_map import find_map
from milscope_models.checkpoints import import_checkpoint
from tests.models.cards import blank_card

CHECKPOINTS = {"gated": "bracs-resnet18-20x.pth", "multihead": "multihead-untrained.pth"}
CLASSES = ["benign", "atypical", "malignant"]


@pytest.fixture
def expected(shared_data):
    return dict(np.load(shared_data / "acmil" / "expected.npz"))


def imported(shared_data, variant, classes=CLASSES):
    return import_checkpoint(shared_data / "acmil" / CHECKPOINTS[variant], blank_card(classes))


@torch.no_grad()
def output_of(model, features):
    scored, _ = model.network.score([torch.from_numpy(features)])
    return model.network.pool(scored, torch.ones(len(features)))["acmil"]


@pytest.mark.parametrize("variant", CHECKPOINTS)
def test_logits_and_attention_are_the_authors(shared_data, expected, variant):
    model = imported(shared_data, variant)
    output = output_of(model, expected["features"])
    found = {
        "slide_logits": output.outputs,
        "branch_logits": output.branch_outputs,
        "attention": output.attention,
    }
    assert model.card.heads["acmil"].attention == variant
    for name, values in found.items():
        np.testing.assert_allclose(values[0], expected[f"{variant}_{name}"], atol=1e-5, rtol=0)


def test_gated_tile_evidence_adds_up_to_the_slide_logits(shared_data, expected):
    model = imported(shared_data, "gated")
    prediction = model.predict(expected["features"])
    evidence = output_of(model, expected["features"]).tile_outputs[0].numpy()
    assert find_map(prediction.maps, "prob_benign").scale == "evidence"
    np.testing.assert_allclose(
        find_map(prediction.maps, "attention").values @ evidence, expected["gated_slide_logits"], atol=1e-4
    )


def test_a_multihead_model_labels_no_tiles(shared_data, expected):
    prediction = imported(shared_data, "multihead").predict(expected["features"])
    assert {tile_map.scale for tile_map in prediction.maps} == {"attention"}


def test_results_warn_that_the_tissue_was_not_checked(shared_data, expected):
    prediction = imported(shared_data, "gated").predict(expected["features"])
    assert [warning.code for warning in prediction.warnings] == ["tissue_not_checked"]


def test_the_wrong_number_of_classes_is_refused(shared_data):
    with pytest.raises(MilscopeError, match="has 3 classes, but 2 were named"):
        imported(shared_data, "gated", ["a", "b"])


def prefixed(prefix, weights):
    return {prefix + name: tensor for name, tensor in weights.items()}


SAVED_AS = {
    "DataParallel": lambda weights: {"model": prefixed("module.", weights)},
    "torch.compile": lambda weights: prefixed("_orig_mod.", weights),
    "both": lambda weights: {"model_state_dict": prefixed("module._orig_mod.", weights)},
    "Lightning": lambda weights: {"state_dict": prefixed("model.", weights), "epoch": 3},
    "a key of its own": lambda weights: {"model": "acmil", "best": weights},
    "settings": lambda weights: {"model": weights, "args": Namespace(out=Path("runs")), "auc": np.float64(1)},
}


@pytest.mark.parametrize("is_zip", [True, False])
@pytest.mark.parametrize("way", SAVED_AS)
def test_the_usual_ways_of_saving_give_the_same_network(tmp_path, way, is_zip):
    weights = {"dimreduction.fc1.weight": torch.randn(8, 4)}
    for layer, shape in {
        "attention.attention_V.0": (128, 8),
        "attention.attention_U.0": (128, 8),
        "attention.attention_weights": (1, 128),
        "classifier.0.fc": (3, 8),
        "Slide_classifier.fc": (3, 8),
    }.items():
        weights |= {f"{layer}.weight": torch.randn(shape), f"{layer}.bias": torch.randn(shape[0])}
    torch.save({"model": weights}, tmp_path / "plain.pth")
    torch.save(SAVED_AS[way](weights), tmp_path / "other.pth", _use_new_zipfile_serialization=is_zip)
    plain, other = (
        import_checkpoint(tmp_path / name, blank_card(CLASSES)).network.state_dict()
        for name in ("plain.pth", "other.pth")
    )
    torch.testing.assert_close(other, plain)


def test_pickled_code_is_refused_and_not_run(tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"model": {}, "config": MakesAFolder()}, tmp_path / "code.pth")
    with pytest.raises(MilscopeError, match="invalid_model"):
        import_checkpoint(tmp_path / "code.pth", blank_card(CLASSES))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("content", [b"", b"slide,label\n", [1, 2], {"fc.weight": torch.ones(2, 2)}])
def test_other_files_are_refused(tmp_path, content):
    path = tmp_path / "other.pth"
    if isinstance(content, bytes):
        path.write_bytes(content)
    else:
        torch.save(content, path)
    with pytest.raises(MilscopeError, match="invalid_model"):
        import_checkpoint(path, blank_card(CLASSES))
