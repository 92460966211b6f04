"""A real `milscope up` on a free port, for tests and benchmarks."""

import os
import re
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import httpx

TOKEN = "a-token-for-tests"
MILSCOPE = (sys.executable, "-m", "milscope_cli")


def wait_until(condition, what="the condition", seconds=120):
    """Return the first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s for {what}")
        time.sleep(0.05)
    return value


def environment(data_dir, **settings):
    """Settings are named as in `Settings`; None leaves one out."""
    settings = {"data_dir": data_dir, "token": TOKEN, **settings}
    ours = {f"MILSCOPE_{name.upper()}": str(value) for name, value in settings.items() if value is not None}
    return {name: value for name, value in os.environ.items() if not name.startswith("MILSCOPE_")} | ours


def api_client(url, token=TOKEN):
    headers = {"Authorization": f"Bearer {token}"}
    # Plain HTTP on loopback: loading the certificates would only take time.
    return httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False, verify=False)


class Api:
    """The calls that most tests make, over any httpx-like client."""

    def __init__(self, http):
        self.http = http

    def submit(self, path, name=None, **options):
        with Path(path).open("rb") as file:
            response = self.http.post(
                "/slides", files={"file": (name or Path(path).name, file)}, data=options
            )
        assert response.status_code == 202, response.text
        return response.json()

    def add_cohort(self, table, **options):
        files = {"table": ("labels.csv", table)}
        response = self.http.post("/cohorts", files=files, data=options)
        assert response.status_code == 201, response.text
        return response.json()

    def start_study(self, cohort, kind="train", **options):
        response = self.http.post(f"/cohorts/{cohort['id']}/jobs", json={"kind": kind, **options})
        assert response.status_code == 202, response.text
        return response.json()["job_id"]

    def job(self, job_id):
        return self.http.get(f"/jobs/{job_id}").raise_for_status().json()

    def wait(self, job_id, until=lambda job: job["status"] not in ("queued", "running")):
        return wait_until(lambda: until(job := self.job(job_id)) and job, f"job {job_id}")

    def analyse(self, path, **options):
        return self.wait(self.submit(path, **options)["job_id"])


class RunningService(Api):
    def __init__(self, process, log, data_dir, token):
        self.process, self.data_dir, self._log = process, Path(data_dir), log
        wait_until(lambda: "Or send" in self.log_text() or process.poll() is not None, "milscope up")
        assert process.poll() is None, self.log_text()
        self.url = re.search(r"milscope is at (\S+)", self.log_text())[1]
        self.sign_in_link = re.search(r"Sign in: +(\S+)", self.log_text())[1]
        self.token = token or self.sign_in_link.partition("#token=")[2]
        super().__init__(api_client(self.url, self.token))

    def log_text(self):
        return self._log.read_text()


@contextmanager
def running_service(data_dir, *arguments, **settings):
    with tempfile.NamedTemporaryFile("a") as log:
        process = subprocess.Popen(
            [*MILSCOPE, "up", "--port", "0", *arguments],
            env=environment(data_dir, **settings),
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
        try:
            service = RunningService(process, Path(log.name), data_dir, settings.get("token", TOKEN))
            with service.http:
                service.http.get("/health").raise_for_status()
                yield service
        except Exception as error:
            error.add_note(Path(log.name).read_text()[-4000:])
            raise
        finally:
            process.terminate()
            process.wait()
