"""The shipped model on real tissue that it never saw."""

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from benchmarks.starter.patches import read_patches
from milscope.storage.model_store import SHIPPED_MODELS
from milscope_models.encoders.loading import load_encoder
from milscope_models.slide_model import SlideModel
from milscope_pipelines.features.engines.cpu import CpuEngine
from tests.models.drawn_bags import values_of

STARTER = SHIPPED_MODELS / "lymph-node"


@pytest.fixture(scope="module")
def patches(shared_data):
    """Sixty normal patches and thirty of tumour."""
    pixels, is_tumour = read_patches(shared_data / "pcam-test.zip")
    return pixels[~is_tumour][:60], pixels[is_tumour][:30]


@pytest.fixture(scope="module")
def predict(patches):
    model = SlideModel.load(STARTER)
    encoder = load_encoder(model.card.features.encoder, model.card.features.tile_px)
    return lambda tiles: model.predict(encoder(torch.from_numpy(np.stack(tiles))).numpy())


def test_it_has_both_heads_in_under_five_megabytes():
    heads = SlideModel.load(STARTER).card.heads
    assert list(heads) == ["acmil", "targetedmil"]
    assert sum(file.stat().st_size for file in STARTER.iterdir()) < 5e6


def test_it_calls_normal_tissue_normal(predict, patches):
    prediction = predict(patches[0])
    assert prediction.no_call is None
    assert prediction.outcome.probabilities["tumour"] < 0.5


def test_it_finds_a_lesion_and_scores_its_tiles_higher(predict, patches):
    normal, tumour = patches
    prediction = predict([*tumour, *normal[:30]])
    scores = values_of(prediction, "prob_tumour")
    assert prediction.no_call is None
    assert prediction.outcome.probabilities["tumour"] > 0.9
    assert (scores[:30, None] > scores[None, 30:]).mean() > 0.85


def test_it_makes_no_call_out_of_focus(predict, patches):
    blurred = [Image.fromarray(patch).filter(ImageFilter.GaussianBlur(4)) for patch in patches[0][:30]]
    assert predict(blurred).no_call.code == "unfamiliar_tissue"


def test_fading_makes_no_tumour(predict, patches):
    prediction = predict((243 - (243 - patches[0].astype(int)) * 0.3).astype(np.uint8))
    assert prediction.no_call or prediction.outcome.probabilities["tumour"] < 0.5


def test_screening_in_int8_keeps_its_tile_logits(predict, patches, tmp_path):
    model, tiles = SlideModel.load(STARTER), patches[0][:32]
    engine = CpuEngine(model.card.features, "int8", tmp_path, threads=1)
    features = np.concatenate([engine.encode(batch) for batch in torch.from_numpy(tiles).split(8)])
    screened, exact = (
        torch.from_numpy(values_of(each, "prob_tumour")).logit()
        for each in (model.predict(features), predict(tiles))
    )
    assert (screened - exact).std() < 0.5  # about 1 with the whole encoder in int8
