"""Lets a worker, which imports no torch, call a study's steps in its child process."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from milscope.progress import LOADING_STAGE, ReportProgress
from milscope.settings import Settings
from milscope_pipelines.isolation.parent import IsolatedAnalyser, close_idle_analyser

if TYPE_CHECKING:
    from milscope_pipelines.features.embedding.embedder import Embedder
    from milscope_pipelines.studies.steps import Steps


def steps_in(
    child: IsolatedAnalyser,
    settings: Settings,
    earlier: Sequence[Path],
    report: ReportProgress,
    decodes: bool,
) -> "Steps":
    """Return a proxy of `Steps`. Each of its methods runs in the child."""

    class Proxy:
        def __getattr__(self, method: str) -> Any:
            return lambda *given: child.run(partial(_call, settings, earlier, method, given), report, decodes)

    return cast("Steps", Proxy())


def _call(
    settings: Settings,
    earlier: Sequence[Path],
    method: str,
    given: Sequence[object],
    embedder: "Embedder",
    report: ReportProgress,
) -> Any:
    report(LOADING_STAGE, 0, 1)
    from milscope_pipelines.studies.steps import Steps

    try:
        return getattr(Steps(settings, embedder, report, earlier), method)(*given)
    finally:
        close_idle_analyser()  # the step may have started one to open slides
