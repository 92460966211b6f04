import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from milscope.catalog.leases import Leases
from milscope.catalog.workers import announce_worker, count_workers_to_wake, withdraw_worker
from milscope.schemas.base import Notice
from tests.service.gateway import problem_of, summary_of


def lapse(gateway):
    """Claim a job with a lease that is over at once, and take it back."""
    lease = Leases(gateway.catalog, lease_seconds=-1).claim("frozen")
    gateway.leases.take_back_lapsed()
    return lease


def listed(gateway):
    return gateway.slides()[0]["job"]


def test_an_urgent_job_goes_ahead_and_the_rest_keep_their_order(either):
    first, second, last, urgent = [either.add(priority=priority)["job_id"] for priority in (0, 0, -1, 5)]
    assert [either.leases.claim("worker").job_id for _ in range(4)] == [urgent, first, second, last]
    assert either.leases.claim("worker") is None


def test_racing_workers_never_share_a_job(either):
    jobs = [either.add()["job_id"] for _ in range(12)]
    with ThreadPoolExecutor(6) as pool:
        leases = list(pool.map(either.leases.claim, map(str, range(24))))
    assert sorted(lease.job_id for lease in leases if lease) == sorted(jobs)


def test_a_lease_that_is_renewed_is_kept(either):
    job_id = either.add()["job_id"]
    assert either.leases.renew(either.leases.claim("worker"), "embedding", 3, 9)
    assert either.leases.take_back_lapsed() == []
    assert either.job(job_id)["progress"] == {"stage": "embedding", "done": 3, "total": 9}


def test_a_worker_that_wakes_after_losing_its_lease_changes_nothing(either):
    either.add()
    stale = lapse(either)
    current = either.leases.claim("healthy")
    assert not either.leases.renew(stale, "embedding", 1, 2)
    assert not either.leases.hand_back(stale)
    assert not either.leases.fail(stale, Notice(code="no_tissue", message="stale"))
    assert either.succeed(current, summary_of(0.9))
    assert not either.succeed(stale, summary_of(0.1))
    assert listed(either)["summary"]["probability"] == 0.9


def test_a_worker_that_missed_the_answer_still_learns_that_it_won(either):
    either.add()
    lease = either.leases.claim("worker")
    assert [either.succeed(lease, summary_of()) for _ in range(2)] == [True, True]


def test_a_job_that_stops_three_workers_fails_with_the_reason(either):
    either.add()
    assert [lapse(either) and listed(either)["status"] for _ in range(3)] == ["queued", "queued", "failed"]
    assert listed(either)["error"]["code"] == "worker_crashed"
    assert "3 times" in listed(either)["error"]["message"]


def test_handing_a_job_back_is_not_held_against_it(either):
    either.add()
    for _ in range(4):
        either.leases.hand_back(either.leases.claim("stopping"))
    assert listed(either)["status"] == "queued"


def test_a_cancelled_job_stays_cancelled(either):
    job_id = either.add()["job_id"]
    lease = either.leases.claim("worker")
    assert [either.http.post(f"/jobs/{job_id}/cancel").json()["status"] for _ in range(2)] == [
        "cancelled"
    ] * 2
    assert not either.succeed(lease, summary_of())
    assert either.job(job_id)["status"] == "cancelled"


def test_a_job_that_has_ended_cannot_be_cancelled(gateway):
    job_id = gateway.add()["job_id"]
    gateway.succeed(gateway.leases.claim("worker"), summary_of())
    assert problem_of(gateway.http.post(f"/jobs/{job_id}/cancel")) == (409, "conflict")


def test_a_retry_is_a_new_job_with_the_same_options(either):
    old = either.add(model="other", mpp=0.5, precision="fast", priority=3)["job_id"]
    assert problem_of(either.http.post(f"/jobs/{old}/retry")) == (409, "conflict")
    either.http.post(f"/jobs/{old}/cancel")
    new = either.http.post(f"/jobs/{old}/retry").json()["job_id"]
    job = listed(either)
    assert [job[key] for key in ("id", "model", "mpp", "precision", "priority")] == [
        new,
        "other",
        0.5,
        "fast",
        3,
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (None, ("other", 0.5)),
        ({"mpp": 0.25}, ("other", 0.25)),
        ({"model": "tiny"}, ("tiny", 0.5)),
        ({"mpp": None}, ("other", None)),
    ],
)
def test_analysing_again_keeps_the_model_and_pixel_size_unless_given(gateway, options, expected):
    slide_id = gateway.add(model="other", mpp=0.5)["slide_id"]
    job = gateway.http.get(
        gateway.http.post(f"/slides/{slide_id}/jobs", json=options).headers["Location"]
    ).json()
    assert (job["model"], job["mpp"]) == expected


def test_a_queued_job_says_when_no_worker_is_alive(either):
    job_id = either.add()["job_id"]
    announce_worker(either.catalog, "worker", alive_seconds=-1)
    assert either.job(job_id)["waiting"]["code"] == "no_worker"
    announce_worker(either.catalog, "worker", alive_seconds=600)
    assert either.job(job_id)["waiting"] is None
    withdraw_worker(either.catalog, "worker")


def test_only_idle_workers_are_woken(either):
    for name in ("busy", "idle"):
        announce_worker(either.catalog, name, alive_seconds=600)
    assert count_workers_to_wake(either.catalog) == 0
    for _ in range(3):
        either.add()
    either.leases.claim("busy")
    assert count_workers_to_wake(either.catalog) == 1
    for name in ("busy", "idle"):
        withdraw_worker(either.catalog, name)


def test_events_follow_a_job_until_it_ends(gateway):
    job_id = gateway.add()["job_id"]
    steps = [
        lambda: gateway.leases.claim("worker"),
        lambda: gateway.http.post(f"/jobs/{job_id}/cancel"),
        list,
    ]
    seen = []
    with gateway.http.stream("GET", f"/jobs/{job_id}/events") as stream:
        for line in stream.iter_lines():
            if line.startswith("data:"):
                seen.append(json.loads(line.removeprefix("data:"))["status"])
                steps.pop(0)()
    assert seen == ["queued", "running", "cancelled"]
