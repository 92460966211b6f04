"""A cohort's input: its tables, how to read them, and where its slides or features are."""

from dataclasses import dataclass, field
from pathlib import Path

from milscope.cohorts.slide_lookup import MatchedSlides
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.table_options import TableOptions

Corrections = dict[str, dict[str, str]]  # cells that replace a table's own, by heading and then by slide
COUNT_MARK = "\n"  # stands between a slide and a count, in a correction of one of several rows that name it


@dataclass(frozen=True)
class CohortFiles:
    table: Path
    slide_folders: tuple[Path, ...] = ()  # searched besides the table's own folder
    feature_paths: tuple[Path, ...] = ()  # folders or files, used in place of slides
    declared: FeatureOptions = field(default_factory=FeatureOptions)
    slide_table: Path | None = None  # if given, `table` is the clinical table
    options: TableOptions = field(default_factory=TableOptions)
    corrections: Corrections = field(default_factory=dict)
    matched: MatchedSlides | None = None  # the service's matches; if given, no folder is searched

    @property
    def is_on_service(self) -> bool:
        return self.matched is not None
