"""What a command hands to the work on a cohort."""

from dataclasses import dataclass, field
from pathlib import Path

from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.table_options import TableOptions


@dataclass(frozen=True)
class CohortFiles:
    table: Path
    slide_folders: tuple[Path, ...] = ()  # searched besides the table's own folder
    feature_paths: tuple[Path, ...] = ()  # folders or files, used in place of slides
    declared: FeatureOptions = field(default_factory=FeatureOptions)
    slide_table: Path | None = None  # then `table` is the clinical table
    options: TableOptions = field(default_factory=TableOptions)
