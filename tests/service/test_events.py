"""Many event streams at once, which share their looks at the catalog."""

import json
from contextlib import ExitStack

from milscope_service.resources import job_watch
from tests.running_service import api_client


def statuses(streams, http, job_id):
    lines = streams.enter_context(http.stream("GET", f"/jobs/{job_id}/events")).iter_lines()
    return (json.loads(line.removeprefix("data:"))["status"] for line in lines if line.startswith("data:"))


def test_each_stream_hears_of_its_own_job_only(gateway, monkeypatch):
    monkeypatch.setattr(job_watch, "_IDS_IN_A_QUERY", 2)
    cancelled, deleted, claimed = gateway.add(), gateway.add(), gateway.add(priority=1)
    with ExitStack() as streams:
        jobs = (cancelled, cancelled, deleted, claimed)
        heard = [statuses(streams, gateway.http, job["job_id"]) for job in jobs]
        assert list(map(next, heard)) == ["queued"] * 4
        gateway.http.post(f"/jobs/{cancelled['job_id']}/cancel").raise_for_status()
        gateway.http.delete(f"/slides/{deleted['slide_id']}").raise_for_status()
        assert list(map(list, heard[:3])) == [["cancelled"], ["cancelled"], []]
        gateway.leases.claim("worker")
        assert next(heard[3]) == "running"


def test_a_stream_ends_when_its_token_is_revoked(gateway):
    job_id, tokens = gateway.add()["job_id"], gateway.service.tokens
    with api_client(gateway.url, tokens.create("follower")) as http, ExitStack() as streams:
        heard = statuses(streams, http, job_id)
        assert next(heard) == "queued"
        tokens.revoke("follower")
        assert list(heard) == []
