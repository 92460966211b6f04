"""The child of an IsolatedAnalyser. It answers each request with progress, and then one outcome."""

import gc
import os
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib import import_module
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING, Any

from milscope.cohorts.patch_folders import PatchFolder
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import LOADING_STAGE, ReportProgress
from milscope.results.analysis import Analysis
from milscope.schemas.slide import SlideInfo
from milscope.settings import Settings
from milscope.storage.atomic import naming_a_full_disk
from milscope.storage.model_store import default_model
from milscope_pipelines.analyse.requests import AnalysisRequest, EmbeddingRequest, ModelFiles
from milscope_pipelines.features.bag import Bag

if TYPE_CHECKING:
    from milscope_pipelines.analyse.analyser import Analyser
    from milscope_pipelines.features.embedding.embedder import Embedder

STOP = "stop"
WARM_UP = "warm up"  # load the default model now; this message gets no answer
# The parent imports this module too, and has no use for these.
_NEEDED_MODULES = ("milscope.slides.opening", "milscope.tissue.tiling", "milscope.results.output_folder")


@dataclass(frozen=True)
class HeaderCheck:
    path: Path
    mpp: float | None
    tile_um: float
    tile_px: int


@dataclass(frozen=True)
class Errand:
    """Any other work that decodes a slide. It is sent with `work`, and comes back with `outcome`."""

    work: "Callable[[Embedder, ReportProgress], Any] | None" = None
    outcome: Any = None


# The tuple is a request, and the folder in which to write an analysis's files.
Question = HeaderCheck | Errand | tuple[AnalysisRequest | EmbeddingRequest, Path | None]
Answer = Analysis | Bag | SlideInfo | Errand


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
    settings: Settings = pipe.recv()

    @cache
    def analyser() -> "Analyser":
        gc.disable()  # collecting while torch makes its many objects would slow its import
        from milscope_pipelines.analyse.analyser import Analyser  # torch belongs in this process only

        gc.freeze()
        gc.enable()
        return Analyser(settings)

    def report(stage: str, done: int, total: int) -> None:
        if pipe.poll():
            raise _StoppedError
        pipe.send((stage, done, total))

    def answer(project: str, question: Question) -> Answer | MilscopeError | None:
        settings.project = os.environ["MILSCOPE_PROJECT"] = project  # also for settings that are read afresh
        try:
            with naming_a_full_disk():
                if isinstance(question, HeaderCheck):
                    return _check_header(question, report)
                if isinstance(question, Errand):
                    assert question.work
                    return Errand(outcome=question.work(analyser().embedder, report))
                request, out = question
                if isinstance(request, AnalysisRequest):
                    request = replace(request, model=request.model_files(settings))
                    _refuse_early(settings, request, report)
                return _work(analyser(), request, out, report)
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
            loaded = analyser()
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


def _check_header(check: HeaderCheck, report: ReportProgress) -> SlideInfo:
    from milscope.slides.opening import open_slide
    from milscope.tissue.tiling import plan_lattice

    report("opening", 0, 1)
    with open_slide(check.path, check.mpp) as slide:
        if slide.info.pixel_size:
            plan_lattice(slide, check.tile_um, check.tile_px)
        return slide.info


def _refuse_early(settings: Settings, request: AnalysisRequest, report: ReportProgress) -> None:
    """Check the slide's header, which shows most faults, before seconds are spent on loading torch."""
    spec = request.model_files(settings).card.features
    if not PatchFolder.at(request.path):
        _check_header(HeaderCheck(request.path, request.mpp, spec.slide_tile_um(), spec.tile_px), report)
    report(LOADING_STAGE, 0, 1)


def _work(
    analyser: "Analyser",
    request: AnalysisRequest | EmbeddingRequest,
    out: Path | None,
    report: ReportProgress,
) -> Analysis | Bag:
    if isinstance(request, EmbeddingRequest):
        return analyser.embedder.embed(
            request.path, request.spec, mpp=request.mpp, content_sha256=request.content_sha256, report=report
        )
    analysis = analyser.analyse(request, report)
    if out:
        from milscope.results.output_folder import write_outputs

        write_outputs(analysis, request.path if analysis.result.provenance.slide_sha256 else None, out)
    return analysis


def _exit_with_parent() -> None:
    """End this process when its parent ends, which closes the other end of standard input."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)
