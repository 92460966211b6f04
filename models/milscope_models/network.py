"""A model's tensors: the standardiser, an ensemble of networks for each head, and the tissue memory."""

import re
from collections.abc import Iterable, Mapping
from typing import cast

import torch
from torch import Tensor, nn

from milscope.schemas.model_card import ModelCard
from milscope_models.heads import HEADS
from milscope_models.heads.head import Head, HeadOutput
from milscope_models.novelty import OrganJudge, TissueMemory
from milscope_models.standardiser import Standardiser
from milscope_models.tasks import task_of

# Format 1 had one network for each of two heads.
_FORMAT_1_NAMES = {r"^acmil\.": "heads.acmil.0.", r"^scorers\.": "heads.targetedmil.0.scorers."}


class SlideNetwork(nn.Module):
    """The modules that a card describes, with fresh weights."""

    def __init__(self, card: ModelCard) -> None:
        super().__init__()
        if not card.heads or not card.feature_width:
            raise ValueError("the card describes no heads")
        if unknown := card.heads.keys() - HEADS.keys():
            raise ValueError(f"this release has no head {unknown.pop()!r}")
        self.task, width = task_of(card), card.feature_width
        self.standardise = Standardiser(width)
        self.heads = nn.ModuleDict()
        for name, spec in card.heads.items():
            settings = HEADS[name].settings_type.model_validate(spec.model_dump())
            self.heads[name] = nn.ModuleList(
                HEADS[name](settings, width, self.task) for _ in range(card.ensemble_size)
            )
        self.memory: TissueMemory | OrganJudge | None = None
        if (reference := card.reference) and reference.prototypes:
            self.memory = TissueMemory(width, reference.components, reference.prototypes)
        elif reference:
            self.memory = OrganJudge(width, reference.components)
        self.eval()

    def ensemble(self, head: str) -> list[Head]:
        return list(cast(Iterable[Head], self.heads[head]))

    def load_weights(self, weights: Mapping[str, Tensor]) -> None:
        for old, new in _FORMAT_1_NAMES.items():
            weights = {re.sub(old, new, name): tensor for name, tensor in weights.items()}
        self.load_state_dict({name: tensor.float() for name, tensor in weights.items()}, assign=True)

    def score(self, pieces: Iterable[Tensor]) -> tuple[dict[Head, Tensor], Tensor]:
        """Return each network's scores of one bag's tiles, and the memory's. The features come in pieces."""
        scored: dict[Head, list[Tensor]] = {each: [] for head in self.heads for each in self.ensemble(head)}
        novelties = []
        for features in pieces:
            novelties.append(self.memory(features) if self.memory else features.new_ones(len(features)))
            tiles = self.standardise(features)[None]
            for network, parts in scored.items():
                parts.append(network.score_tiles(tiles))
        joined = {network: torch.cat(scored.pop(network), dim=1) for network in list(scored)}
        return joined, torch.cat(novelties)

    def pool(self, scored: Mapping[Head, Tensor], is_used: Tensor) -> dict[str, HeadOutput]:
        """Return each head's output from the tiles (N,) that are used. The others get no attention."""
        log_weights = is_used.float().log()[None]
        return {
            head: mean_output([network.pool(scored[network], log_weights) for network in self.ensemble(head)])
            for head in self.heads
        }


def pool_whole(network: Head, scored_pieces: list[Tensor]) -> HeadOutput:
    """Pool one bag whose tiles all count alike."""
    scored = torch.cat(scored_pieces, dim=1)
    return network.pool(scored, scored.new_zeros(scored.shape[:2]))


def mean_output(outputs: list[HeadOutput]) -> HeadOutput:
    first, *others = (
        None if parts[0] is None else torch.stack(parts).mean(0) for parts in zip(*outputs, strict=True)
    )
    return HeadOutput(cast(Tensor, first), *others)
