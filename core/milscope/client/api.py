"""A typed client for a milscope service."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack
from urllib.parse import parse_qs, quote

from pydantic import RootModel, ValidationError
from pydantic_core import to_json, to_jsonable_python

from milscope.client.cohorts import Cohorts
from milscope.client.connection import Connection, check_address, parse_answer, segment, wait_for_end
from milscope.client.upload import finish_upload, packaged, start_upload
from milscope.errors import ErrorCode, MilscopeError
from milscope.progress import ReportProgress, ignore_progress
from milscope.results.tile_tables import read_tiles_csv
from milscope.schemas.annotations import AnnotationRevision, Annotations
from milscope.schemas.api import (
    RESULT_KINDS,
    Accepted,
    Job,
    JobOptions,
    JobState,
    Models,
    Page,
    SlideRow,
    Status,
)
from milscope.schemas.mistakes import describe_option
from milscope.schemas.model_card import ModelCard
from milscope.schemas.result import Precision
from milscope.storage.atomic import atomic_file
from milscope.stored_features.answers import FeatureMap, Likeness, SimilarTiles

if TYPE_CHECKING:
    import pandas as pd

Region = Sequence[tuple[float, float]]
GeoJson = Annotations | dict[str, Any] | Sequence[Any]


class Features:
    """`Client.features`. Give either a `tile`, which is a row of `Client.tiles`, or a `region`.

    A region is a polygon's corners, in level-0 pixels from the origin of the slide's bounds.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def likeness(
        self, job_id: str, *, tile: int | None = None, region: Region | None = None, limit: int = 12
    ) -> Likeness:
        """How alike each tile of the same slide is, and the nearest ones."""
        query = _choice(tile, region) | {"limit": limit}
        return parse_answer(Likeness, self._connection.get(f"jobs/{segment(job_id)}/likeness", params=query))

    def similar_tiles(
        self,
        job_id: str,
        *,
        tile: int | None = None,
        region: Region | None = None,
        limit: int = 12,
        per_slide: int = 2,
    ) -> SimilarTiles:
        """The nearest tiles on other slides that were analysed with the same encoder and tile size."""
        query = _choice(tile, region) | {"limit": limit, "per_slide": per_slide}
        answer = self._connection.get(f"jobs/{segment(job_id)}/similar-tiles", params=query)
        return parse_answer(SimilarTiles, answer)

    def map(self, job_id: str) -> FeatureMap:
        """The tiles on a plane, where those with like features lie together."""
        return parse_answer(FeatureMap, self._connection.get(f"jobs/{segment(job_id)}/feature-map"))


def _choice(tile: int | None, region: Region | None) -> dict[str, int | str]:
    query: dict[str, int | str] = {} if tile is None else {"tile": tile}
    if region is not None:
        query["region"] = ",".join(f"{x:.0f},{y:.0f}" for x, y in region)
    return query


class Options(TypedDict, total=False):
    model: str | None
    mpp: float | None
    precision: Precision
    detect_tissue: bool
    quality_checks: bool
    priority: int
    outline: dict[str, Any] | list[Any] | None


class Client:
    """`url` is the service's address or its sign-in link. The token defaults to MILSCOPE_TOKEN.

    `project`, or else MILSCOPE_PROJECT, chooses among the projects of a token that reaches several.
    Once the service has answered, reads and uploads wait up to `patience_seconds` for it to come back.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:8000",
        token: str | None = None,
        *,
        project: str | None = None,
        patience_seconds: float = 300,
    ) -> None:
        address, _, fragment = url.strip().partition("#")
        token = parse_qs(fragment).get("token", [token or os.environ.get("MILSCOPE_TOKEN", "")])[0].strip()
        check_address(address)
        if not re.fullmatch(r"[ -~]+", token):
            raise MilscopeError(
                ErrorCode.UNAUTHORIZED,
                "Give a `token`, or set MILSCOPE_TOKEN. `milscope token` on the server makes one.",
            )
        project = project or os.environ.get("MILSCOPE_PROJECT")
        self.connection = Connection(address.rstrip("/"), token, project, patience_seconds)
        self.cohorts = Cohorts(self.connection)
        self.features = Features(self.connection)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit(
        self, slide: str | Path, *, report: ReportProgress = ignore_progress, **options: Unpack[Options]
    ) -> Accepted:
        """Upload a slide's file, or the folder of a multi-file slide, and queue its analysis."""
        checked = job_options(options)
        with packaged(Path(slide)) as package:
            upload_id = start_upload(self.connection, package, checked)
            return finish_upload(self.connection, package, upload_id, report)

    def register(self, path: str, **options: Unpack[Options]) -> Accepted:
        """Queue a slide that lies on the service's own disk."""
        return self._queue("slides/register", job_options(options).model_dump() | {"path": path})

    def analyse_again(self, slide_id: str, **options: Unpack[Options]) -> Accepted:
        """The last job's model, pixel size, outline and tissue detection hold unless they are given."""
        body = job_options(options).model_dump(exclude_unset=True)
        return self._queue(f"slides/{segment(slide_id)}/jobs", body)

    def job(self, job_id: str) -> Job:
        answer = self.connection.get(f"jobs/{segment(job_id)}")
        if parse_answer(JobState, answer).kind not in RESULT_KINDS:
            raise MilscopeError(
                ErrorCode.INVALID_INPUT, "This job is not a slide's. Follow a study with client.cohorts.wait."
            )
        return parse_answer(Job, answer)

    def wait(
        self, job_id: str, *, report: ReportProgress = ignore_progress, timeout_seconds: float | None = None
    ) -> Job:
        """The job once it has ended, with its `result` or its `error`."""
        return wait_for_end(lambda: self.job(job_id), report, timeout_seconds)

    def cancel(self, job_id: str) -> Job:
        return parse_answer(Job, self.connection.send("POST", f"jobs/{segment(job_id)}/cancel"))

    def delete(self, slide_id: str) -> None:
        self.connection.send("DELETE", f"slides/{segment(slide_id)}")

    def tiles(self, job_id: str) -> "pd.DataFrame":
        """The job's tiles.csv, with `label` as a categorical column of the model's classes."""
        return read_tiles_csv(self.connection.get(f"jobs/{segment(job_id)}/tiles.csv").content)

    def download(self, job_id: str, name: str, path: str | Path) -> None:
        """Save an export, such as "regions.geojson", "report.html" or "maps/attention_1.png"."""
        self._save(f"jobs/{segment(job_id)}/{quote(name)}", path)

    def slides(self, *, search: str | None = None, status: Status | None = None) -> Iterator[SlideRow]:
        """Every slide that matches, oldest first, with its newest job."""
        filters = {name: value for name, value in {"search": search, "status": status}.items() if value}
        return self.connection.items(Page[SlideRow], "slides", sort="created", **filters)

    def models(self) -> Models:
        return parse_answer(Models, self.connection.get("models"))

    def import_model(self, path: str | Path, *, name: str | None = None, replace: bool = False) -> ModelCard:
        """Add a .milscope file to the service, under its own name unless one is given."""
        query = {"replace": replace} | ({} if name is None else {"name": name})
        with Path(path).open("rb") as file:
            return parse_answer(ModelCard, self.connection.send("POST", "models", params=query, content=file))

    def export_model(self, name: str, path: str | Path, *, outcomes: bool = False) -> None:
        """Save a model. It holds the label of each training slide only with `outcomes`."""
        self._save(f"models/{segment(name)}/file", path, outcomes=outcomes)

    def choose_default_model(self, name: str) -> None:
        self.connection.send("POST", f"models/{segment(name)}/default")

    def remove_model(self, name: str) -> None:
        self.connection.send("DELETE", f"models/{segment(name)}")

    def _save(self, address: str, path: str | Path, **query: bool) -> None:
        content = self.connection.get(address, params=query).content
        with atomic_file(Path(path)) as partial:
            partial.write_bytes(content)

    def annotations(self, slide_id: str, revision: int | None = None) -> Annotations:
        """The newest, or those of an earlier revision. Their `model_dump_json()` is GeoJSON for QuPath."""
        query = {} if revision is None else {"revision": revision}
        return parse_answer(Annotations, self.connection.get(_annotations_of(slide_id), params=query))

    def annotation_history(self, slide_id: str) -> list[AnnotationRevision]:
        answer = self.connection.get(f"{_annotations_of(slide_id)}/history")
        return parse_answer(RootModel[list[AnnotationRevision]], answer).root

    def replace_annotations(
        self, slide_id: str, geojson: str | Path | GeoJson, revision: int | None = None
    ) -> Annotations:
        """Send a file, or its content. To remove or alter any annotation, name the newest `revision`."""
        content = Path(geojson).read_bytes() if isinstance(geojson, str | Path) else to_json(geojson)
        headers = {} if revision is None else {"If-Match": f'"{revision}"'}
        answer = self.connection.send("PUT", _annotations_of(slide_id), content=content, headers=headers)
        return parse_answer(Annotations, answer)

    def edit_annotations(
        self, slide_id: str, revision: int, *, add: GeoJson = (), remove: Sequence[str] = ()
    ) -> Annotations:
        """Add features, and remove others by their ids. `revision` is the last that you have seen."""
        body = to_jsonable_python({"revision": revision, "add": add, "remove": remove})
        return parse_answer(Annotations, self.connection.send("PATCH", _annotations_of(slide_id), json=body))

    def _queue(self, path: str, body: dict[str, Any]) -> Accepted:
        # Not repeated: an answer lost on the way would mean a second job.
        return parse_answer(Accepted, self.connection.send("POST", path, json=body))


def job_options(options: Options) -> JobOptions:
    try:
        return JobOptions.model_validate(options)
    except ValidationError as error:
        message = describe_option(error.errors()[0], "The options")
        raise MilscopeError(ErrorCode.INVALID_INPUT, message) from error


def _annotations_of(slide_id: str) -> str:
    return f"slides/{segment(slide_id)}/annotations"
