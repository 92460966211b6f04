"""The report's folder: the check that it can be written, and each slide's held-out result."""

import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from milscope.cohorts.samples import Entry
from milscope.results.analysis import Analysis
from milscope.results.file_names import result_names
from milscope.results.previous_output import remove_earlier_result
from milscope.storage.atomic import PARTIAL_PREFIX, naming_a_full_disk
from milscope.storage.free_space import require_space

RESULTS = "held-out"
# Upper estimates of the disk space for a result with ten maps.
BYTES_A_SLIDE, BYTES_A_TILE = 32_000, 64


def check_report_folder(folder: Path, tile_counts: Sequence[int] = ()) -> None:
    """Raise if the report cannot be written there. Call this before the slow work, so that none is wasted."""
    size_bytes = sum(BYTES_A_SLIDE + BYTES_A_TILE * count for count in tile_counts)
    require_space(folder, size_bytes, "The report", "Choose another `out`.")


@dataclass(frozen=True)
class HeldOutResults:
    """Collects held-out results in a hidden folder, so that a failed run leaves an earlier report intact."""

    waiting: Path
    names: dict[Entry, str]

    def keep(self, entry: Entry, analysis: Analysis) -> str:
        """Save a slide's result, and return the folder that it will have, relative to the report's."""
        folder = self.waiting / self.names[entry]
        with naming_a_full_disk():
            folder.mkdir()
            analysis.save(folder)
        return f"{RESULTS}/{folder.name}"

    def publish(self) -> None:
        """Replace an earlier report's results. Any other file in their folder stays."""
        results = self.waiting.with_name(RESULTS)
        for earlier in [file.parent for file in results.glob("*/tiles.npz")]:
            remove_earlier_result(earlier)
            with suppress(OSError):
                earlier.rmdir()
        for folder in list(self.waiting.iterdir()):
            (results / folder.name).mkdir(parents=True, exist_ok=True)
            for file in list(folder.iterdir()):
                file.replace(results / folder.name / file.name)


@contextmanager
def held_out_results(report_folder: Path, entries: Sequence[Entry]) -> Iterator[HeldOutResults]:
    files = [entry.source if isinstance(entry.source, Path) else entry.source.as_path() for entry in entries]
    waiting = report_folder / f"{PARTIAL_PREFIX}{uuid.uuid4().hex}"
    waiting.mkdir(parents=True)
    try:
        yield HeldOutResults(waiting, dict(zip(entries, result_names(files), strict=True)))
    finally:
        shutil.rmtree(waiting, ignore_errors=True)
