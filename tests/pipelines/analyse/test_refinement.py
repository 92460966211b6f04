import numpy as np
import pytest
import torch

from milscope_pipelines.features.fast import Refinement
from tests.models.drawn_bags import values_of
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="module")
def model(tmp_path_factory, tiny_encoder):
    """Its weights are large, so that a few tiles carry the attention and errors do move the answer."""
    model = save_tiny_model(tmp_path_factory.mktemp("data"), tiny_encoder, targetedmil=False)
    with torch.no_grad():
        for weights in model.network.parameters():
            weights *= 3
    return model


def refine(model, noise, seed):
    rng = np.random.default_rng(seed)
    exact = rng.standard_normal((2000, 32), dtype=np.float32)
    features = exact + rng.normal(0.2, noise, exact.shape).astype(np.float32)
    refinement = Refinement(model, features, np.empty_like(features), lambda rows: exact[rows])
    return refinement.run(), model.predict(features), model.predict(exact)


@pytest.mark.parametrize("noise", [0.02, 0.1])
@pytest.mark.parametrize("seed", range(5))
def test_biased_and_noisy_features_are_brought_within_the_tolerance(model, noise, seed):
    holds, refined, exact = refine(model, noise, seed)
    assert holds
    assert refined.outcome.figures == pytest.approx(exact.outcome.figures, abs=0.02)
    assert np.mean(values_of(refined, "label") == values_of(exact, "label")) >= 0.98


def test_features_that_have_drifted_far_are_given_up(model):
    holds, _, _ = refine(model, noise=2, seed=0)
    assert not holds


@pytest.mark.timeout(60)
def test_a_bag_too_small_to_allow_a_changed_label_is_settled_too(model):
    exact = np.random.default_rng(0).standard_normal((80, 32), dtype=np.float32)
    assert Refinement(model, exact + 0.1, np.empty_like(exact), lambda rows: exact[rows]).run()
