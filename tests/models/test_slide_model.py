import json
import subprocess
import sys

import numpy as np
import pytest

from milscope.errors import MilscopeError
from milscope_models import slide_model
from milscope_models.slide_model import SlideModel
from tests.models.drawn_bags import WIDTH, draw_bag, values_of


@pytest.fixture
def rng():
    return np.random.default_rng(9)


def test_a_saved_model_predicts_the_same(model, rng, tmp_path):
    model.save(tmp_path)
    bag = draw_bag(rng, [0])
    assert SlideModel.load(tmp_path).predict(bag).outcome == model.predict(bag).outcome


def test_a_bag_scored_in_pieces_scores_as_a_whole(model, rng, monkeypatch):
    bag = draw_bag(rng, [0])
    whole = model.predict(bag)
    monkeypatch.setattr(slide_model, "PIECE_TILES", 7)
    pieces = model.predict(bag)
    for part, of_whole in zip(
        [pieces.outcome, *pieces.branches], [whole.outcome, *whole.branches], strict=True
    ):
        assert part.figures == pytest.approx(of_whole.figures, abs=1e-5)
    for tile_map in whole.maps:
        np.testing.assert_allclose(values_of(pieces, tile_map.name), tile_map.values, atol=1e-5)


def test_a_tiles_probability_comes_from_that_tile_alone(model, rng):
    bag = draw_bag(rng, [0])
    alone, among_others = model.predict(bag[3:4]), model.predict(bag)
    assert values_of(alone, "prob_tumour")[0] == pytest.approx(
        values_of(among_others, "prob_tumour")[3], abs=1e-5
    )


def test_familiar_slides_get_a_call(model, rng):
    assert not any(model.predict(draw_bag(rng, lesions)).no_call for lesions in [(), (0,)] * 10)


def test_unfamiliar_tissue_gets_no_call_but_keeps_its_maps(model, rng):
    prediction = model.predict(draw_bag(rng) + 3)
    assert prediction.no_call.code == "unfamiliar_tissue"
    assert values_of(prediction, "attention_2").shape == (40,)


def test_size_alone_makes_no_tumour(model, rng):
    predictions = [model.predict(draw_bag(rng, tiles=400)) for _ in range(10)]
    assert all(each.call == "normal" and not each.warnings for each in predictions)


def test_far_more_tiles_than_the_calibration_covers_get_no_call(model, rng):
    assert model.predict(draw_bag(rng, tiles=4000)).no_call.code == "too_many_tiles"


def test_a_slide_of_a_few_tiles_gets_a_warning(model, rng):
    assert [warning.code for warning in model.predict(draw_bag(rng, tiles=5)).warnings] == ["unusual_size"]


@pytest.mark.parametrize(
    "features", [np.ones((3, WIDTH + 1)), np.ones((0, WIDTH)), np.full((3, WIDTH), np.nan)]
)
def test_unusable_features_are_refused(model, features):
    with pytest.raises(MilscopeError, match="features_mismatch"):
        model.predict(features)


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"format_version": 4}, "newer_format"),
        ({"weights_sha256": "0"}, "invalid_model"),
        ({"classes": ["normal", "a", "b"]}, "invalid_model"),
        ({"negative_class": "other"}, "invalid_model"),
        ({"reference": None}, "invalid_model"),
        ({"heads": {}, "calibration": None}, "invalid_model"),
        ({"heads": {"novel": {"title": "Novel"}}, "calibration": None}, "invalid_model"),
    ],
)
def test_a_card_that_does_not_fit_is_refused(model, tmp_path, change, code):
    model.save(tmp_path)
    card = tmp_path / "model.json"
    card.write_text(json.dumps(json.loads(card.read_bytes()) | change))
    with pytest.raises(MilscopeError, match=code):
        SlideModel.load(tmp_path)


def test_inference_imports_no_training_library():
    script = "import sys, milscope_models.slide_model; print({'sklearn', 'scipy', 'timm'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


def test_one_look_alike_tile_is_less_telling_than_a_lesion(model, rng):
    lesion = draw_bag(rng, [0])
    look_alike = np.concatenate([lesion[:1], draw_bag(rng)])
    assert model.predict(lesion).outcome.probabilities["tumour"] > 0.75
    assert model.predict(look_alike).outcome.probabilities["tumour"] < 0.5
