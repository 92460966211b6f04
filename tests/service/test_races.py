"""Requests that meet on one slide each get a plain answer, and leave the catalog whole."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.service.gateway import summary_of

RIVALS = {
    "analyse again": ("POST", "/slides/{slide_id}/jobs", {202, 404}),
    "retry": ("POST", "/jobs/{ended_id}/retry", {202, 404}),
    "cancel": ("POST", "/jobs/{job_id}/cancel", {200, 404}),
    "delete": ("DELETE", "/slides/{slide_id}", {204, 404}),
    "list": ("GET", "/slides?sort=probability", {200}),
}


def at_once(*calls):
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        return call()

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


@pytest.mark.parametrize("rival", RIVALS)
def test_a_request_that_races_a_delete_wins_or_finds_nothing(either, rival):
    method, path, allowed = RIVALS[rival]

    def race():
        ended = either.add()
        either.succeed(either.leases.claim("worker"), summary_of())
        ids = either.http.post(f"/slides/{ended['slide_id']}/jobs").json()
        return at_once(
            lambda: either.http.delete(f"/slides/{ids['slide_id']}").status_code,
            lambda: either.http.request(method, path.format(**ids, ended_id=ended["job_id"])).status_code,
        )

    for _ in range(6):
        deleting, other = race()
        assert other in allowed
        assert sorted([deleting, other]) == [204, 404] if rival == "delete" else deleting == 204
        assert either.http.get("/jobs").json()["total"] == 0


def test_a_job_that_succeeds_as_its_slide_is_deleted_leaves_nothing(either):
    def race():
        slide_id, lease = either.add()["slide_id"], either.leases.claim("worker")
        return at_once(
            lambda: either.http.delete(f"/slides/{slide_id}"), lambda: either.succeed(lease, summary_of())
        )

    assert [race()[0].status_code for _ in range(6)] == [204] * 6
    assert either.http.get("/slides/counts").json()["calls"] == {}
