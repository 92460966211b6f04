"""A model as it is stored and served: features in, probabilities and maps out."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from milscope.errors import ErrorCode, MilscopeError
from milscope.results.tile_map import TileMap
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import Outcome
from milscope.storage.model_files import (
    CARD_FILE,
    ENCODER_TENSOR,
    WEIGHTS_FILE,
    parse_card,
    with_held_encoder,
)
from milscope_models.calibration import calibrate
from milscope_models.heads import HEADS
from milscope_models.heads.head import PIECE_TILES, HeadOutput
from milscope_models.network import SlideNetwork
from milscope_models.no_call import no_call_reason, warnings_for


@dataclass(frozen=True, eq=False)
class Prediction:
    outcome: Outcome
    call: str | None  # the outcome in a word or two; None is "no call"
    heads: dict[str, Outcome]  # of each head alone
    branches: list[Outcome]  # not calibrated
    maps: list[TileMap]
    slide_features: NDArray[np.float32]  # the mean of the tiles' features, weighted by any attention
    no_call: Notice | None
    warnings: list[Notice]  # without the reason for no call


@dataclass(frozen=True, eq=False)
class SlideModel:
    card: ModelCard
    network: SlideNetwork
    stored_weights: bytes | None = None  # as they were loaded, so that a copy keeps its digest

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
            tensors = safetensors.torch.load(weights)
            tensors.pop(ENCODER_TENSOR, None)
            network.load_weights(tensors)
        except (ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise MilscopeError(
                ErrorCode.INVALID_MODEL,
                f"The weights of {card.name!r} are not those its card describes. Import the model again.",
            ) from error
        return cls(with_held_encoder(card, weights), network, weights)

    def save(self, folder: Path) -> None:
        """Write into an existing folder; `ModelStore.adding` gives one that appears atomically."""
        tensors = {name: _compact(tensor) for name, tensor in self.network.state_dict().items()}
        if encoder := self.card.features.encoder.held_weights:
            tensors[ENCODER_TENSOR] = torch.frombuffer(bytearray(encoder), dtype=torch.uint8)
        weights = self.stored_weights or safetensors.torch.save(tensors)
        card = self.card.model_copy(update={"weights_sha256": hashlib.sha256(weights).hexdigest()})
        (folder / WEIGHTS_FILE).write_bytes(weights)
        (folder / CARD_FILE).write_text(card.model_dump_json(indent=2) + "\n", encoding="utf-8")

    def with_card(self, **changes: Any) -> Self:
        """Return a copy with these fields of its card changed, and the weights that the card has room for."""
        card = self.card.model_copy(update=changes)
        network = SlideNetwork(card)
        network.load_state_dict(self.network.state_dict(), strict=False)
        return type(self)(
            card, network, self.stored_weights if changes.keys() <= {"name", "features"} else None
        )

    @torch.no_grad()
    def predict(self, features: NDArray[np.floating[Any]]) -> Prediction:
        """Run the heads over features (tiles, width), which are read a piece at a time."""
        task, (outputs, novelty) = self.network.task, self.network(self._pieces(features))
        raw = {name: output.outputs[0] for name, output in outputs.items()}
        activated, by_head = calibrate(raw, len(features), self.card.calibration, task)
        outcome, no_call = task.outcome(activated), no_call_reason(self.card, novelty)
        in_order = self._for_maps(outputs)
        maps: dict[str, TileMap] = {}
        for name, output in in_order.items():
            for tile_map in self.network.ensemble(name)[0].tile_maps(output):
                maps.setdefault(tile_map.name, tile_map)
        attending = next((output for output in in_order.values() if output.attention is not None), None)
        shares = (
            maps["attention"].values if attending else np.full(len(features), 1 / len(features), np.float32)
        )
        return Prediction(
            outcome=outcome,
            call=None if no_call else task.call(outcome),
            heads={name: task.outcome(values) for name, values in by_head.items()},
            branches=[task.outcome(task.activate(values.double())) for values in _branch_outputs(attending)],
            maps=list(maps.values()),
            slide_features=(shares @ features).astype(np.float32),
            no_call=no_call,
            warnings=warnings_for(self.card, len(features)),
        )

    def _for_maps(self, outputs: dict[str, HeadOutput]) -> dict[str, HeadOutput]:
        """Order the heads as they supply maps: tile probabilities first, then by their share."""
        if self.card.calibration is None:
            return dict(sorted(outputs.items(), key=lambda item: HEADS[item[0]].tile_scale != "probability"))
        ordered = {}
        for name, head in sorted(
            self.card.calibration.heads.items(),
            key=lambda item: (HEADS[item[0]].tile_scale != "probability", -item[1].weight),
        ):
            ordered[name] = output = outputs[name]
            if (
                output.tile_outputs is not None and not self.card.classes
            ):  # an effect is on the answer's scale
                effects = math.exp(head.log_scale) * output.tile_outputs + head.offsets[0]
                ordered[name] = output._replace(tile_outputs=effects)
        return ordered

    def _pieces(self, features: NDArray[np.floating[Any]]) -> Iterator[torch.Tensor]:
        width = self.card.feature_width
        if features.ndim != 2 or features.shape[1] != width or not len(features):
            raise MilscopeError(
                ErrorCode.FEATURES_MISMATCH,
                f"{self.card.name!r} needs {width} features for each tile, but these have the shape "
                f"{features.shape}. Embed the slide with {self.card.features.encoder.name}.",
            )
        for start in range(0, len(features), PIECE_TILES):
            piece = np.array(features[start : start + PIECE_TILES], dtype=np.float32)
            if not np.isfinite(piece).all():
                raise MilscopeError(
                    ErrorCode.FEATURES_MISMATCH,
                    "Some features are not finite numbers. Embed the slide again.",
                )
            yield torch.from_numpy(piece)


def _branch_outputs(attending: HeadOutput | None) -> list[torch.Tensor]:
    if attending is None:
        return []
    return list(attending.outputs if attending.branch_outputs is None else attending.branch_outputs[0])


def _compact(tensor: torch.Tensor) -> torch.Tensor:
    """Half precision where that loses nothing."""
    return (tensor.half() if tensor.half().float().equal(tensor) else tensor).contiguous()
