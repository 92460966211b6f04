"""Each loss against values worked out by hand."""

from math import exp, log, sqrt

import pytest
import torch
from torch import nn, tensor

from milscope_models.heads.acmil import bag_loss, diversity_loss, semantic_loss
from milscope_models.heads.targetedmil import (
    Gaussian,
    InstanceScorer,
    TargetedMil,
    TargetedMilLosses,
    classification_loss,
    divergence_loss,
    reconstruction_loss,
)


def test_bag_loss_is_the_cross_entropy():
    assert bag_loss(tensor([0, log(3)]), tensor(1)).item() == pytest.approx(-log(3 / 4))


def test_semantic_loss_is_the_mean_over_branches():
    logits = tensor([[0, log(3)], [log(4), 0]])
    assert semantic_loss(logits, tensor(1)).item() == pytest.approx(-(log(3 / 4) + log(1 / 5)) / 2)


def test_diversity_loss_is_the_mean_cosine_over_pairs():
    attention = tensor([[[1, 0]], [[0, 1]], [[0.5, 0.5]]])
    assert diversity_loss(attention).item() == pytest.approx((0 + 2 / sqrt(2)) / 3)


def test_diversity_loss_compares_branches_head_by_head():
    attention = tensor([[[1.0, 0], [1, 0]], [[1, 0], [0, 1]]])
    assert diversity_loss(attention).item() == pytest.approx((1 + 0) / 2)


def test_one_branch_has_only_the_bag_loss():
    assert semantic_loss(tensor([[0.0, 1]]), tensor(0)) == diversity_loss(tensor([[[0.5, 0.5]]])) == 0


def test_reconstruction_loss_sums_dimensions_and_averages_instances():
    assert reconstruction_loss(tensor([[1.0, 2], [0, 3]]), torch.zeros(2, 2)) == (5 + 9) / 2


def test_divergence_loss_is_that_of_two_gaussians():
    posterior = Gaussian(mean=tensor([[1.0, 0]]), log_variance=tensor([[0, log(2)]]))
    prior = Gaussian(mean=tensor([[3.0, 0]]), log_variance=tensor([[log(4), 0]]))
    first, second = (1 / 4 + 4 / 4 - 1 + log(4)) / 2, (2 + 0 - 1 - log(2)) / 2
    assert divergence_loss(posterior, prior).item() == pytest.approx(first + second)


def test_classification_loss_is_binary_cross_entropy_on_the_logit():
    loss = classification_loss(tensor([[log(3)], [log(3)]]), tensor([1, 0]))
    assert loss.item() == pytest.approx(-(log(3 / 4) + log(1 / 4)) / 2)


def test_a_high_grade_slide_may_hold_low_grade_tiles():
    assert classification_loss(tensor([[5.0, 15]]), tensor([2])) < 1e-4


def test_the_objective_is_the_negative_elbo_plus_alpha_cross_entropies():
    assert TargetedMilLosses(tensor(2.0), tensor(3.0), tensor(0.5)).total(alpha=10) == 10


def test_the_elbo_is_that_of_the_highest_scoring_instance_under_its_bags_prior():
    model = TargetedMil(InstanceScorer(nn.Identity(), 1, 1, 1), decoder=nn.Linear(1, 1))
    layers = {"scorer.mean": (1, 0), "scorer.classifier": (1, 0), "decoder": (2, 0), "log_variance": (0, -40)}
    weights = {"prior.weight": tensor([[1.0], [0]]), "prior.bias": torch.zeros(2)}
    for name, (weight, bias) in layers.items():
        weights |= {f"{name}.weight": tensor([[weight]]), f"{name}.bias": tensor([bias])}
    model.load_state_dict(weights)

    losses = model([tensor([[0.0], [3], [0]])], tensor([1]))  # z = 3 all but surely, and the prior is N(1, 1)

    by_hand = [(2 * 3 - 3) ** 2, ((3 - 1) ** 2 - 1 + 40) / 2, log(1 + exp(-3))]
    assert [loss.item() for loss in losses] == pytest.approx(by_hand, rel=1e-5)
