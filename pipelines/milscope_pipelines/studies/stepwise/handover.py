"""What a worker and the steps of a study pass to each other. The worker imports no torch.

The files are pickles. Only workers write them, into the private data folder, and they go when the study ends.
"""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import Reporter, ReportProgress
from milscope.settings import Settings
from milscope.storage.atomic import naming_a_full_disk
from milscope_pipelines.isolation.warm_child import close_idle_analyser

if TYPE_CHECKING:
    from milscope_pipelines.features.embedding.embedder import Embedder


def hand_over(folder: Path, name: str, value: object) -> None:
    with naming_a_full_disk():
        (folder / f"{name}.pickle").write_bytes(pickle.dumps(value))


def take_over(folder: Path, name: str) -> Any:
    try:
        return pickle.loads((folder / f"{name}.pickle").read_bytes())
    except FileNotFoundError as error:
        raise MilscopeError(ErrorCode.CONFLICT, "The study's working files are gone. Retry it.") from error


@dataclass(frozen=True)
class Step:
    """A call of a function of `steps`, to be made in the isolated child."""

    function: str
    settings: Settings
    arguments: tuple[object, ...]

    def __call__(self, _: "Embedder", report: ReportProgress) -> Any:
        import torch

        from milscope_pipelines.studies.stepwise import steps

        usual_threads = torch.get_num_threads()
        torch.set_num_threads(self.settings.threads or usual_threads)
        # Strip the slide's name from the stage, since the job's row in the catalog must not hold it.
        reporter = Reporter(
            report, report_slide=lambda stage, *counts: report(stage.split(": ")[-1], *counts)
        )
        try:
            return getattr(steps, self.function)(self.settings, reporter, *self.arguments)
        finally:
            torch.set_num_threads(usual_threads)
            close_idle_analyser()  # the step may have started one to open slides
