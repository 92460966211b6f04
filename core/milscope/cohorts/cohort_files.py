"""What a command hands to the work on a cohort."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from milscope.progress import ReportProgress
from milscope.schemas.feature_options import FeatureOptions


@dataclass(frozen=True)
class CohortFiles:
    table: Path
    slide_folders: tuple[Path, ...] = ()  # searched besides the table's own folder
    feature_paths: tuple[Path, ...] = ()  # folders or files, used in place of slides
    declared: FeatureOptions = field(default_factory=FeatureOptions)


@dataclass
class Reporter:
    """Tells the user how the work goes, and keeps the notes for the report."""

    report: ReportProgress
    say: Callable[[str], None]
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        self.notes.append(text)
        self.say(text)
