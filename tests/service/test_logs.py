import json
import logging
import re
import sys

import pytest

from milscope.logs import start_logging


@pytest.fixture
def logged(monkeypatch, capsys):
    def log_a_job(*, on_terminal):
        with monkeypatch.context() as patch:
            patch.setattr(sys.stderr, "isatty", lambda: on_terminal)
            patch.setattr(logging.root, "handlers", [])
            start_logging()
            logging.getLogger("milscope.http").info("request", extra={"method": "POST", "status": 202})
            fields = {"job_id": "52be07c4d19e4f8a", "attempt": 1, "outcome": "succeeded", "seconds": 3.21}
            logging.getLogger("milscope.jobs").info("job left", extra=fields)
            logging.getLogger("milscope.up").warning("restarting", extra={"command": "worker"})
        return capsys.readouterr().err.splitlines()

    yield log_a_job
    logging.captureWarnings(False)
    logging.getLogger("milscope").setLevel(logging.NOTSET)


def test_a_terminal_gets_short_lines_about_what_matters(logged):
    assert [re.sub(r"^\d\d:\d\d:\d\d  ", "", line) for line in logged(on_terminal=True)] == [
        "job left (52be07c4, succeeded, 3.2 s)",
        "warning: restarting (worker)",
    ]


def test_a_file_gets_every_line_whole_as_json(logged):
    request, job, _ = map(json.loads, logged(on_terminal=False))
    assert (request["status"], job["job_id"], job["attempt"]) == (202, "52be07c4d19e4f8a", 1)
