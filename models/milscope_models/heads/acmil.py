"""ACMIL: attention-challenging multiple instance learning (Zhang et al., ECCV 2024).

Shapes: B bags, N tiles, H hidden units, M branches, A attention heads (one when gated), C outputs.
"""

from dataclasses import replace

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from milscope.schemas.model_card import Width
from milscope.schemas.training import AttentionKind, TrainingOptions
from milscope_models.heads.abmil import GatedAttention
from milscope_models.heads.head import Head, HeadOutput, HeadSettings, hidden_layer
from milscope_models.tasks.task import Task
from milscope_models.training.descent import Learner
from milscope_models.training.tile_pool import Batch

ATTENTION_HEADS = 8
MOST_MASKED_SHARE = 0.125  # of a sampled bag, of which the paper's ten tiles would be most


class AcmilSettings(HeadSettings):
    attention: AttentionKind = "gated"
    branches: int = Field(5, ge=1, le=64)
    gate_width: Width = 128


class _Readout(nn.Module):
    """Value and output projections. They are linear, so they can follow the pooling: (B, A, H) -> (B, H)"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, pooled: Tensor) -> Tensor:
        values = torch.einsum("aeh,bah->bae", self.value.weight.unflatten(0, (ATTENTION_HEADS, -1)), pooled)
        vector: Tensor = self.norm(self.output(values.flatten(1) + self.value.bias))
        return vector


class MultiHeadAttention(nn.Module):
    """score_man = (Q_ma q_m) . (K_ma h_n) / sqrt(H / A), with a learned query q_m for each branch"""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        if width % ATTENTION_HEADS:
            raise ValueError("the width does not divide among the attention heads")
        self.seeds = nn.Parameter(torch.randn(branches, width) * 1e-6)
        self.queries = nn.ModuleList(nn.Linear(width, width) for _ in range(branches))
        # A bias on the keys would shift every tile's score alike, which the softmax undoes.
        self.keys = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(branches))
        self.readouts = nn.ModuleList(_Readout(width) for _ in range(branches))
        self.slide_readout = _Readout(width)

    def forward(self, hidden: Tensor) -> Tensor:
        """(B, N, H) -> (B, M, A, N). The keys are folded into the queries, so no tile is projected."""
        queries = torch.stack([query(seed) for query, seed in zip(self.queries, self.seeds, strict=True)])
        queries = queries.unflatten(1, (ATTENTION_HEADS, -1))
        keys = torch.stack(list(self.keys.parameters())).unflatten(1, (ATTENTION_HEADS, -1))
        folded = torch.einsum("mae,maeh->mah", queries, keys) / queries.shape[-1] ** 0.5
        return torch.einsum("mah,bnh->bman", folded, hidden)

    def read(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """(B, M, A, H) -> the slides' vectors (B, H) and the branches' (B, M, H)"""
        branches = [readout(heads) for readout, heads in zip(self.readouts, pooled.unbind(1), strict=True)]
        return self.slide_readout(pooled.mean(1)), torch.stack(branches, dim=1)


class Acmil(Head):
    """z_m = sum_n softmax(score_m)_n h_n with h_n = ReLU(W x_n). The slide's vector is their mean."""

    title = "ACMIL"
    settings_type = AcmilSettings

    def __init__(self, settings: AcmilSettings, feature_width: int, task: Task) -> None:
        super().__init__(settings, feature_width, task)
        width, branches = settings.hidden_width, settings.branches
        self.reduce = hidden_layer(feature_width, width, bias=False)
        self.attention = (
            GatedAttention(width, settings.gate_width, branches)
            if settings.attention == "gated"
            else MultiHeadAttention(width, branches)
        )
        self.branch_classifiers = nn.ModuleList(nn.Linear(width, task.output_count) for _ in range(branches))
        self.slide_classifier = nn.Linear(width, task.output_count)

    @classmethod
    def settings_for(cls, options: TrainingOptions) -> AcmilSettings:
        widths = {"hidden_width": 256} if options.recipe == "paper" else {"gate_width": 32}
        return AcmilSettings(attention=options.attention, branches=options.branches, **widths)

    def score_tiles(self, tiles: Tensor) -> Tensor:
        hidden: Tensor = self.reduce(tiles)
        return hidden

    def pool(self, scored: Tensor, log_weights: Tensor) -> HeadOutput:
        attention = self._scores(scored, log_weights).softmax(-1)
        outputs, branch_outputs = self._classify(attention, scored)
        return HeadOutput(
            outputs,
            attention.mean(2),
            # With gated attention, the slide's outputs are exactly the attention-weighted mean of these.
            self.slide_classifier(scored) if isinstance(self.attention, GatedAttention) else None,
            branch_outputs if len(self.branch_classifiers) > 1 else None,
        )

    def loss(self, batch: Batch, options: TrainingOptions) -> Tensor:
        """The slide's loss, plus the mean of the branches' own, plus the likeness of their attention."""
        hidden = self.reduce(batch.tiles)
        top_k = options.top_k
        if options.recipe != "paper":
            top_k = min(top_k, int(MOST_MASKED_SHARE * hidden.shape[1]))
        scores = mask_top_tiles(self._scores(hidden, batch.log_weights), top_k, options.mask_probability)
        attention = scores.softmax(-1)
        outputs, branch_outputs = self._classify(attention, hidden)
        loss = self.task.loss(outputs, batch.targets)
        if len(self.branch_classifiers) == 1:  # a lone branch is the bag, and is not counted twice
            return loss
        semantic_loss = self.task.mean_loss(branch_outputs, batch.targets)
        return loss + semantic_loss + options.diversity_weight * diversity_loss(attention)

    def learner(self, options: TrainingOptions) -> Learner:
        learner = super().learner(options)
        return replace(
            learner, schedule=learner.schedule.unless_given(options.acmil_epochs, options.acmil_learning_rate)
        )

    def _scores(self, hidden: Tensor, log_weights: Tensor) -> Tensor:
        """(B, M, A, N)"""
        scores: Tensor = self.attention(hidden)
        return (scores.mT[:, :, None] if scores.ndim == 3 else scores) + log_weights[:, None, None]

    def _classify(self, attention: Tensor, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Return the slides' outputs (B, C) and the branches' (B, M, C)."""
        pooled = (attention.flatten(1, 2) @ hidden).unflatten(1, attention.shape[1:3])
        if isinstance(self.attention, MultiHeadAttention):
            slide, branches = self.attention.read(pooled)
        else:
            slide, branches = pooled[:, :, 0].mean(1), pooled[:, :, 0]
        outputs = [
            classify(z) for classify, z in zip(self.branch_classifiers, branches.unbind(1), strict=True)
        ]
        return self.slide_classifier(slide), torch.stack(outputs, dim=1)


def mask_top_tiles(scores: Tensor, top_k: int, probability: float) -> Tensor:
    """Hide each of the `top_k` highest scores of every row with this probability. One tile always remains."""
    top = scores.topk(min(top_k, int(scores.isfinite().sum(-1).min()) - 1))
    hidden = torch.rand_like(top.values) < probability
    return scores.scatter(-1, top.indices, top.values.masked_fill(hidden, -torch.inf))


def diversity_loss(attention: Tensor) -> Tensor:
    """The mean cosine between the attention (B, M, A, N) of each pair of branches, head by head."""
    branches = attention.shape[1]
    summed = functional.normalize(attention, dim=-1).sum(1)  # its square holds every pair twice, and M ones
    return (summed.square().sum(-1).mean() - branches) / (branches * (branches - 1))
