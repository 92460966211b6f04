"""Records who did what, in the service's log and in a file in the data folder."""

import logging
import threading
import time

from milscope.logs import json_formatter
from milscope.schemas.api import Caller
from milscope.storage.data_folder import DataFolder

_ONE_VIEW_SECONDS = 600  # log one view for this long, since viewing takes thousands of requests


class Audit:
    def __init__(self, folder: DataFolder) -> None:
        self._log = logging.Logger("milscope.audit", logging.INFO)  # whatever the level of the other logs
        self._log.parent = logging.getLogger("milscope")
        self._file = logging.FileHandler(folder.catalog / "audit.log", encoding="utf-8")
        self._file.setFormatter(json_formatter())
        self._log.addHandler(self._file)
        self._lock = threading.Lock()
        self._period = 0
        self._views: set[tuple[str, ...]] = set()

    def record(self, caller: Caller, action: str, **ids: str) -> None:
        self._log.info(action, extra={"caller": caller.name, **ids})

    def viewed(self, caller: Caller, **ids: str) -> None:
        period = int(time.time()) // _ONE_VIEW_SECONDS
        with self._lock:
            if period != self._period:
                self._period, self._views = period, set()
            if (view := (caller.name, *ids.values())) in self._views:
                return
            self._views.add(view)
        self.record(caller, "viewed", **ids)

    def close(self) -> None:
        self._file.close()
