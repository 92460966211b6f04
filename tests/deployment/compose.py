"""The compose files' services as processes: volumes become folders, and host names loopback ports."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def read_services(*files, **variables):
    """As Compose itself resolves them."""
    command = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(command[0]) or subprocess.run([*command, "version"], capture_output=True).returncode:
        pytest.skip("needs Docker Compose, but no engine: conda-forge's docker-compose will do")
    command += [f"--file={name}" for name in ("docker-compose.yml", *files)]
    config = subprocess.check_output(
        [*command, f"--env-file={os.devnull}", "config", "--format=json"],
        cwd=ROOT,
        env=_outside() | variables,
    )
    return json.loads(config)["services"]


class Container:
    def __init__(self, service, volumes_folder):
        self._service = service
        self.mounts = {mount["target"]: volumes_folder / mount["source"] for mount in service["volumes"]}
        for folder in self.mounts.values():
            folder.mkdir(exist_ok=True)
        given = {name: self._local(value) for name, value in service.get("environment", {}).items() if value}
        self.environment = _outside() | given

    @property
    def command(self):
        return [self._local(part) for part in (self._service["entrypoint"] or []) + self._service["command"]]

    def run(self):
        folder = self._local(self._service["working_dir"])
        subprocess.run(self.command, cwd=folder, env=self.environment, check=True)

    def is_healthy(self, changes=()):
        """`changes` point the check at the port that the process really has."""
        kind, *check = map(self._local, self._service["healthcheck"]["test"])
        for old, new in changes:
            check = [part.replace(old, new) for part in check]
        check = ["sh", "-c", *check] if kind == "CMD-SHELL" else check
        return subprocess.run(check, env=self.environment, capture_output=True).returncode == 0

    def _local(self, text):
        targets = rf"(?<![\w/])({'|'.join(self.mounts)})\b"
        return re.sub(targets, lambda match: str(self.mounts[match[0]]), text.replace("$$", "$"))


def _outside():
    inherited = {name: value for name, value in os.environ.items() if not name.startswith("MILSCOPE_")}
    return inherited | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
