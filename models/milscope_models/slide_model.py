"""A model as it is stored and served: features in, probabilities and maps out."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import TileScores
from milscope.storage.model_files import CARD_FILE, WEIGHTS_FILE, parse_card
from milscope_models.calibration import calibrate
from milscope_models.network import SlideNetwork, TileSummary
from milscope_models.no_call import no_call_reason, warnings_for

PIECE_TILES = 2048


@dataclass(frozen=True, eq=False)
class Prediction:
    probabilities: NDArray[np.float64]  # (classes,)
    head_probabilities: dict[str, NDArray[np.float64]]
    branch_probabilities: NDArray[np.float64]  # (branches, classes); not calibrated
    attention: NDArray[np.float32]  # (branches, tiles); each row sums to 1
    tile_probabilities: NDArray[np.float32] | None  # (tiles, classes)
    tile_labels: NDArray[np.int64] | None  # (tiles,)
    tile_scores: TileScores | None
    no_call: Notice | None
    warnings: list[Notice]  # without the reason for no call


@dataclass(frozen=True, eq=False)
class SlideModel:
    card: ModelCard
    network: SlideNetwork

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            card, weights = (folder / CARD_FILE).read_bytes(), (folder / WEIGHTS_FILE).read_bytes()
        except OSError as error:
            raise MilscopeError(
                ErrorCode.INVALID_MODEL, f"A model is a folder with {CARD_FILE} and {WEIGHTS_FILE}: {error}"
            ) from error
        return cls.from_files(card, weights)

    @classmethod
    def from_files(cls, card_json: bytes, weights: bytes) -> Self:
        card = parse_card(card_json)
        try:
            if hashlib.sha256(weights).hexdigest() != card.weights_sha256:
                raise ValueError("the digests differ")
            with torch.device("meta"):  # the card's sizes cost no memory until the weights bear them out
                network = SlideNetwork(card)
            tensors = {name: tensor.float() for name, tensor in safetensors.torch.load(weights).items()}
            network.load_state_dict(tensors, assign=True)
        except (ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise MilscopeError(
                ErrorCode.INVALID_MODEL,
                f"The weights of {card.name!r} are not those its card describes. Import the model again.",
            ) from error
        return cls(card, network)

    def save(self, folder: Path) -> None:
        """Write into an existing folder; `ModelStore.adding` gives one that appears atomically."""
        tensors = {name: _compact(tensor) for name, tensor in self.network.state_dict().items()}
        weights = safetensors.torch.save(tensors)
        card = self.card.model_copy(update={"weights_sha256": hashlib.sha256(weights).hexdigest()})
        (folder / WEIGHTS_FILE).write_bytes(weights)
        (folder / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def with_card(self, **changes: Any) -> Self:
        """A copy whose card has these fields changed. It keeps the weights that the card has room for."""
        card = self.card.model_copy(update=changes)
        network = SlideNetwork(card)
        network.load_state_dict(self.network.state_dict(), strict=False)
        return type(self)(card, network)

    @property
    def tile_scores(self) -> TileScores | None:
        heads = self.network.heads
        if heads.targetedmil:
            return "probability"
        return "evidence" if heads.acmil and heads.acmil.attention == "gated" else None

    @torch.no_grad()
    def summarise(self, features: NDArray[np.floating[Any]]) -> TileSummary:
        """Run the heads over features (tiles, width), holding one piece of them in memory at a time."""
        width = self.network.heads.feature_width
        if features.ndim != 2 or features.shape[1] != width or not len(features):
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                f"{self.card.name!r} needs {width} features for each tile, but these have the shape "
                f"{features.shape}. Embed the slide with {self.card.features.encoder.name}.",
            )
        pieces = []
        for start in range(0, len(features), PIECE_TILES):
            piece = np.array(features[start : start + PIECE_TILES], dtype=np.float32)
            if not np.isfinite(piece).all():
                raise MilscopeError(
                    ErrorCode.FEATURES_MISMATCH,
                    "Some features are not finite numbers. Embed the slide again.",
                )
            pieces.append(self.network(torch.from_numpy(piece)))
        return TileSummary.join(pieces)

    @torch.no_grad()
    def predict(self, features: NDArray[np.floating[Any]]) -> Prediction:
        summary = self.summarise(features)
        logits = self.network.slide_logits(summary)
        probabilities, heads = calibrate(logits, summary.tile_count, self.card.calibration)
        return Prediction(
            probabilities=probabilities.numpy(),
            head_probabilities={name: values.numpy() for name, values in heads.items()},
            branch_probabilities=self.network.branch_logits(summary).double().softmax(-1).numpy(),
            attention=summary.attention_scores.permute(1, 2, 0).softmax(-1).mean(1).contiguous().numpy(),
            tile_probabilities=summary.tile_logits.softmax(-1).numpy() if self.tile_scores else None,
            tile_labels=summary.tile_logits.argmax(-1).numpy() if self.tile_scores else None,
            tile_scores=self.tile_scores,
            no_call=no_call_reason(self.card, summary.novelty),
            warnings=warnings_for(self.card, summary.tile_count),
        )


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing."""
    return (tensor.half() if tensor.half().float().equal(tensor) else tensor).contiguous()
