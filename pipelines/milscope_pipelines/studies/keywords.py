"""The keywords with which Python callers describe a cohort."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, cast

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.samples import Per
from milscope.errors import ErrorCode, MilscopeError
from milscope.schemas.table_options import TableOptions
from milscope.schemas.task import TaskName
from milscope_pipelines.arguments import (
    FeatureKeywords,
    PathLike,
    as_path,
    as_paths,
    checked,
    feature_options,
)


class CohortKeywords(FeatureKeywords, total=False):
    slide_table: PathLike | None
    slides: PathLike | Iterable[PathLike]
    features: PathLike | Iterable[PathLike]
    target: str | None
    task: TaskName | None
    event: str | None
    per: Per | None
    group_by: str | None
    slide_column: str | None
    patient_column: str | None
    site_column: str | None
    split_column: str | None


def cohort_files(table: PathLike, keywords: Mapping[str, Any], folds: int | str | None = None) -> CohortFiles:
    rest = dict(keywords)
    options = {name: rest.pop(name) for name in TableOptions.model_fields if name in rest and name != "folds"}
    slide_table = rest.pop("slide_table", None)
    files = CohortFiles(
        table=as_path(table),
        slide_folders=as_paths(rest.pop("slides", ())),
        feature_paths=as_paths(rest.pop("features", ())),
        declared=feature_options(cast(FeatureKeywords, rest)),
        slide_table=optional_path(slide_table),
        options=checked(TableOptions, folds=folds, **options),
    )
    for path in (*files.slide_folders, *files.feature_paths):
        if not path.exists():
            raise MilscopeError(
                ErrorCode.NOT_FOUND, f"{path} does not exist. Correct `slides` or `features`."
            )
    return files


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else as_path(path)


def as_names(names: str | Iterable[object]) -> tuple[str, ...]:
    """A list, or one text with commas as on the command line."""
    parts = names.split(",") if isinstance(names, str) else map(str, names)
    return tuple(part.strip() for part in parts if part.strip())
