import os
import signal
import time
from contextlib import closing
from functools import partial
from multiprocessing.connection import Connection

import psutil
import pytest

from milscope.errors import MilscopeError
from milscope.progress import ignore_progress
from milscope_pipelines.analyse.requests import AnalysisRequest
from milscope_pipelines.isolation.parent import IsolatedAnalyser
from tests.running_service import wait_until


def child_pid():
    """The newest, since another test may have left a warm one."""
    children = [child for child in psutil.Process().children() if "isolation.child" in str(child.cmdline())]
    return max(children, key=psutil.Process.create_time).pid


def signal_while_embedding(number):
    def report(stage, done, total):
        if stage == "embedding" and done == 0:
            os.kill(child_pid(), number)

    return report


def test_a_crash_and_a_hang_each_fail_one_analysis_only(settings, slide):
    with closing(IsolatedAnalyser(settings.model_copy(update={"stall_seconds": 4}))) as analyser:
        with pytest.raises(MilscopeError, match=r"worker_crashed: .*SIGSEGV"):
            analyser.analyse(AnalysisRequest(slide, "tiny", mpp=0.4), signal_while_embedding(signal.SIGSEGV))
        with pytest.raises(MilscopeError, match=r"worker_crashed: .*no progress for 4 s"):
            analyser.analyse(AnalysisRequest(slide, "tiny", mpp=2), signal_while_embedding(signal.SIGSTOP))
        assert analyser.analyse(AnalysisRequest(slide, "tiny")).result.tile_count > 500


def compute_in_silence(seconds, embedder, report):
    report("calibrating", 0, 1)
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        pass
    return "done"


def wait_for_ever(embedder, report):
    report("calibrating", 0, 1)
    signal.pause()


def test_a_fit_may_compute_in_silence_but_not_stand_still(settings):
    with closing(IsolatedAnalyser(settings.model_copy(update={"stall_seconds": 1}))) as analyser:
        assert analyser.run(partial(compute_in_silence, 2.2), ignore_progress, decodes=False) == "done"
        with pytest.raises(MilscopeError, match=r"The study made no progress for 1 s .* short of memory"):
            analyser.run(wait_for_ever, ignore_progress, decodes=False)


def test_a_cancelled_or_refused_analysis_keeps_the_warm_child(settings, slide, tmp_path):
    def cancel(stage, done, total):
        if stage == "embedding":
            raise InterruptedError

    with closing(IsolatedAnalyser(settings)) as analyser:
        with pytest.raises(InterruptedError):
            analyser.analyse(AnalysisRequest(slide, "tiny"), cancel)
        pid = child_pid()
        (tmp_path / "notes.svs").write_text("no slide")
        with pytest.raises(MilscopeError, match="unsupported_slide"):
            analyser.analyse(AnalysisRequest(tmp_path / "notes.svs", "tiny"))
        assert analyser.analyse(AnalysisRequest(slide, "tiny")).result.tile_count > 500
        assert child_pid() == pid


def test_a_second_ctrl_c_never_lets_one_slides_answer_pass_for_the_next(settings, slide, monkeypatch):
    def ctrl_c(*_):
        raise KeyboardInterrupt

    with closing(IsolatedAnalyser(settings)) as analyser:
        with monkeypatch.context() as patch:
            patch.setattr(Connection, "poll", ctrl_c)  # while waiting for the answer, and again for the stop
            with pytest.raises(KeyboardInterrupt):
                analyser.check_header(slide, 0.25, 64, 32)
        assert analyser.check_header(slide, 0.5, 64, 32).pixel_size.x_um == 0.5


def test_a_warmed_child_loads_the_default_model_unasked_and_then_answers(settings, slide):
    def has_loaded_an_engine():
        return any("cpu_plugin" in mapped.path for mapped in psutil.Process(child_pid()).memory_maps())

    with closing(IsolatedAnalyser(settings)) as analyser:
        analyser.warm_up()
        wait_until(has_loaded_an_engine, "the starter model's encoder")
        assert analyser.check_header(slide, 0.5, 64, 32).pixel_size.x_um == 0.5


def test_headers_are_checked_in_the_child(settings, slide, tmp_path):
    (tmp_path / "notes.svs").write_text("no slide")
    with closing(IsolatedAnalyser(settings)) as analyser:
        with pytest.raises(MilscopeError, match="unsupported_slide"):
            analyser.check_header(tmp_path / "notes.svs", None, 64, 32)
        assert analyser.check_header(slide, 0.5, 64, 32).pixel_size.x_um == 0.5
        assert child_pid() != os.getpid()


def test_a_slide_is_refused_by_its_header_before_torch_is_loaded(settings, slide):
    with closing(IsolatedAnalyser(settings)) as analyser:
        with pytest.raises(MilscopeError, match="resolution_too_low"):
            analyser.analyse(AnalysisRequest(slide, "tiny", mpp=50))
        assert not any("libtorch" in mapped.path for mapped in psutil.Process(child_pid()).memory_maps())
