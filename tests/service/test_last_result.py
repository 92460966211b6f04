"""A slide keeps its last good result in lists, filters and counts."""

import pytest

from milscope.catalog.tables import SlideRecord
from milscope.schemas.api import Summary
from milscope.schemas.base import Notice
from milscope_service.resources.matching import _Slides
from tests.service.gateway import summary_of


def again(gateway, slide_id, **options):
    return gateway.http.post(f"/slides/{slide_id}/jobs", json=options).json()["job_id"]


@pytest.mark.parametrize("status", ["queued", "failed", "cancelled"])
def test_a_newer_job_with_no_result_does_not_hide_it(either, status):
    first = either.add()
    either.succeed(either.leases.claim("worker"), summary_of(0.9, "tumour", ["blur"]))
    newer = again(either, first["slide_id"], model="other")
    if status == "failed":
        either.leases.fail(either.leases.claim("worker"), Notice(code="no_tissue", message="None."))
    if status == "cancelled":
        lease = either.leases.claim("worker")
        either.http.post(f"/jobs/{newer}/cancel")
        assert not either.succeed(lease, summary_of(0.1, "normal"))
    [slide] = either.slides(call="tumour", warning="blur", model="tiny", status=status)
    assert (slide["job"]["id"], slide["result_job"]["id"]) == (newer, first["job_id"])
    assert slide["result_job"]["summary"]["probability"] == 0.9
    assert either.slides(call="tumour", model="other") == []
    counts = either.http.get("/slides/counts").json()
    assert (counts["calls"], counts["no_call"], counts["statuses"][status]) == ({"tumour": 1}, 0, 1)


def test_a_study_does_not_take_the_pixel_size_of_a_job_that_was_given_up(either):
    def pixel_size():
        with either.catalog.statements() as session:
            return _Slides(session, ["a"]).matched(session.get(SlideRecord, slide_id), either.settings).mpp

    slide_id = either.add(name="a.svs", mpp=0.25)["slide_id"]
    either.succeed(either.leases.claim("worker"), summary_of())
    mistyped = again(either, slide_id, mpp=2.5)
    assert pixel_size() == 2.5
    either.http.post(f"/jobs/{mistyped}/cancel")
    assert pixel_size() == 0.25


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_the_newer_of_two_results_is_listed_whichever_ends_first(either, order):
    again(either, either.add()["slide_id"], model="other")
    leases = [either.leases.claim("worker") for _ in range(2)]
    for index in order:
        either.succeed(leases[index], [summary_of(0.9, "tumour"), summary_of(0.1, "normal")][index])
    [slide] = either.slides(call="normal", model="other", sort="probability")
    assert slide["result_job"]["id"] == leases[1].job_id


def test_numbers_and_risks_sort_apart_and_a_number_is_no_call_to_filter_by(either):
    def outcome(prediction, **figure):
        return Summary(prediction=prediction, probabilities={}, tile_count=1, warnings=[], **figure)

    summaries = {"old": outcome("70", value=70), "young": outcome("9", value=9), "class": summary_of()}
    summaries |= {"high": outcome("high risk", risk=1.5), "low": outcome("low risk", risk=-2)}
    for name, summary in summaries.items():
        either.add(name=name)
        either.succeed(either.leases.claim("worker"), summary)

    def names(**query):
        return [slide["name"] for slide in either.slides(**query)]

    assert names(sort="value", limit=2) == ["young", "old"]
    assert names(sort="-risk", limit=2) == ["high", "low"]
    assert names(sort="probability", limit=1) == ["class"]
    assert names(call="70") == names(no_call=True) == []
    assert either.slides(search="old")[0]["result_job"]["summary"]["value"] == 70
    counts = either.http.get("/slides/counts").json()
    assert (counts["calls"], counts["no_call"]) == ({"high risk": 1, "low risk": 1, "tumour": 1}, 0)
