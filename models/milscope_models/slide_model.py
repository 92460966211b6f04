"""A model as it is stored and served: features in, probabilities and maps out."""

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
from numpy.typing import NDArray

from milscope.checked_tiles import CheckedTiles, Flaws
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Tiles
from milscope.results.tile_map import NO_LABEL, TileMap
from milscope.schemas.assessment import Flaw
from milscope.schemas.base import Notice
from milscope.schemas.model_card import ModelCard
from milscope.schemas.task import Outcome
from milscope.storage.model_files import (
    CARD_FILE,
    ENCODER_TENSOR,
    WEIGHTS_FILE,
    check_weights,
    parse_card,
    with_held_encoder,
    wrong_weights,
)
from milscope_models.calibration import calibrate
from milscope_models.devices import torch_threads
from milscope_models.heads import HEADS
from milscope_models.heads.head import PIECE_TILES, HeadOutput
from milscope_models.network import SlideNetwork
from milscope_models.no_call import Evidence, Mask, no_call_reason, warnings_for
from milscope_models.novelty import find_unfamiliar


@dataclass(frozen=True, eq=False)
class Prediction:
    outcome: Outcome
    call: str | None  # the outcome in a word or two; None is "no call"
    heads: dict[str, Outcome]  # of each head alone
    branches: list[Outcome]  # not calibrated
    maps: list[TileMap]  # a tile that was not assessed keeps its own scores, but has no label or attention
    flaws: Flaws
    slide_features: NDArray[np.float32]  # the mean of the tiles' features, weighted by any attention
    no_call: Notice | None
    warnings: list[Notice]  # without the reason for no call


class _Answer(NamedTuple):
    outputs: dict[str, HeadOutput]
    outcome: Outcome
    by_head: dict[str, torch.Tensor]
    is_negative: bool
    is_used: Mask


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
        check_weights(card, weights)
        try:
            with torch.device("meta"):  # allocate nothing until the weights confirm the card's sizes
                network = SlideNetwork(card)
            tensors = safetensors.torch.load(weights)
            tensors.pop(ENCODER_TENSOR, None)
            network.load_weights(tensors)
        except (ValueError, RuntimeError, safetensors.SafetensorError) as error:
            raise wrong_weights(card) from error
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
        """Return a copy with these fields of its card changed.

        It keeps the weights that the new card describes.
        """
        card = self.card.model_copy(update=changes)
        network = SlideNetwork(card)
        network.load_state_dict(self.network.state_dict(), strict=False)
        return type(self)(
            card, network, self.stored_weights if changes.keys() <= {"name", "features"} else None
        )

    def predict(self, features: NDArray[np.floating[Any]], checked: CheckedTiles | None = None) -> Prediction:
        """Run the heads over features (tiles, width), which are read a piece at a time.

        Tiles that `checked` finds flawed, or that are unfamiliar, have no part in the answer.
        """
        # Use one thread for a small bag: sharing out the work would take longer than doing it.
        with torch.no_grad(), torch_threads(1 if len(features) <= PIECE_TILES else torch.get_num_threads()):
            return self._predict(features, checked)

    def _predict(self, features: NDArray[np.floating[Any]], checked: CheckedTiles | None) -> Prediction:
        card, task = self.card, self.network.task
        scored, novelty = self.network.score(self._pieces(features))
        checked = checked or CheckedTiles.unchecked(Tiles.without_positions(len(features)))

        def answer_from(is_used: Mask) -> _Answer:
            is_used = is_used if is_used.any() else ~is_used  # a slide with no call still has figures
            outputs = self.network.pool(scored, torch.from_numpy(is_used))
            raw = {name: output.outputs[0] for name, output in outputs.items()}
            activated, by_head = calibrate(raw, int(is_used.sum()), card.calibration, task)
            outcome = task.outcome(activated)
            return _Answer(outputs, outcome, by_head, task.call(outcome) == card.negative_class, is_used)

        answer = answer_from(checked.flaws == Flaw.NONE)
        is_marked = self._marked(answer.outputs)
        if card.reference:
            is_unfamiliar = find_unfamiliar(checked, novelty.numpy(), card.reference, is_marked)
            if is_unfamiliar.any():
                checked = replace(
                    checked, flaws=np.where(is_unfamiliar, Flaw.UNFAMILIAR.value, checked.flaws)
                )
                answer = answer_from(checked.flaws == Flaw.NONE)
        evidence = Evidence(
            checked,
            novelty.numpy(),
            is_marked,
            answer.is_negative,
            answer.outcome.probabilities.get(card.negative_class or "", 0),
            lambda used: answer_from(used).is_negative,
        )
        no_call = no_call_reason(card, evidence)

        in_order = self._for_maps(answer.outputs)
        maps = self._maps(in_order, checked.flaws)
        attending = next((output for output in in_order.values() if output.attention is not None), None)
        shares = maps["attention"].values if attending else np.float32(answer.is_used / answer.is_used.sum())
        return Prediction(
            outcome=answer.outcome,
            call=None if no_call else task.call(answer.outcome),
            heads={name: task.outcome(values) for name, values in answer.by_head.items()},
            branches=[task.outcome(task.activate(values.double())) for values in _branch_outputs(attending)],
            maps=list(maps.values()),
            flaws=checked.flaws,
            # Not a matrix product, after which NumPy's own threads would spin and hold up torch's.
            slide_features=np.einsum("n,nd->d", shares, features).astype(np.float32),
            no_call=no_call,
            warnings=warnings_for(card, checked, has_call=no_call is None),
        )

    def heads_for_maps(self) -> list[str]:
        """List the heads in the order in which they supply maps: tile probabilities first, then by weight."""
        shares = self.card.calibration.heads if self.card.calibration else {}
        return sorted(
            self.card.heads,
            key=lambda name: (HEADS[name].tile_scale != "probability", -shares[name].weight if shares else 0),
        )

    def _marked(self, outputs: dict[str, HeadOutput]) -> Mask | None:
        """Return which tiles the map labels as a lesion, or None if it cannot be relied on.

        A map of evidence is relied on only if the card records what it marks on normal slides.
        """
        negative, reference = self.network.task.negative, self.card.reference
        for name in self.heads_for_maps():
            if negative is not None and (tile_outputs := outputs[name].tile_outputs) is not None:
                is_telling = HEADS[name].tile_scale == "probability" or (reference and reference.normal_marks)
                return (tile_outputs[0].argmax(1) != negative).numpy() if is_telling else None
        return None

    def _for_maps(self, outputs: dict[str, HeadOutput]) -> dict[str, HeadOutput]:
        """Order the outputs as `heads_for_maps` does, and calibrate any tile effects."""
        ordered = {name: outputs[name] for name in self.heads_for_maps()}
        if self.card.calibration and not self.card.classes:
            for name, head in self.card.calibration.heads.items():
                if (effects := ordered[name].tile_outputs) is not None:
                    scaled = math.exp(head.log_scale) * effects + head.offsets[0]
                    ordered[name] = ordered[name]._replace(tile_outputs=scaled)
        return ordered

    def _maps(self, in_order: dict[str, HeadOutput], flaws: Flaws) -> dict[str, TileMap]:
        maps: dict[str, TileMap] = {}
        for name, output in in_order.items():
            for tile_map in self.network.ensemble(name)[0].tile_maps(output):
                if tile_map.scale == "label":
                    tile_map.values[flaws != Flaw.NONE] = NO_LABEL
                maps.setdefault(tile_map.name, tile_map)
        return maps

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
    """Convert a tensor to half precision if that changes no value."""
    return (tensor.half() if tensor.half().float().equal(tensor) else tensor).contiguous()
