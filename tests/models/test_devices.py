import os

import pytest
import torch

from milscope.errors import MilscopeError
from milscope.gpus import working_devices
from milscope.settings import Settings
from milscope_cli.doctor_checks import _device
from milscope_models import devices
from milscope_models.devices import choose_device, naming_out_of_memory

NO_KERNEL = "CUDA error: no kernel image is available for execution on the device\nCompile with..."


@pytest.fixture
def gpus(monkeypatch):
    """What each of the GPUs that torch lists raises when a kernel runs on it, if anything."""
    errors = []

    def run_kernels(device):
        if error := errors[device.index]:
            raise error

    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(errors))
    monkeypatch.setattr(devices, "_run_kernels", run_kernels)
    choose_device.cache_clear()
    yield errors
    choose_device.cache_clear()


def test_a_gpu_that_runs_no_kernel_gives_way_to_the_cpu_with_the_reason(gpus, caplog):
    gpus.append(torch.AcceleratorError(NO_KERNEL))
    assert choose_device("auto").type == "cpu"
    finding = _device(Settings(device="auto"))
    assert (finding.verdict, finding.detail[:3]) == ("note", "CPU")
    for told in (caplog.text, finding.detail):
        assert (
            "cannot use cuda:0 (CUDA error: no kernel image is available for execution on the device)" in told
        )


@pytest.mark.parametrize("setting", ["auto", "cuda"])
def test_the_first_gpu_that_works_is_taken(gpus, setting):
    gpus += [RuntimeError(NO_KERNEL), None, None]
    assert str(choose_device(setting)) == "cuda:1"


def test_a_gpu_that_is_asked_for_must_work(gpus):
    gpus += [None, RuntimeError("The NVIDIA driver on your system is too old (found version 12020). Please")]
    with pytest.raises(MilscopeError, match=r"MILSCOPE_DEVICE is cuda:1, but .* driver .* too old"):
        choose_device("cuda:1")


def test_workers_get_the_cpu_where_nvidias_tools_are_installed_but_no_gpu_works(
    tmp_path, monkeypatch, caplog
):
    (tmp_path / "nvidia-smi").touch(0o700)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert working_devices("auto") == ["cpu"]
    assert f"Using the CPU, because torch {torch.__version__} cannot use cuda:0" in caplog.text


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError(),
        torch.AcceleratorError("CUDA error: out of memory"),  # also when pinning memory
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`"),
        RuntimeError("cuDNN error: CUDNN_STATUS_ALLOC_FAILED"),
        RuntimeError("cuDNN error: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED"),
    ],
)
def test_every_way_to_run_out_of_memory_is_named(error):
    with (
        pytest.raises(MilscopeError, match="out_of_memory: cuda:1 has too little free memory for training"),
        naming_out_of_memory(torch.device("cuda:1"), "training"),
    ):
        raise error


def test_other_errors_stay_what_they_are():
    with pytest.raises(RuntimeError, match="no kernel"), naming_out_of_memory(torch.device("cuda"), "it"):
        raise RuntimeError(NO_KERNEL)
