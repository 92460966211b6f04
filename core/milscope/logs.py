"""The service's log: short lines on a terminal, and one JSON object a line anywhere else.

Fields given as `extra` become the JSON's keys.
"""

import logging
import sys

from pythonjsonlogger.json import JsonFormatter

# The fields that a person at the terminal needs. Ids are cut to their first characters.
_SHOWN_FIELDS = {
    "job_id": "{:.8}",
    "outcome": "{}",
    "command": "{}",
    "exit_status": "exit status {}",
    "device": "device {}",
    "model": "model {}",
    "url": "{}",
    "method": "{}",
    "route": "{}",
    "status": "status {}",
    "seconds": "{:.1f} s",
}


class _ShortLines(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = vars(record)
        details = ", ".join(
            text.format(fields[name]) for name, text in _SHOWN_FIELDS.items() if name in fields
        )
        level = f"{record.levelname.lower()}: " if record.levelno >= logging.WARNING else ""
        line = f"{self.formatTime(record, '%H:%M:%S')}  {level}{record.message}"
        return f"{line} ({details})" if details else line


def json_formatter() -> logging.Formatter:
    return JsonFormatter(
        ["levelname", "name", "process", "message"],
        rename_fields={"levelname": "level", "name": "logger"},
        timestamp="time",
    )


def start_logging() -> None:
    handler = logging.StreamHandler()
    if sys.stderr.isatty():
        handler.setFormatter(_ShortLines())
        handler.addFilter(_is_worth_a_line)
    else:
        handler.setFormatter(json_formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    logging.captureWarnings(True)
    logging.getLogger("milscope").setLevel(logging.INFO)


def _is_worth_a_line(record: logging.LogRecord) -> bool:
    """Hide routine requests, which would bury the sign-in link, and audit entries, which have a file."""
    return record.name != "milscope.audit" and getattr(record, "status", 500) >= 500
