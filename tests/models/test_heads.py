import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.small_images import image_targetedmil
from milscope.schemas.model_card import AcmilSpec
from milscope_models.heads.acmil import Acmil, mask_top_instances
from milscope_models.network import top_tile_mean


def test_masking_hides_only_top_scores_at_the_given_rate():
    torch.manual_seed(0)
    hidden = mask_top_instances(torch.arange(30.0).expand(500, 1, 30), 10, 0.6).isinf()
    assert not hidden[..., :20].any()
    assert hidden[..., 20:].float().mean().item() == pytest.approx(0.6, abs=0.03)


@given(tiles=st.integers(1, 12))
def test_masking_always_leaves_a_tile(tiles):
    assert mask_top_instances(torch.rand(2, 1, tiles), 10, 1).softmax(-1).isfinite().all()


@pytest.mark.parametrize("attention", ["gated", "multihead"])
def test_acmil_masks_in_training_only(attention):
    acmil, bag = Acmil(6, 2, AcmilSpec(attention=attention, branches=2, hidden_width=16)), torch.rand(20, 6)
    assert ((acmil.train()(bag, 10, 1).attention == 0).sum(-1) == 10).all()
    assert (acmil.eval()(bag, 10, 1).attention > 0).all()


@pytest.mark.parametrize(("exponent", "mean"), [(0, 9), (0.5, (9 + 8 + 7 * (5**0.5 - 2)) / 5**0.5), (1, 5)])
def test_a_slides_score_is_the_mean_of_its_best_tiles(exponent, mean):
    logits = torch.tensor([[7.0], [0], [9], [1], [8]])
    assert top_tile_mean(logits, exponent).item() == pytest.approx(mean)


def test_every_part_of_targetedmil_learns_from_bags_of_images():
    torch.manual_seed(0)
    model = image_targetedmil(channels=3, side_px=8, target_count=2)
    model([torch.rand(5, 3, 8, 8), torch.rand(1, 3, 8, 8)], torch.tensor([2, 0])).total(alpha=1).backward()
    assert all(weight.grad.any() for weight in model.parameters())
