"""Chooses the device that MILSCOPE_DEVICE asks for."""

import torch

from milscope.errors import ErrorCode, MilscopeError


def choose_device(setting: str) -> torch.device:
    if setting == "cpu" or (setting == "auto" and not torch.cuda.is_available()):
        return torch.device("cpu")
    index = int(setting.partition(":")[2] or 0)
    if index >= torch.cuda.device_count():
        raise MilscopeError(
            ErrorCode.UNAVAILABLE,
            f"MILSCOPE_DEVICE is {setting}, but torch sees {torch.cuda.device_count()} GPUs. "
            "Check the NVIDIA driver with nvidia-smi, or set MILSCOPE_DEVICE=cpu.",
        )
    return torch.device("cuda", index)
