"""ACMIL: attention-challenging multiple instance learning (Zhang et al., ECCV 2024).

Shapes: N tiles, D hidden units, M branches, H attention heads (one when gated), C classes.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from milscope.schemas.model_card import AcmilSpec

GATE_WIDTH = 128
HEADS = 8


class AcmilOutput(NamedTuple):
    slide_logits: Tensor  # (C,)
    branch_logits: Tensor  # (M, C)
    attention: Tensor  # (M, H, N), summing to 1 over the tiles


class GatedAttention(nn.Module):
    """score_mn = w_m . (tanh(V h_n) * sigmoid(U h_n))"""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        self.content = nn.Linear(width, GATE_WIDTH)
        self.gate = nn.Linear(width, GATE_WIDTH)
        self.branches = nn.Linear(GATE_WIDTH, branches)

    def score(self, hidden: Tensor) -> Tensor:
        """(N, D) -> (M, 1, N)"""
        scores: Tensor = self.branches(self.content(hidden).tanh() * self.gate(hidden).sigmoid())
        return scores.T[:, None]

    def read(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """(M, 1, D) -> the slide's vector (D,) and the branches' (M, D)"""
        return pooled[:, 0].mean(0), pooled[:, 0]


class _Readout(nn.Module):
    """Value and output projections. They are linear, so they can follow the pooling: (H, D) -> (D,)"""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.value = nn.Linear(width, width)
        self.output = nn.Linear(width, width)
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, pooled: Tensor) -> Tensor:
        values = self.value.weight.unflatten(0, (HEADS, -1)) @ pooled[..., None]
        vector: Tensor = self.norm(self.output(values.flatten() + self.value.bias))
        return vector


class MultiHeadAttention(nn.Module):
    """score_mhn = (Q_mh q_m) . (K_mh h_n) / sqrt(D / H), with a learned query q_m for each branch"""

    def __init__(self, width: int, branches: int) -> None:
        super().__init__()
        self.seeds = nn.Parameter(torch.randn(branches, width) * 1e-6)
        self.queries = nn.ModuleList(nn.Linear(width, width) for _ in range(branches))
        # A bias on the keys would shift every tile's score alike, which the softmax undoes.
        self.keys = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(branches))
        self.readouts = nn.ModuleList(_Readout(width) for _ in range(branches))
        self.slide_readout = _Readout(width)

    def score(self, hidden: Tensor) -> Tensor:
        """(N, D) -> (M, H, N). The keys are folded into the queries, so no tile is projected."""
        queries = torch.stack([query(seed) for query, seed in zip(self.queries, self.seeds, strict=True)])
        queries = queries.unflatten(1, (HEADS, -1))
        keys = torch.stack(list(self.keys.parameters())).unflatten(1, (HEADS, -1))
        scores: Tensor = torch.einsum("mhe,mhed->mhd", queries, keys) @ hidden.T / queries.shape[-1] ** 0.5
        return scores

    def read(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """(M, H, D) -> the slide's vector (D,) and the branches' (M, D)"""
        branches = [readout(heads) for readout, heads in zip(self.readouts, pooled, strict=True)]
        return self.slide_readout(pooled.mean(0)), torch.stack(branches)


class Acmil(nn.Module):
    """z_m = sum_n softmax(score_m)_n h_n with h_n = ReLU(W x_n). One branch without masking is ABMIL."""

    def __init__(self, feature_width: int, class_count: int, spec: AcmilSpec) -> None:
        super().__init__()
        width = spec.hidden_width
        self.reduce = nn.Sequential(nn.Linear(feature_width, width, bias=False), nn.ReLU())
        kind = GatedAttention if spec.attention == "gated" else MultiHeadAttention
        self.attention = kind(width, spec.branches)
        self.branch_classifiers = nn.ModuleList(nn.Linear(width, class_count) for _ in range(spec.branches))
        self.slide_classifier = nn.Linear(width, class_count)

    def forward(self, features: Tensor, top_k: int = 0, mask_probability: float = 0) -> AcmilOutput:
        hidden = self.reduce(features)
        scores = self.attention.score(hidden)
        if self.training:
            scores = mask_top_instances(scores, top_k, mask_probability)
        attention = scores.softmax(-1)
        return AcmilOutput(*self.classify(attention @ hidden), attention)

    def classify(self, pooled: Tensor) -> tuple[Tensor, Tensor]:
        """(M, H, D) -> slide logits (C,) and branch logits (M, C)"""
        slide, branches = self.attention.read(pooled)
        logits = [classify(z) for classify, z in zip(self.branch_classifiers, branches, strict=True)]
        return self.slide_classifier(slide), torch.stack(logits)


def mask_top_instances(scores: Tensor, top_k: int, probability: float) -> Tensor:
    """Hide each of the `top_k` highest scores of every row with this probability. One always remains."""
    top = scores.topk(min(top_k, scores.shape[-1] - 1))
    hidden = torch.rand_like(top.values) < probability
    return scores.scatter(-1, top.indices, top.values.masked_fill(hidden, -torch.inf))


def bag_loss(slide_logits: Tensor, label: Tensor) -> Tensor:
    return functional.cross_entropy(slide_logits, label)


def semantic_loss(branch_logits: Tensor, label: Tensor) -> Tensor:
    """Each branch must tell the label by itself. A lone branch is the bag, and is not counted twice."""
    if len(branch_logits) == 1:
        return branch_logits.new_zeros(())
    return functional.cross_entropy(branch_logits, label.expand(len(branch_logits)))


def diversity_loss(attention: Tensor) -> Tensor:
    """The mean cosine between the attention (M, H, N) of each pair of branches, head by head."""
    if len(attention) == 1:
        return attention.new_zeros(())
    unit = functional.normalize(attention, dim=-1).transpose(0, 1)
    first, second = torch.triu_indices(len(attention), len(attention), offset=1)
    return (unit @ unit.mT)[:, first, second].mean()
