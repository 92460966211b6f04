"""Reads the ACMIL authors' checkpoints, without running the code that a pickle can hold."""

import re
from pathlib import Path
from typing import Any

from torch import Tensor

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.model_card import ModelCard
from milscope_models.heads.acmil import Acmil, AcmilSettings
from milscope_models.network import SlideNetwork
from milscope_models.slide_model import SlideModel
from milscope_models.torch_files import load_without_code

_RENAMED = {
    r"dimreduction\.fc1": "reduce.0",
    r"Slide_classifier\.fc": "slide_classifier",
    r"classifier\.(\d+)\.fc": r"branch_classifiers.\1",
    r"attention\.attention_V\.0": "attention.content",
    r"attention\.attention_U\.0": "attention.gate",
    r"attention\.attention_weights": "attention.branches",
    r"q$": "attention.seeds",
    r"sub_attention\.(\d+)\.q_proj": r"attention.queries.\1",
    r"sub_attention\.(\d+)\.k_proj": r"attention.keys.\1",
    r"sub_attention\.(\d+)\.v_proj": r"attention.readouts.\1.value",
    r"sub_attention\.(\d+)\.out_proj": r"attention.readouts.\1.output",
    r"sub_attention\.(\d+)\.layer_norm": r"attention.readouts.\1.norm",
    r"bag_attention\.v_proj": "attention.slide_readout.value",
    r"bag_attention\.out_proj": "attention.slide_readout.output",
    r"bag_attention\.layer_norm": "attention.slide_readout.norm",
}
# What DataParallel, torch.compile and a training framework's own module put before a weight's name.
_WRAPPERS = re.compile(r"^((module|model|net|network)\.)+")
_WEIGHTS_KEYS = ("model", "state_dict", "model_state_dict", "model_state", "net", "network", "weights")


def import_checkpoint(path: Path, card: ModelCard) -> SlideModel:
    """Build a model from a checkpoint. The variant and sizes come from the weights, the rest from `card`."""
    try:
        weights = _read_weights(path)
        class_count, hidden_width = weights["slide_classifier.weight"].shape
        if class_count != len(card.classes):
            raise MilscopeError(
                ErrorCode.INVALID_INPUT,
                f"{path.name} has {class_count} classes, but {len(card.classes)} were named. "
                "Name them all, in the order of the labels that it was trained on.",
            )
        settings = AcmilSettings(
            attention="multihead" if "attention.seeds" in weights else "gated",
            branches=sum(name.startswith("branch_classifiers.") for name in weights) // 2,
            hidden_width=hidden_width,
        )
        width = weights["reduce.0.weight"].shape[1]
        card = card.model_copy(update={"feature_width": width, "heads": {"acmil": Acmil.spec(settings)}})
        network = SlideNetwork(card)
        network.ensemble("acmil")[0].load_state_dict(weights)
    except MilscopeError:
        raise
    except Exception as error:  # torch raises many kinds for a file that is not its own
        raise MilscopeError(
            ErrorCode.INVALID_MODEL,
            f"{path.name} is neither a file from `milscope models export` nor a checkpoint of the ACMIL "
            "authors' gated or multi-head model. A checkpoint may hold only weights and settings, no code.",
        ) from error
    return SlideModel(card, network)


def _read_weights(path: Path) -> dict[str, Tensor]:
    weights = {}
    for saved_name, tensor in _state_dict(load_without_code(path)).items():
        name = _WRAPPERS.sub("", saved_name.replace("_orig_mod.", ""))
        if not tensor.isfinite().all():
            raise MilscopeError(
                ErrorCode.INVALID_MODEL, f"{path.name} has weights that are not finite numbers."
            )
        if name.endswith("k_proj.bias"):  # it cancels in the softmax
            continue
        for theirs, ours in _RENAMED.items():
            name = re.sub(f"^{theirs}", ours, name)
        weights[name] = tensor[0] if name == "attention.seeds" else tensor
    return weights


def _state_dict(checkpoint: dict[str, Any]) -> dict[str, Tensor]:
    """Find the weights: under a usual key, under the only key that holds a network, or at the top level."""
    networks = {
        key: value
        for key, value in checkpoint.items()
        if isinstance(value, dict) and any("Slide_classifier" in str(name) for name in value)
    }
    usual = [networks[key] for key in _WEIGHTS_KEYS if key in networks]
    (weights,) = usual[:1] or networks.values() or [checkpoint]
    return weights
