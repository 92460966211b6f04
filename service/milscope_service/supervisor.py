"""Keeps the gateway and the workers of one machine running."""

import logging
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

from milscope.gpus import working_devices
from milscope.settings import Settings

_STOP_SECONDS = 10
_LONGEST_PAUSE_SECONDS = 30
_POLL_SECONDS = 0.1


@dataclass
class _Child:
    arguments: list[str]
    environment: dict[str, str] = field(default_factory=dict)
    descriptors: tuple[int, ...] = ()
    pause_seconds: float = 0.25  # grows while it keeps dying at the start

    def start(self) -> None:
        self.started = time.monotonic()
        self.restart_at: float | None = None
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "milscope_cli", *self.arguments, "--supervised"],
            stdin=subprocess.PIPE,
            env=os.environ | self.environment,
            pass_fds=self.descriptors,
            start_new_session=True,  # Ctrl-C reaches the supervisor alone, which stops the rest in order
        )

    def kill(self) -> None:
        """With any process that it started and left behind."""
        if self.restart_at is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.communicate()

    def restart_if_dead(self) -> None:
        now = time.monotonic()
        if self.restart_at is None and self.process.poll() is not None:
            self.kill()
            ran_well = now - self.started > _LONGEST_PAUSE_SECONDS
            self.pause_seconds = 0.25 if ran_well else min(2 * self.pause_seconds, _LONGEST_PAUSE_SECONDS)
            self.restart_at = now + self.pause_seconds
            fields = {"command": self.arguments[0], "exit_status": self.process.returncode}
            logging.getLogger("milscope.up").warning("restarting", extra=fields)
        elif self.restart_at is not None and now >= self.restart_at:
            self.start()


class Supervisor:
    """It holds the listening socket, so connections wait while a gateway restarts."""

    def __init__(self, listener: socket.socket, devices: list[str]) -> None:
        gateway = _Child(["serve", "--fd", str(listener.fileno())], descriptors=(listener.fileno(),))
        self._children = [gateway, *(_Child(["worker"], {"MILSCOPE_DEVICE": device}) for device in devices)]
        self._stopping = False

    def __enter__(self) -> Self:
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._stop)
        for child in self._children:
            child.start()
        return self

    def __exit__(self, *_: object) -> None:
        for child in self._children:
            child.process.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.process.wait(max(0, deadline - time.monotonic()))
            child.kill()

    def run_until_stopped(self) -> None:
        while not self._stopping:
            for child in self._children:
                child.restart_if_dead()
            time.sleep(_POLL_SECONDS)

    def _stop(self, *_: object) -> None:
        self._stopping = True


def worker_devices(settings: Settings, workers: int | None) -> list[str]:
    """One worker for each GPU that works, or one for the CPU, unless a number is given."""
    if workers == 0:
        return []
    devices = working_devices(settings.device)
    return [devices[index % len(devices)] for index in range(workers or len(devices))]
