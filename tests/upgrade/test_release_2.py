"""What users stored with release 0.2.0 opens whole, and answers as it did."""

import re
import threading
from contextlib import closing

import pytest

from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_worker.runner import JobRunner
from tests.running_service import api_client, wait_until
from tests.service.gateway import running_gateway
from tests.upgrade.conftest import without_waiting
from tests.upgrade.test_release_1 import without_new_fields

REMARK, MISTAKES = "ask Dr Müller", ("O'Neil & 9.svs", "case 8.svs")  # as in make_release_2.py


@pytest.fixture(params=["sqlite", "postgresql"])
def release(request, unpack_release):
    release = unpack_release(request.param, release=2)
    with running_gateway(default_model="trained", **release.settings) as release.gateway:
        yield release


def test_the_cohort_its_studies_their_results_and_the_annotations_are_as_before(release):
    with api_client(release.gateway.url, release.answers["token"]) as http:
        for path, old in release.answers["json"].items():
            answer = http.get(path).raise_for_status().json(object_hook=without_waiting)
            assert without_new_fields(answer, old) == old, path
        for kind, study in release.answers["studies"].items():
            [folder] = release.gateway.folder.results(study).iterdir()
            for name in ["predictions.csv", *["report.html", "report.json"] * (kind != "analyse")]:
                assert http.get(f"/jobs/{study}/{name}").content == (folder / name).read_bytes()
            result = http.get(f"/jobs/{study}/slides").json()[-1]["job_id"]
            assert http.get(f"/jobs/{result}/maps/attention.png").headers["Content-Type"] == "image/png"


def test_an_old_report_is_drawn_again_without_a_deleted_slide(release):
    gateway, study = release.gateway, release.answers["studies"]["train"]
    before, figures = (gateway.http.get(f"/jobs/{study}/report.{it}") for it in ("html", "json"))
    assert REMARK in before.text
    for slide in gateway.slides():
        if slide["name"] in (MISTAKES[0], "case 1.svs"):  # the second has the annotations
            gateway.http.delete(f"/slides/{slide['id']}").raise_for_status()

    after = gateway.http.get(f"/jobs/{study}/report.html").text
    assert f"<b>{MISTAKES[1]}</b><br>Labelled tumour, called normal" in after
    assert after.count("The whole slide") == before.text.count("The whole slide") - 1 == 1
    assert set(re.findall('src="(.*?)"', after)) < set(re.findall('src="(.*?)"', before.text))
    assert after.count("image/svg") == before.text.count("image/svg")
    assert gateway.http.get(f"/jobs/{study}/report.json").json()["scores"] == figures.json()["scores"]
    traces = [text.encode() for text in (REMARK, "Neil", "case 1.svs")]
    assert [it for it in gateway.files("results") if any(map(it.read_bytes().count, traces))] == []


def test_a_queued_study_scores_the_distilled_model_as_that_release_did(unpack_release):
    release = unpack_release("sqlite", release=2)
    queued, distilled = release.answers["queued"], release.answers["studies"]["distil"]
    with running_gateway(**release.settings) as gateway, closing(IsolatedAnalyser(gateway.settings)) as child:
        runner = JobRunner(gateway.settings, gateway.catalog, child, "test", threading.Event())
        wait_until(lambda: runner.run_waiting_jobs() or gateway.job(queued)["ended_at"])
        scored = gateway.http.get(f"/jobs/{queued}/slides").raise_for_status().json()
        computation = gateway.job(scored[0]["job_id"])["result"]["provenance"]["computation"]
    old = {it["slide"]: it for it in release.answers["json"][f"/jobs/{distilled}/slides"] if it["is_scored"]}
    assert computation["reused_tiles"] == computation["exact_tiles"]
    assert {it["slide"]: it["probabilities"] for it in scored} == {
        name: pytest.approx(it["probabilities"], abs=1e-5) for name, it in old.items()
    }
