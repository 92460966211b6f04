"""A cohort as it stood when a study was asked for. It is the study's attachment, and never changes."""

from dataclasses import fields
from pathlib import Path
from typing import Any

from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.slide_lookup import CohortFiles, Corrections, MatchedSlides, SlideInput
from milscope.schemas.base import Schema
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.table_options import TableOptions
from milscope.settings import Settings
from milscope.storage import buckets
from milscope.storage.registered_slides import registered_path


def declared_features(options: dict[str, Any]) -> FeatureOptions:
    return FeatureOptions(**{field.name: options.get(field.name) for field in fields(FeatureOptions)})


class MatchedFile(Schema):
    """A slide of the catalog or, with no `slide_id`, a feature file."""

    path: str  # an S3 address, absolute in the operator's folders, or else relative to the data folder
    slide_id: str | None = None
    group: str | None = None  # within a feature file of many slides
    sha256: str | None = None  # only of an upload, since other files can change
    mpp: float | None = None  # the table's, or else what the user gave for the slide's newest analysis

    def source(self, settings: Settings) -> SlideInput:
        if buckets.is_address(self.path):
            return buckets.copy_path(settings, self.path)  # the study makes the copy if there is none
        if not Path(self.path).is_absolute():
            return settings.data_dir / self.path
        path = registered_path(settings, self.path)
        return path if self.slide_id else FeatureSource(path, self.group)


class StudyInputs(Schema):
    table: str  # relative to the data folder, as is the next
    slide_table: str | None
    corrections: Corrections = {}
    files: dict[str, MatchedFile] = {}  # by the table's names
    deleted: list[str] = []

    @property
    def slide_ids(self) -> dict[str, str]:
        return {name: file.slide_id for name, file in self.files.items() if file.slide_id}

    def cohort_files(self, settings: Settings, options: dict[str, Any]) -> CohortFiles:
        """Of the `options`, those of the table and of the features are used."""
        return CohortFiles(
            table=settings.data_dir / self.table,
            slide_table=settings.data_dir / self.slide_table if self.slide_table else None,
            declared=declared_features(options),
            options=TableOptions.model_validate(options),
            corrections=self.corrections,
            matched=MatchedSlides(
                sources={name: file.source(settings) for name, file in self.files.items()},
                digests={name: file.sha256 for name, file in self.files.items() if file.sha256},
                mpps={name: file.mpp for name, file in self.files.items() if file.mpp},
                deleted=frozenset(self.deleted),
            ),
        )
