"""The checks of `milscope doctor`. Each imports what it needs, since a failing import is a finding."""

import importlib
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from importlib.resources import files
from typing import Literal

from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder


@dataclass(frozen=True)
class Finding:
    part: str
    verdict: Literal["ok", "note", "FAIL"]
    detail: str


def check_installation(settings: Settings) -> Iterator[Finding]:
    yield _check("OpenSlide", _openslide, "Run: pip install --force-reinstall openslide-bin openslide-python")
    yield _check("viewer", _viewer, "Reinstall milscope.")
    folder = _check(
        "folder", lambda: _data_folder(settings), "Set MILSCOPE_DATA_DIR to a folder you can write."
    )
    yield folder
    yield _check("device", lambda: _device(settings), "Reinstall torch and openvino.")
    if folder.verdict == "ok":
        yield from _service(settings)
        yield _check("encoder", lambda: _encoder(settings), "Reinstall torch and torchvision as a pair.")


def _check(part: str, describe: Callable[[], str | Finding], mend: str) -> Finding:
    try:
        found = describe()
        return Finding(part, "ok", found) if isinstance(found, str) else found
    except MilscopeError as error:
        return Finding(part, "FAIL", error.message)
    except (ImportError, OSError, RuntimeError) as error:
        return Finding(part, "FAIL", f"{str(error).rstrip('.')}. {mend}")


def _openslide() -> str:
    import openslide

    return f"Version {openslide.__library_version__}."


def _viewer() -> str:
    if not files("milscope_service").joinpath("static/index.html").is_file():
        raise MilscopeError(
            ErrorCode.UNAVAILABLE, "It has not been built. Run `make install` in the checkout."
        )
    return "Built."


def _data_folder(settings: Settings) -> str:
    with tempfile.TemporaryFile(dir=DataFolder(settings.data_dir).root):
        return str(settings.data_dir)


def _device(settings: Settings) -> str | Finding:
    import torch

    from milscope_models.devices import survey_gpus

    survey = survey_gpus(settings.device, first_only=False)
    if survey.usable:
        used = " ".join(f"{gpu}, {torch.cuda.get_device_name(gpu)}." for gpu in survey.usable)
    elif settings.device.startswith("cuda"):
        return Finding("device", "FAIL", survey.why_not())
    else:
        importlib.import_module("milscope_pipelines.features.engines.cpu")
        used = f"CPU, with OpenVINO {version('openvino')}."
    return Finding("device", "note", f"{used} {survey.why_not()}") if survey.faults else used


def _service(settings: Settings) -> Iterator[Finding]:
    from milscope.catalog.database import Catalog
    from milscope.catalog.readiness import check_readiness

    for part, check in check_readiness(settings, Catalog(settings)).checks.items():
        # `predict` and `train` need no worker.
        yield Finding(part, "ok" if check.ok else "note" if part == "workers" else "FAIL", check.detail)


def _encoder(settings: Settings) -> str:
    from milscope.storage.model_store import ModelStore, default_model
    from milscope_models.encoders.loading import load_encoder

    name = default_model(settings)
    features = ModelStore.of(settings).features(name)
    load_encoder(features.encoder, features.tile_px)
    return f"{features.encoder.name}, of the model {name}, is on disk and runs."
