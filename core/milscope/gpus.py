"""Which GPUs work, for processes that import no torch."""

import logging
import shutil
import subprocess
import sys

from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.base import Schema

_SURVEY_SECONDS = 300  # a driver can hang


class GpuSurvey(Schema):
    usable: list[str] = []  # such as "cuda:0"
    faults: list[str] = []  # a sentence for each GPU that was tried and failed

    def devices(self, setting: str) -> list[str]:
        """Return the GPUs that work, or else the CPU, and log why. Raises if the setting demands a GPU."""
        if not self.usable and setting.startswith("cuda"):
            raise MilscopeError(ErrorCode.UNAVAILABLE, f"MILSCOPE_DEVICE is {setting}, but {self.why_not()}")
        if self.faults:
            instead = ", ".join(self.usable) or "the CPU"
            logging.getLogger("milscope.devices").warning("Using %s, because %s", instead, self.why_not())
        return self.usable or ["cpu"]

    def why_not(self) -> str:
        return (
            f"{' '.join(self.faults)} Check the GPU and its driver with nvidia-smi, and install a torch that "
            "supports both, or set MILSCOPE_DEVICE=cpu."
        )


def has_nvidia_tools() -> bool:
    return shutil.which("nvidia-smi") is not None


def working_devices(setting: str) -> list[str]:
    """Return the devices that workers can use, as a child process finds them by running kernels."""
    if setting == "cpu" or (setting == "auto" and not has_nvidia_tools()):
        return [setting]  # asking takes seconds, and "auto" is checked again before the first slide
    ask = [sys.executable, "-P", "-m", "milscope_models.devices", setting]
    try:
        printed = subprocess.run(ask, capture_output=True, check=True, timeout=_SURVEY_SECONDS).stdout
        survey = GpuSurvey.model_validate_json(printed.splitlines()[-1])
    except subprocess.SubprocessError:
        survey = GpuSurvey(faults=["torch crashed or hung when it tried the GPUs."])
    return survey.devices(setting)
