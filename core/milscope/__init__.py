"""Classify whole-slide pathology images. For research, not for diagnosis."""

from importlib import import_module
from typing import TYPE_CHECKING

__all__ = ["Client", "MilscopeError", "compare", "distil", "embed", "evaluate", "predict", "train"]

if TYPE_CHECKING:
    from milscope.client.api import Client
    from milscope.errors import MilscopeError
    from milscope.reports.comparing import compare
    from milscope_pipelines.embed import embed
    from milscope_pipelines.predict import predict
    from milscope_pipelines.studies.local import distil, evaluate, train
else:
    # Each is imported on first use, because every command and process imports this package.
    _HOMES = {
        "Client": "milscope.client.api",
        "MilscopeError": "milscope.errors",
        "compare": "milscope.reports.comparing",
        "distil": "milscope_pipelines.studies.local",
        "embed": "milscope_pipelines.embed",
        "evaluate": "milscope_pipelines.studies.local",
        "predict": "milscope_pipelines.predict",
        "train": "milscope_pipelines.studies.local",
    }

    def __getattr__(name):
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)

    def __dir__():
        return [*globals(), *__all__]
