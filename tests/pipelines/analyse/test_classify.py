"""From features to a result."""

import numpy as np
import pytest

from milscope.geometry import Rect, Tiles
from milscope.schemas.model_card import TrainingData
from milscope.schemas.result import Computation
from milscope.schemas.slide import SlideInfo
from milscope_pipelines.analyse.analyser import classify
from milscope_pipelines.features.bag import Bag
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_encoder):
    return save_tiny_model(tmp_path_factory.mktemp("models"), tiny_encoder, no_call=True)


@pytest.fixture
def bag(model):
    """With no positions, as from a .pt file."""
    return Bag(
        slide=SlideInfo(format="features", bounds=Rect(0, 0, 0, 0), pixel_size=None),
        tiles=Tiles.without_positions(40),
        features=np.ones((40, model.card.feature_width), np.float32),
        content_sha256="features",
        slide_sha256="slide",
        unreadable=Tiles.without_positions(0),
        warnings=[],
        seconds={},
        computation=Computation(arithmetic="imported", exact_tiles=40, reused_tiles=0),
        device="cpu",
    )


def test_features_without_positions_give_no_area_and_name_no_picture(model, bag):
    result = classify(model, bag).result

    assert (result.has_positions, result.areas, result.provenance.mpp) == (False, None, None)
    assert result.assessment.not_checked == ["focus", "ink"]
    assert [branch.map for branch in result.branches] == [None] * 3


@pytest.mark.parametrize(
    ("digests", "calibrating", "is_warned"),
    [(["features"], [], True), (["slide"], [], True), (["slide"], ["slide"], False), (["other"], [], False)],
)
def test_a_slide_that_the_model_learned_from_says_so_after_the_reason_for_no_call(
    model, bag, digests, calibrating, is_warned
):
    data = TrainingData(description="", slide_sha256s=digests, calibration_sha256s=calibrating)

    result = classify(model.with_card(training_data=data), bag).result

    assert result.warnings[0] == result.no_call
    assert [place for place, each in enumerate(result.warnings) if each.code == "trained_on_slide"] == (
        [1] if is_warned else []
    )
