"""What users stored with the first release opens whole, and answers as it did."""

import csv
import io
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_worker.runner import JobRunner
from tests.pipelines.studies.commands import milscope
from tests.running_service import api_client
from tests.service.gateway import running_gateway

FINISHED = ("trained", "imported", "normal", "outlined")


@pytest.fixture(scope="module", params=["sqlite", "postgresql"])
def release(request, unpack_release):
    release = unpack_release(request.param)
    with running_gateway(**release.settings) as release.gateway:
        yield release


def get(release, job_name, path):
    job_id = release.answers["jobs"][job_name]["id"]
    return release.gateway.http.get(f"/jobs/{job_id}/{path}").raise_for_status()


def without_new_fields(answer, old):
    """The answer, less the fields that the API has gained since it answered `old`."""
    if isinstance(old, dict) and isinstance(answer, dict):
        return {key: without_new_fields(answer[key], old[key]) for key in answer.keys() & old.keys()}
    if isinstance(old, list) and isinstance(answer, list) and len(old) == len(answer):
        return list(map(without_new_fields, answer, old))
    return answer


def test_the_slides_are_listed_as_before_to_an_old_token(release):
    with api_client(release.gateway.url, release.answers["token"]) as http:
        page = http.get("/slides").json()
    assert without_new_fields(page, release.answers["slides"]) == release.answers["slides"]


def test_the_old_slides_are_found_and_sorted_by_their_last_results(release):
    def names(**query):
        return [slide["name"] for slide in release.gateway.slides(**query)]

    assert names(search="muller", call="atypical", model="imported", warning="any") == ["Müller 101.svs"]
    assert names(search="case", sort="name") == ["case 2.svs", "case 10.svs"]
    assert names(sort="-probability") == ["Müller 101.svs", "case 10.svs", "case 2.svs", "notes.svs"]
    assert names(call="normal", status="cancelled") == ["case 2.svs"]


def test_every_job_is_as_before_and_every_result_identical(release):
    for old in release.answers["jobs"].values():
        job = release.gateway.job(old["id"])
        assert without_new_fields(job, old) == old
        assert job["result"] == old["result"]


@pytest.mark.parametrize("name", FINISHED)
def test_an_old_result_has_its_layers_and_its_table(release, name):
    def identities(layers):
        return [(layer["name"], layer["kind"], layer["class_name"], layer["branch"]) for layer in layers]

    assert identities(get(release, name, "layers").json()) == identities(release.answers["layers"][name])
    rows = list(csv.DictReader(io.StringIO(get(release, name, "tiles.csv").text)))
    old_rows = list(csv.DictReader(io.StringIO(release.answers["tiles.csv"][name])))
    for row in rows:  # the first release wrote seven digits of each score
        scores = [name for name in row if name.startswith(("attention", "prob_")) and row[name]]
        row |= {name: f"{float(np.float32(row[name])):.7g}" for name in scores}
    assert without_new_fields(rows, old_rows) == old_rows


def test_an_old_result_is_drawn(release):
    picture = Image.open(io.BytesIO(get(release, "trained", "maps/prob_tumour.png").content))
    assert picture.width >= 384
    assert get(release, "imported", "model").json()["classes"] == ["benign", "atypical", "malignant"]


def test_old_models_give_their_old_probabilities_from_the_stored_features(unpack_release, monkeypatch):
    release = unpack_release("sqlite")
    old = release.answers["jobs"]
    monkeypatch.setenv("HF_HUB_CACHE", str(release.root / "hub"))  # for the analysis process
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    milscope(release.root / "data", "models", "import", release.root / "exported.milscope", "--name", "copy")
    with (
        running_gateway(**release.settings) as gateway,
        closing(IsolatedAnalyser(gateway.settings)) as analyser,
    ):
        same_as = {old["queued"]["id"]: "outlined"}
        for name, model in [("trained", "trained"), ("trained", "copy"), ("imported", "imported")]:
            sent = gateway.http.post(f"/slides/{old[name]['slide_id']}/jobs", json={"model": model})
            same_as[sent.json()["job_id"]] = name
        same_as[gateway.http.post(f"/jobs/{old['cancelled']['id']}/retry").json()["job_id"]] = "normal"
        JobRunner(gateway.settings, gateway.catalog, analyser, "test", threading.Event()).run_waiting_jobs()
        for job_id, name in same_as.items():
            job, expected = gateway.job(job_id), old[name]["result"]
            assert job["error"] is None
            assert job["result"]["probabilities"] == pytest.approx(expected["probabilities"], abs=1e-5)
            assert job["result"]["tile_count"] == expected["tile_count"]
            assert job["result"]["provenance"]["computation"]["reused_tiles"] == expected["tile_count"]
