"""A model's tensors, and the pass over a bag that turns features into each head's raw scores."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import torch
from torch import Tensor, nn

from milscope.schemas.model_card import HeadName, ModelCard
from milscope_models.heads.acmil import Acmil
from milscope_models.heads.targetedmil import InstanceScorer, with_negative_logit
from milscope_models.novelty import TissueMemory


class TileSummary(NamedTuple):
    """What the heads keep of some tiles. Summaries join, so a bag is scored a piece at a time."""

    attention_scores: Tensor  # (N, branches, attention heads), before the softmax
    log_masses: Tensor  # (pieces, branches, attention heads): the logsumexp of each piece's scores
    pooled: Tensor  # (pieces, branches, attention heads, hidden width)
    tile_logits: Tensor  # (N, classes); no columns where no head gives any
    novelty: Tensor  # (N,)

    @classmethod
    def join(cls, pieces: Sequence[Self]) -> Self:
        return cls(*map(torch.cat, zip(*pieces, strict=True)))

    @property
    def tile_count(self) -> int:
        return len(self.novelty)


class Standardiser(nn.Module):
    mean: Tensor
    deviation: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("deviation", torch.ones(width))

    def fit(self, features: Tensor) -> None:
        deviation = features.std(0, correction=0)
        self.mean.copy_(features.mean(0))
        # A feature that hardly moves in training must not swamp the others when it does move.
        self.deviation.copy_(deviation.clamp(min=max(0.1 * deviation.median().item(), 1e-6)))

    def forward(self, features: Tensor) -> Tensor:
        return (features - self.mean) / self.deviation


class SlideNetwork(nn.Module):
    """The modules that a card describes, with fresh weights."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        if card.heads is None:
            raise ValueError("the card describes no heads")
        self.heads = card.heads
        width, class_count = card.heads.feature_width, len(card.classes)
        self.negative = card.classes.index(card.negative_class) if card.negative_class else 0
        self.standardise = Standardiser(width)
        self.acmil = Acmil(width, class_count, card.heads.acmil) if card.heads.acmil else None
        self.scorers = nn.ModuleList()
        if spec := card.heads.targetedmil:
            self.scorers.extend(
                InstanceScorer.for_features(width, spec.hidden_width, spec.latent_width, class_count - 1)
                for _ in range(spec.members)
            )
        reference = card.reference
        self.memory = TissueMemory(width, reference.components, reference.prototypes) if reference else None
        self.eval()

    def forward(self, features: Tensor) -> TileSummary:
        count = len(features)
        novelty = self.memory(features) if self.memory else features.new_ones(count)
        features = self.standardise(features)
        scores, pooled = features.new_zeros(0, 1, count), features.new_zeros(0, 1, 0)
        tile_logits = features.new_zeros(count, 0)
        if self.acmil and self.heads.acmil:
            hidden = self.acmil.reduce(features)
            scores = self.acmil.attention.score(hidden)
            pooled = scores.softmax(-1) @ hidden
            if self.heads.acmil.attention == "gated":
                # The gated slide logits are exactly the attention-weighted mean of these.
                tile_logits = self.acmil.slide_classifier(hidden)
        if self.scorers:
            target_logits = torch.stack([scorer(features) for scorer in self.scorers]).mean(0)
            tile_logits = with_negative_logit(target_logits, self.negative)
        return TileSummary(
            scores.permute(2, 0, 1), scores.logsumexp(-1)[None], pooled[None], tile_logits, novelty
        )

    def slide_logits(self, summary: TileSummary) -> dict[HeadName, Tensor]:
        """Each head's uncalibrated logits (classes,)."""
        logits: dict[HeadName, Tensor] = {}
        if self.acmil:
            logits["acmil"] = self.acmil.classify(_pool(summary))[0]
        if self.heads.targetedmil:
            logits["targetedmil"] = top_tile_mean(summary.tile_logits, self.heads.targetedmil.top_exponent)
        return logits

    def branch_logits(self, summary: TileSummary) -> Tensor:
        """(branches, classes)"""
        if self.acmil is None:
            return summary.tile_logits[:0]
        slide, branches = self.acmil.classify(_pool(summary))
        return branches if len(branches) > 1 else slide[None]  # a lone branch's own classifier is untrained


def top_tile_mean(tile_logits: Tensor, exponent: float) -> Tensor:
    """The mean of each column's highest N ** exponent values, the last of them counting in part."""
    count = len(tile_logits) ** exponent
    top = tile_logits.topk(math.ceil(count), dim=0).values
    weights = (count - torch.arange(len(top), device=top.device)).clamp(max=1).to(top.dtype)
    mean: Tensor = weights @ top / count
    return mean


def _pool(summary: TileSummary) -> Tensor:
    return (summary.log_masses.softmax(0)[..., None] * summary.pooled).sum(0)
