"""TargetedMIL: a variational autoencoder on a bag's highest-scoring instance (Zhang et al., IJCAI 2022).

Shapes: N instances, D hidden units, Z latent units, K classes apart from the negative one.
"""

from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn import functional


class Gaussian(NamedTuple):
    mean: Tensor
    log_variance: Tensor

    def sample(self) -> Tensor:
        return self.mean + torch.randn_like(self.mean) * (self.log_variance / 2).exp()


class TargetedMilLosses(NamedTuple):
    """Means over the bags of a batch."""

    reconstruction: Tensor
    divergence: Tensor
    classification: Tensor

    def total(self, alpha: float) -> Tensor:
        """-ELBO + alpha * cross-entropy"""
        return self.reconstruction + self.divergence + alpha * self.classification


class InstanceScorer(nn.Module):
    """All that inference needs: a linear classifier on the posterior mean. (N, ...) -> logits (N, K)"""

    def __init__(self, encoder: nn.Module, hidden_width: int, latent_width: int, target_count: int) -> None:
        super().__init__()
        self.encoder = encoder
        self.mean = nn.Linear(hidden_width, latent_width)
        self.classifier = nn.Linear(latent_width, target_count)

    @classmethod
    def for_features(
        cls, feature_width: int, hidden_width: int, latent_width: int, target_count: int
    ) -> Self:
        encoder = nn.Sequential(nn.Linear(feature_width, hidden_width), nn.ReLU())
        return cls(encoder, hidden_width, latent_width, target_count)

    def forward(self, instances: Tensor) -> Tensor:
        return self.score_hidden(self.encoder(instances))

    def score_hidden(self, hidden: Tensor) -> Tensor:
        logits: Tensor = self.classifier(self.mean(hidden))
        return logits


class TargetedMil(nn.Module):
    """Minimises |x_t - f(z_t)|^2 + KL(q(z_t | x_t) || p(z_t | bag)) + alpha * CE(w z_t + b, label).

    The target instance x_t is the one that the classifier scores highest. With several classes each has its
    own, and the label is held against their logits together. That asks only that a slide's own class
    outscores the others, so a high-grade slide is free to hold low-grade tiles.
    """

    def __init__(self, scorer: InstanceScorer, decoder: nn.Module) -> None:
        super().__init__()
        hidden_width, latent_width = scorer.mean.in_features, scorer.mean.out_features
        self.scorer = scorer
        self.decoder = decoder
        self.log_variance = nn.Linear(hidden_width, latent_width)
        self.prior = nn.Linear(hidden_width, 2 * latent_width)

    @classmethod
    def for_features(cls, scorer: InstanceScorer, feature_width: int) -> Self:
        hidden_width, latent_width = scorer.mean.in_features, scorer.mean.out_features
        decoder = nn.Sequential(
            nn.Linear(latent_width, hidden_width), nn.ReLU(), nn.Linear(hidden_width, feature_width)
        )
        return cls(scorer, decoder)

    def forward(self, bags: Iterable[Tensor], labels: Tensor, top_exponent: float = 0) -> TargetedMilLosses:
        """Label 0 is the negative class, and label k is that of the classifier's row k - 1.

        The classifier learns from the mean of each bag's best N ** top_exponent instances; 0 is the paper's
        maximum. An untrained maximum may never land on a true target, so training starts wider.
        """
        tops, contexts = zip(*(self._select(bag, top_exponent) for bag in bags), strict=True)
        counts = [len(top) for top in tops]
        instances = torch.cat(tops)
        hidden = self.scorer.encoder(instances.flatten(0, 1)).unflatten(0, instances.shape[:2])
        posterior = Gaussian(self.scorer.mean(hidden), self.log_variance(hidden))
        latents = posterior.sample()
        logits = self.scorer.classifier(latents).diagonal(dim1=1, dim2=2)

        targets = [0, *accumulate(counts[:-1])]
        prior = Gaussian(*self.prior(torch.stack(contexts)[:, None]).chunk(2, dim=-1))
        return TargetedMilLosses(
            reconstruction_loss(
                self.decoder(latents[targets].flatten(0, 1)), instances[targets].flatten(0, 1)
            ),
            divergence_loss(Gaussian(posterior.mean[targets], posterior.log_variance[targets]), prior),
            classification_loss(torch.stack([top.mean(0) for top in logits.split(counts)]), labels),
        )

    @torch.no_grad()
    def _select(self, bag: Tensor, top_exponent: float) -> tuple[Tensor, Tensor]:
        """Each class's best instances (top, K, ...), and the mean hidden vector, which sets the prior."""
        hidden = self.scorer.encoder(bag)
        best = self.scorer.score_hidden(hidden).topk(round(len(bag) ** top_exponent), dim=0)
        return bag[best.indices], hidden.mean(0)


def reconstruction_loss(reconstructed: Tensor, instances: Tensor) -> Tensor:
    """Squared error, summed over an instance's dimensions."""
    return (reconstructed - instances).square().flatten(1).sum(1).mean()


def divergence_loss(posterior: Gaussian, prior: Gaussian) -> Tensor:
    """KL(posterior || prior), summed over the latent dimensions."""
    log_ratio = posterior.log_variance - prior.log_variance
    distance = (posterior.mean - prior.mean).square() / prior.log_variance.exp()
    return (log_ratio.exp() + distance - 1 - log_ratio).sum(-1).mean() / 2


def classification_loss(target_logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy with the negative class's logit fixed at 0: for K = 1, the binary cross-entropy."""
    return functional.cross_entropy(with_negative_logit(target_logits, 0), labels)


def with_negative_logit(logits: Tensor, position: int) -> Tensor:
    """(..., K) -> (..., K + 1), with a 0 at the negative class's position."""
    zeros = torch.zeros_like(logits[..., :1])
    return torch.cat([logits[..., :position], zeros, logits[..., position:]], dim=-1)
