"""The child of an IsolatedAnalyser. It answers each request with progress, and then one outcome."""

import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milscope.cohorts.patch_folders import PatchFolder
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import LOADING_STAGE, ReportProgress
from milscope.results.analysis import Analysis
from milscope.schemas.features import FeatureSpec
from milscope.schemas.slide import SlideInfo
from milscope.settings import Settings
from milscope.storage.atomic import naming_a_full_disk
from milscope.storage.model_store import default_model
from milscope_pipelines.analyse.requests import AnalysisRequest, ModelFiles
from milscope_pipelines.features.bag import Bag

if TYPE_CHECKING:
    from milscope_pipelines.analyse.analyser import Analyser
    from milscope_pipelines.features.embedding.embedder import Embedder

STOP = "stop"
WARM_UP = "warm up"  # load the default model now; this message gets no answer
# The parent imports this module too, and has no use for these.
_NEEDED_MODULES = ("milscope.slides.opening", "milscope.tissue.tiling", "milscope.results.output_folder")


@dataclass(frozen=True)
class Done:
    outcome: Any


@dataclass
class Host:
    """What the child keeps between requests. A request is a function of this and of its progress."""

    settings: Settings

    @cached_property
    def analyser(self) -> "Analyser":
        gc.disable()  # collecting while torch makes its many objects would slow its import
        from milscope_pipelines.analyse.analyser import Analyser  # torch belongs in this process only

        gc.freeze()
        gc.enable()
        return Analyser(self.settings)

    def check_header(
        self, report: ReportProgress, path: Path, mpp: float | None, tile: tuple[float, int]
    ) -> SlideInfo:
        from milscope.slides.opening import open_slide
        from milscope.tissue.tiling import plan_lattice

        report("opening", 0, 1)
        with open_slide(path, mpp) as slide:
            if slide.info.pixel_size:
                plan_lattice(slide, *tile)
            return slide.info

    def analyse(self, report: ReportProgress, request: AnalysisRequest, out: Path | None) -> Analysis:
        from milscope.results.output_folder import write_outputs

        model = request.model_files(self.settings)
        if not PatchFolder.at(request.path):  # the header shows most faults, and torch takes seconds to load
            spec = model.card.features
            self.check_header(report, request.path, request.mpp, (spec.slide_tile_um(), spec.tile_px))
        report(LOADING_STAGE, 0, 1)
        analysis = self.analyser.analyse(replace(request, model=model), report)
        if out:
            write_outputs(analysis, request.path if analysis.result.provenance.slide_sha256 else None, out)
        return analysis

    def embed(self, report: ReportProgress, path: Path, spec: FeatureSpec, **options: Any) -> Bag:
        return self.analyser.embedder.embed(path, spec, report=report, **options)

    def run(self, report: ReportProgress, work: "Callable[[Embedder, ReportProgress], Any]") -> Any:
        return work(self.analyser.embedder, report)


class _StoppedError(Exception):
    pass


def serve(pipe_descriptor: int, imports: list[str]) -> None:
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    os.set_inheritable(pipe_descriptor, False)  # the parent learns of a crash when this end closes
    pipe: Connection[Any, Any] = Connection(pipe_descriptor)
    for name in (*_NEEDED_MODULES, *imports):  # while the parent does its own
        import_module(name)
    gc.freeze()
    gc.enable()
    host = Host(settings := pipe.recv())

    def report(stage: str, done: int, total: int) -> None:
        if pipe.poll():
            raise _StoppedError
        pipe.send((stage, done, total))

    def answer(project: str, request: Callable[[Host, ReportProgress], Any]) -> Done | MilscopeError | None:
        settings.project = os.environ["MILSCOPE_PROJECT"] = project  # also for settings that are read afresh
        try:
            with naming_a_full_disk():
                return Done(request(host, report))
        except _StoppedError:
            return None
        except MilscopeError as error:
            return error
        except MemoryError:
            return MilscopeError(
                ErrorCode.OUT_OF_MEMORY, "The machine ran out of memory. Run fewer workers on it."
            )
        except Exception as error:
            message = f"The analysis failed with {type(error).__name__}. The log has the details."
            failure = MilscopeError(ErrorCode.INTERNAL_ERROR, message)
            failure.add_note(traceback.format_exc())  # the parent keeps the log
            return failure

    def warm_up() -> None:
        with suppress(Exception):  # a job that meets the same fault reports it
            loaded = host.analyser
            if not pipe.poll():  # a job that is waiting may need another model
                loaded.load(ModelFiles.read(settings, default_model(settings)))

    try:
        while True:
            if (message := pipe.recv()) == WARM_UP:
                warm_up()
            elif message != STOP:
                pipe.send(answer(*message))
    except (EOFError, ConnectionError):
        return


def _exit_with_parent() -> None:
    """End this process when its parent ends, which closes the other end of standard input."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
