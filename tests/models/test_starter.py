"""The shipped model on real tissue that it never saw."""

import zipfile

import numpy as np
import pytest
import torch
from PIL import Image, ImageFilter

from benchmarks.starter.bags import round_mosaic
from benchmarks.starter.patches import Scan, read_patches
from milscope.checked_tiles import CheckedTiles
from milscope.geometry import Tiles
from milscope.storage.model_store import SHIPPED_MODELS
from milscope_models.encoders.loading import load_encoder
from milscope_models.slide_model import SlideModel
from milscope_pipelines.features.embedding.pixel_checks import find_flaws, measure_tiles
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

    def predict(tiles):
        pixels = torch.from_numpy(np.stack(tiles))
        places = Tiles.without_positions(len(pixels))
        flaws = find_flaws(measure_tiles(pixels, 0.972, 0.972), places)
        return model.predict(encoder(pixels).numpy(), CheckedTiles(places, flaws))

    return predict


@pytest.fixture(scope="module")
def encoded(shared_data):
    """The model, and the features of all normal test patches and of some of tumour."""
    model, (pixels, is_tumour) = SlideModel.load(STARTER), read_patches(shared_data / "pcam-test.zip")
    encoder = load_encoder(model.card.features.encoder, model.card.features.tile_px)
    normal, tumour = (
        torch.cat([encoder(batch) for batch in torch.from_numpy(chosen).split(32)]).numpy()
        for chosen in (pixels[~is_tumour], pixels[is_tumour][:200])
    )
    return model, normal, tumour


def test_it_has_both_heads_and_its_encoder_in_under_five_megabytes():
    card = SlideModel.load(STARTER).card
    assert list(card.heads) == ["acmil", "targetedmil"]
    assert card.features.encoder.held_weights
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


@pytest.mark.parametrize("normal_count", [600, 4000, 20_000])
def test_sixty_tumour_patches_are_called_among_any_number_of_normal_ones(encoded, normal_count):
    model, normal, tumour = encoded
    rng, tiles = np.random.default_rng(0), CheckedTiles.unchecked(round_mosaic(normal_count))
    features = rng.choice(normal, normal_count)
    assert model.predict(features, tiles).call == "normal"
    features[:60] = rng.choice(tumour, 60, replace=False)
    assert model.predict(features, tiles).call == "tumour"


def test_it_makes_no_call_out_of_focus(predict, patches):
    blurred = [Image.fromarray(patch).filter(ImageFilter.GaussianBlur(4)) for patch in patches[0][:30]]
    assert "out of focus" in predict(blurred).no_call.message


@pytest.mark.parametrize(
    "scan", [Scan(blur_px=0.7), Scan(coarseness=1.1), Scan(gammas=(0.75, 1.1, 0.9)), Scan(jpeg_quality=60)]
)
def test_a_mild_flaw_changes_no_call(predict, patches, scan):
    normal, tumour = (scan.of(each, np.zeros(len(each))) for each in patches)
    assert predict(normal).call == "normal"
    assert predict([*tumour, *normal]).call == "tumour"


def test_it_makes_no_call_on_colon(predict, shared_data):
    with zipfile.ZipFile(shared_data / "colon.zip") as files:
        fields = [Image.open(files.open(f"images/img{number}.png")).convert("RGB") for number in range(1, 10)]
    rows = [row for field in fields for row in np.vsplit(np.asarray(field.resize((288, 288))), 3)]
    assert predict([tile for row in rows for tile in np.hsplit(row, 3)]).call is None


def test_fading_makes_no_tumour(predict, patches):
    prediction = predict((243 - (243 - patches[0].astype(int)) * 0.3).astype(np.uint8))
    assert prediction.no_call or prediction.outcome.probabilities["tumour"] < 0.5
