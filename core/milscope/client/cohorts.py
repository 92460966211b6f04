"""The client's calls on cohorts and their studies."""

import io
from collections.abc import Iterator, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import RootModel

from milscope.client.connection import Connection, parse_answer, segment, wait_for_end
from milscope.progress import ReportProgress, ignore_progress
from milscope.reports.schema import PairedComparison
from milscope.schemas.annotations import ReviewQueue
from milscope.schemas.api import Page
from milscope.schemas.cohorts import Cohort, CohortRow, Study, StudyAccepted, StudyKind, StudySlide

if TYPE_CHECKING:
    import pandas as pd

_TEXT_COLUMNS = ("slide", "patient", "fold", "label", "prediction")


class Cohorts:
    """`Client.cohorts`. Options are those of the API, which docs/studies.md describes."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def __iter__(self) -> Iterator[CohortRow]:
        """Yield every cohort, newest first."""
        return self._connection.items(Page[CohortRow], "cohorts")

    def add(self, table: str | Path, *, slide_table: str | Path | None = None, **options: Any) -> Cohort:
        """Send a label table. Its `problems` say what must be mended before a study can run."""
        with ExitStack() as stack:
            paths = {"table": table, "slide_table": slide_table}
            files = {part: stack.enter_context(Path(path).open("rb")) for part, path in paths.items() if path}
            return parse_answer(Cohort, self._connection.send("POST", "cohorts", files=files, data=options))

    def read(self, cohort_id: str) -> Cohort:
        return parse_answer(Cohort, self._connection.get(_address(cohort_id)))

    def change(self, cohort_id: str, **options: Any) -> Cohort:
        """Rename the cohort, or change how its table is read. None clears an option."""
        return parse_answer(Cohort, self._connection.send("PATCH", _address(cohort_id), json=options))

    def correct(self, cohort_id: str, labels: Mapping[str, str | float | None]) -> Cohort:
        """Give slides new labels. An empty one leaves the slide out, and None restores the table's."""
        changes = [{"slide": slide, "label": it if it is None else str(it)} for slide, it in labels.items()]
        answer = self._connection.send("PATCH", f"{_address(cohort_id)}/labels", json={"labels": changes})
        return parse_answer(Cohort, answer)

    def delete(self, cohort_id: str) -> None:
        self._connection.send("DELETE", _address(cohort_id))

    def start(self, cohort_id: str, kind: StudyKind, **options: Any) -> StudyAccepted:
        answer = self._connection.send("POST", f"{_address(cohort_id)}/jobs", json={"kind": kind, **options})
        return parse_answer(StudyAccepted, answer)

    def studies(self, cohort_id: str) -> Iterator[Study]:
        """Yield the cohort's studies, newest first."""
        return self._connection.items(Page[Study], f"{_address(cohort_id)}/jobs")

    def study(self, job_id: str) -> Study:
        return parse_answer(Study, self._connection.get(f"jobs/{segment(job_id)}"))

    def wait(
        self, job_id: str, *, report: ReportProgress = ignore_progress, timeout_seconds: float | None = None
    ) -> Study:
        """Wait for the study to end, and return it with its `summary` or its `error`."""
        return wait_for_end(lambda: self.study(job_id), report, timeout_seconds)

    def cancel(self, job_id: str) -> Study:
        return parse_answer(Study, self._connection.send("POST", f"jobs/{segment(job_id)}/cancel"))

    def slides(self, job_id: str) -> list[StudySlide]:
        """List a finished study's slides. Pass one's `job_id` to `Client.job` for its result."""
        answer = self._connection.get(f"jobs/{segment(job_id)}/slides")
        return parse_answer(RootModel[list[StudySlide]], answer).root

    def compare(self, job_id: str, against: str) -> PairedComparison:
        """Test whether two studies' scores differ, on the patients that both held out."""
        answer = self._connection.get(f"jobs/{segment(job_id)}/comparison", params={"against": against})
        return parse_answer(PairedComparison, answer)

    def review(self, cohort_id: str, *, study: str | None = None, limit: int = 50) -> ReviewQueue:
        """Return the unanswered tiles that a training job, by default the newest, is least sure of."""
        query = {"limit": limit, **({"study": study} if study else {})}
        return parse_answer(ReviewQueue, self._connection.get(f"{_address(cohort_id)}/review", params=query))

    def predictions(self, job_id: str) -> "pd.DataFrame":
        """Return a finished study's predictions.csv. Names and labels stay text, even "007" and "None"."""
        import pandas as pd

        content = io.BytesIO(self._connection.get(f"jobs/{segment(job_id)}/predictions.csv").content)
        as_text = dict.fromkeys(_TEXT_COLUMNS, str)
        return pd.read_csv(content, dtype=as_text, keep_default_na=False, na_values=[""])


def _address(cohort_id: str) -> str:
    return f"cohorts/{segment(cohort_id)}"
