"""A kind of job needs only a handler: no slide, and no change to the runner or the catalog."""

import threading

import pytest
import sqlalchemy as sa

from milscope.catalog.leases import Success
from milscope.catalog.tables import JobRecord
from milscope.schemas.base import Schema
from milscope_worker.attempt import Handler
from milscope_worker.handlers import HANDLERS
from milscope_worker.runner import JobRunner
from tests.service.gateway import problem_of


class Total(Schema):
    total: int


class Add(Handler):
    def run(self, job, out):
        (out / "total.txt").write_text(str(total := sum(job.payload["terms"])))
        return Success(Total(total=total), len(job.payload["terms"]))


@pytest.fixture
def family(either, monkeypatch):
    """The queued jobs "whole" and "part", of the kind "add"."""
    monkeypatch.setitem(HANDLERS, "add", Add)
    for job_id, parent_id in [("whole", None), ("part", "whole")]:
        with either.catalog.transaction() as session:
            session.add(JobRecord(id=job_id, kind="add", payload={"terms": [1, 2, 4]}, parent_id=parent_id))
    yield either
    with either.catalog.transaction() as session:
        session.execute(sa.delete(JobRecord).filter_by(id="whole"))
        assert session.get(JobRecord, "part") is None


def test_it_is_cancelled_or_run_like_any_other(family, monkeypatch, tmp_path):
    monkeypatch.setattr(family.folder, "results", lambda owner_id: tmp_path / owner_id)
    assert family.http.post("/jobs/part/cancel").json()["status"] == "cancelled"
    JobRunner(family.settings, family.catalog, None, "test", threading.Event()).run_waiting_jobs()
    job = family.job("whole")
    assert (job["kind"], job["status"], job["progress"]["done"]) == ("add", "succeeded", 3)
    assert (tmp_path / "whole/whole-1/total.txt").read_text() == "7"
    assert problem_of(family.http.get("/jobs/whole/tiles.csv")) == (409, "conflict")


def test_it_is_listed_only_when_asked_for(family):
    def listed(**query):
        return [job["id"] for job in family.http.get("/jobs", params=query).json()["items"]]

    analysis = family.add()["job_id"]
    assert listed() == [analysis]
    assert listed(kind="add") == ["part", "whole"]
    assert listed(kind="any") == [analysis, "part", "whole"]
    assert listed(kind="any", parent_id="whole") == ["part"]
