import pytest
from prometheus_client.parser import text_string_to_metric_families
from redis import Redis

from milscope.catalog.workers import announce_worker, withdraw_worker
from milscope_service.ingest import new_slides
from tests.running_service import wait_until
from tests.service.gateway import problem_of


@pytest.fixture
def cached(lab_gateway, redis, slide):
    """The id of a slide that has a picture in the cache, and a way to list the cache."""
    slide_id = lab_gateway.submit(slide)["slide_id"]
    with Redis.from_url(redis.url) as client:
        wait_until(
            lambda: lab_gateway.http.get(f"/slides/{slide_id}/thumbnail.jpg") and client.keys(f"*{slide_id}*")
        )
        yield slide_id, lambda: client.keys(f"*{slide_id}*")


@pytest.fixture
def a_worker(lab_gateway):
    announce_worker(lab_gateway.catalog, "worker", alive_seconds=600)
    yield
    withdraw_worker(lab_gateway.catalog, "worker")


def test_deleting_a_slide_erases_its_cache_entries(lab_gateway, cached):
    slide_id, keys = cached
    lab_gateway.http.delete(f"/slides/{slide_id}")
    assert keys() == []


def test_a_frozen_redis_delays_only_the_erasing_of_its_entries(lab_gateway, cached, redis):
    slide_id, keys = cached
    redis.freeze()
    try:
        assert lab_gateway.http.get(f"/slides/{slide_id}/thumbnail.jpg").status_code == 200
        assert lab_gateway.http.delete(f"/slides/{slide_id}").status_code == 204
        assert lab_gateway.files() == []
    finally:
        redis.thaw()
    wait_until(lambda: not keys(), seconds=20)


@pytest.mark.usefixtures("a_worker")
def test_an_upload_is_accepted_while_redis_is_down_and_announced_when_it_returns(lab_gateway, redis):
    redis.kill()
    try:
        assert lab_gateway.send().status_code == 202
        checks = lab_gateway.http.get("/ready").json()["checks"]
    finally:
        redis.start()
    assert [name for name, check in checks.items() if not check["ok"]] == ["broker"]
    with Redis.from_url(redis.url) as client:
        assert wait_until(lambda: client.llen("milscope")) == 1
    assert lab_gateway.http.get("/ready").json()["ready"]


def test_a_worker_can_still_be_woken_after_redis_missed_its_acknowledgement(lab_gateway, redis):
    broker = lab_gateway.service.broker
    broker.wake(1)
    with broker.celery.connection_for_read() as connection:
        channel = connection.default_channel
        channel.basic_qos(prefetch_count=1)
        message = channel.basic_get("milscope")
        redis.freeze()
        try:
            message.ack()
        finally:
            redis.thaw()
        assert channel.qos.can_consume()


def test_without_its_catalog_the_gateway_says_so_and_then_recovers(lab_gateway, postgres):
    job_id = lab_gateway.add()["job_id"]
    postgres.kill()
    try:
        assert problem_of(lab_gateway.http.get(f"/jobs/{job_id}")) == (503, "unavailable")
        assert problem_of(lab_gateway.send(b"other pixels")) == (503, "unavailable")
        assert problem_of(lab_gateway.http.get("/ready")) == (503, "unavailable")
        assert "milscope_catalog_up 0" in lab_gateway.http.get("/metrics").text
        assert lab_gateway.http.get("/health").status_code == 200
    finally:
        postgres.start()
    assert lab_gateway.job(job_id)["status"] == "queued"
    assert len(lab_gateway.files()) == 1


def test_pixels_stored_just_before_a_crash_are_erased(gateway, monkeypatch):
    def crash(*_):
        assert gateway.files("slides")
        raise RuntimeError("a secret of the server")

    monkeypatch.setattr(new_slides, "_add_with_job", crash)
    response = gateway.send()
    assert problem_of(response) == (500, "internal_error")
    assert "secret" not in response.text
    wait_until(lambda: not gateway.files(), seconds=20)


def test_what_the_catalog_never_knew_is_left_alone(gateway):
    trained = gateway.folder.features("f" * 64)
    trained.mkdir()
    gateway.http.delete(f"/slides/{gateway.add()['slide_id']}")
    assert trained.exists()
    trained.rmdir()


def test_readiness_names_a_missing_worker(gateway):
    response = gateway.http.get("/ready")
    assert problem_of(response) == (503, "unavailable")
    assert [name for name, check in response.json()["checks"].items() if not check["ok"]] == ["workers"]


def test_metrics_count_jobs_and_requests_by_route(either):
    either.job(either.add()["job_id"])
    families = text_string_to_metric_families(either.http.get("/metrics").text)
    values = {(s.name, *sorted(s.labels.values())): s.value for family in families for s in family.samples}
    assert values["milscope_jobs", "queued"] == 1
    assert values["milscope_request_seconds_count", "/jobs/{job_id}", "200", "GET"] >= 1
