import os
import signal
import time

import anyio
import pytest

from milscope.errors import MilscopeError
from milscope_service.rendering.decoders import Decoders


def test_a_crash_fails_its_own_request_alone():
    async def crash_and_go_on():
        decoders = Decoders()
        with pytest.raises(MilscopeError, match=r"corrupt_slide.*crashed"):
            await decoders.run("slide", 60, signal.raise_signal, signal.SIGKILL)
        return await decoders.run("slide", 60, abs, -1)

    assert anyio.run(crash_and_go_on) == 1


def test_a_hang_is_stopped():
    async def hang():
        decoders = Decoders()
        pid = await decoders.run("slide", 60, os.getpid)
        with pytest.raises(MilscopeError, match=r"unavailable.*stopped"):
            await decoders.run("slide", 0.2, time.sleep, 600)
        with pytest.raises(ProcessLookupError):
            os.kill(pid, 0)

    anyio.run(hang)


def test_a_slide_that_hangs_keeps_no_other_waiting():
    async def read_beside_a_hang():
        decoders = Decoders()
        async with anyio.create_task_group() as requests:
            for _ in range(20):
                requests.start_soon(decoders.run, "hanging", 600, time.sleep, 600)
            await anyio.wait_all_tasks_blocked()
            answer = await decoders.run("other", 120, abs, -1)
            requests.cancel_scope.cancel()
        return answer

    assert anyio.run(read_beside_a_hang) == 1


def test_exports_keep_no_picture_waiting():
    async def read_beside_exports():
        decoders = Decoders()
        async with anyio.create_task_group() as requests:
            for slide in ("slide", "slide", "slide", "other", "third"):
                requests.start_soon(decoders.export, slide, 600, time.sleep, 600)
            await anyio.wait_all_tasks_blocked()
            answer = await decoders.run("slide", 120, abs, -1)
            requests.cancel_scope.cancel()
        return answer

    assert anyio.run(read_beside_exports) == 1


def test_a_decoder_that_warns_without_end_is_not_blocked():
    assert anyio.run(Decoders().run, "slide", 60, os.write, 2, bytes(2**20)) == 2**20
