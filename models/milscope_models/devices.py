"""Chooses a device by running kernels on it, and recognises a GPU that is out of memory.

`python -m milscope_models.devices SETTING` prints what it finds, for processes that import no torch.
"""

import ctypes
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import torch
from threadpoolctl import threadpool_limits

from milscope.errors import ErrorCode, MilscopeError
from milscope.gpus import GpuSurvey, has_nvidia_tools

# Only torch's own allocator raises OutOfMemoryError. CUDA and its libraries raise a RuntimeError with these.
_OUT_OF_MEMORY = re.compile(
    r"out of memory|cudaErrorMemoryAllocation|_ALLOC(ATION)?_FAILED|can't allocate memory"
    r"|CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate|Unable to find a valid cuDNN algorithm"
)


@cache
def choose_device(setting: str) -> torch.device:
    """Return the device that MILSCOPE_DEVICE asks for.

    "auto" takes the first GPU that works, or else the CPU, and logs why. A GPU that is asked for must work.
    """
    return torch.device(survey_gpus(setting, first_only=True).devices(setting)[0])


def survey_gpus(setting: str, *, first_only: bool) -> GpuSurvey:
    """Try the GPUs that the setting allows. That torch lists one does not mean that it can use it."""
    if setting == "cpu":
        return GpuSurvey()
    usable, faults = [], []
    with warnings.catch_warnings(action="ignore"):  # torch's warnings would only repeat the faults
        for device in _candidates(setting):
            try:
                _run_kernels(torch.device(device))
            except (AssertionError, RuntimeError, torch.cuda.DeferredCudaCallError) as error:
                cause = re.split(r"\n|\.\s", str(error).strip())[0].rstrip(".")
                faults.append(f"torch {torch.__version__} cannot use {device} ({cause}).")
            else:
                usable.append(device)
                if first_only:
                    break
    return GpuSurvey(usable=usable, faults=faults)


def is_out_of_memory(error: BaseException) -> bool:
    return isinstance(error, torch.OutOfMemoryError) or (
        isinstance(error, RuntimeError) and _OUT_OF_MEMORY.search(str(error)) is not None
    )


@contextmanager
def naming_out_of_memory(device: torch.device, what: str) -> Iterator[None]:
    """Turn every way in which torch runs out of memory into `out_of_memory`. `what` needed the memory."""
    try:
        yield
    except RuntimeError as error:
        if not is_out_of_memory(error):
            raise
        remedy = ", or set MILSCOPE_DEVICE=cpu" if device.type == "cuda" else ""
        raise MilscopeError(
            ErrorCode.OUT_OF_MEMORY,
            f"{device} has too little free memory for {what}. Stop its other programs{remedy}.",
        ) from error


def _candidates(setting: str) -> list[str]:
    if ":" in setting:
        return [setting]
    # Where a GPU is expected and torch lists none, trying the first gives torch's reason.
    is_expected = setting == "cuda" or has_nvidia_tools()
    return [f"cuda:{index}" for index in range(max(torch.cuda.device_count(), is_expected))]


def _run_kernels(device: torch.device) -> None:
    """One each of torch's own, cuDNN's and cuBLAS's, since they support different GPUs."""
    ones = torch.ones(1, 8, 8, 8, dtype=torch.float16, device=device)
    (torch.conv2d(ones, ones, padding=1) @ torch.ones(3, 3, dtype=ones.dtype, device=device)).sum().item()


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    """Let torch use this many threads within the block."""
    usual = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(usual)


@contextmanager
def one_thread() -> Iterator[None]:
    """Small steps gain little from more threads, and one thread adds up in the same order on any machine."""
    with torch_threads(1), threadpool_limits(1):
        yield


def keep_freed_memory() -> None:
    """Have glibc reuse freed blocks of a few megabytes. Fetching them anew can take longer than filling them.

    It returns such blocks to the system until it has seen a larger one freed, of at most 32 MiB.
    """
    torch.empty(31 * 2**20, dtype=torch.uint8)


def return_freed_memory() -> None:
    """Give freed memory back to the system. glibc keeps what lies between blocks that are still in use."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)


if __name__ == "__main__":
    sys.stdout.write(survey_gpus(sys.argv[1], first_only=False).model_dump_json())
