import re
from contextlib import suppress
from unittest import SkipTest

import pytest
import schemathesis
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from hypothesis.errors import Unsatisfiable
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import content_type_conformance, response_schema_conformance

from tests.service.gateway import problem_of
from tests.service.stock import TUS, stock

LISTS = ("/slides", "/slides/counts", "/slides/summary.csv", "/jobs?kind=any", "/cohorts", "/models")


@pytest.mark.timeout(3600)
def test_generated_requests_cause_no_server_error_and_leave_every_list_readable(
    lab_gateway, slide, pytestconfig
):
    """On PostgreSQL, which refuses more values than SQLite does."""
    http = lab_gateway.http
    schemathesis.serializer.alias("application/offset+octet-stream", "application/octet-stream")
    schema = schemathesis.openapi.from_dict(http.get("/openapi.json").json())
    schema = schema.exclude(path="/ready")  # with no worker it rightly answers 503
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 50
    known = stock(lab_gateway, http, slide, "known")
    for operation in sorted(operations, key=lambda it: it.method == "delete"):
        if operation.method == "delete":
            known = stock(lab_gateway, http, slide, "known")
        for mode in schemathesis.GenerationMode:
            if mode.is_positive or any(operation.iter_parameters()) or operation.body:
                probe(lab_gateway, operation, mode, known, pytestconfig.getoption("requests"))
        if operation.method not in ("get", "head"):
            cohorts = [f"/cohorts/{it['id']}" for it in http.get("/cohorts").json()["items"]]
            for path in (*LISTS, *cohorts, *(f"{it}/jobs" for it in cohorts)):
                assert http.get(path).status_code == 200, f"{path} after {operation.label}"


def probe(gateway, operation, mode, known, count):
    @settings(max_examples=count, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(
        case=operation.as_strategy(generation_mode=mode),
        ids=st.sampled_from(["slide's", "study's", "made up"]),
    )
    def check(case, ids):
        real = {"slide's": known, "study's": known | {"job_id": known["study_id"]}, "made up": {}}[ids]
        case.path_parameters |= {name: real[name] for name in real.keys() & case.path_parameters.keys()}
        case.call_and_validate(
            base_url=gateway.url,
            headers={"Authorization": gateway.http.headers["Authorization"], **TUS},
            checks=[not_a_server_error, content_type_conformance, response_schema_conformance],
        )

    with suppress(Unsatisfiable, SkipTest):  # no value of this route's parameters is invalid
        check()


def test_the_docs_page_loads_nothing_from_elsewhere(gateway):
    addresses = re.findall(r'(?:src|href)="([^"]+)"', gateway.http.get("/docs").text)
    assert "docs/start.js" in addresses
    assert not [address for address in addresses if "//" in address]


def test_unknown_routes_and_methods_are_problems_too(gateway):
    assert problem_of(gateway.http.get("/nothing")) == (404, "not_found")
    assert problem_of(gateway.http.put("/slides")) == (405, "invalid_input")
    broken = gateway.http.post("/slides/register", content="{", headers={"Content-Type": "application/json"})
    assert problem_of(broken) == (422, "invalid_input")


@pytest.mark.parametrize(
    ("path", "request_parts", "detail"),
    [
        ("/slides/a/jobs", {"json": {"mpp": 250}}, "`mpp` must be at most 100."),
        ("/slides/a/jobs", {"json": {"mpp": 0}}, "`mpp` must be at least 0.02."),
        ("/slides/a/jobs", {"json": {"precision": "quick"}}, "`precision` must be 'exact' or 'fast'."),
        ("/slides/a/jobs", {"json": {"priority": 1.5}}, "`priority` must be a whole number."),
        ("/slides/a/jobs", {"json": {"outline": "ink"}}, "`outline` must be a JSON object."),
        ("/slides/a/jobs", {"json": []}, "The body must be a JSON object."),
        ("/slides/register", {}, "The body is missing."),
        (
            "/slides/register",
            {"json": {"{file}": "a.svs"}},
            "`path` is missing. `{file}` is not an option here. The page /docs lists the options.",
        ),
        (
            "/slides",
            {"files": {"file": b"a"}, "data": {"mpp": "0,25"}},
            "`mpp` must be a number, such as 0.25.",
        ),
        (
            "/cohorts/a/jobs",
            {"json": {"kind": "train", "name": "my model"}},
            "`name` must be up to 64 letters, digits and . _ -, and start with a letter or a digit.",
        ),
        ("/cohorts/a/jobs", {"json": {"kind": "train", "name": "a", "heads": 5}}, "`heads` must be a list."),
        ("/slides?offset=9999999999", None, "`offset` must be at most 1,000,000,000."),
        ("/slides?no_call=perhaps", None, "`no_call` must be true or false."),
    ],
)
def test_a_usual_mistake_gets_a_plain_sentence(gateway, path, request_parts, detail):
    response = gateway.http.get(path) if request_parts is None else gateway.http.post(path, **request_parts)
    assert (response.status_code, response.json()["detail"]) == (422, detail)


def test_json_sent_as_a_form_is_told_what_it_lacks(gateway):
    response = gateway.http.post("/slides/register", data={'{"path": "/a.svs"}': ""})
    assert "Content-Type: application/json" in response.json()["detail"]


def test_a_damaged_model_does_not_hide_the_others(gateway):
    card = gateway.folder.models / "damaged" / "model.json"
    card.parent.mkdir()
    card.write_text("{")
    names = {card["name"] for card in gateway.http.get("/models").json()["items"]}
    assert {"tiny", "other"} <= names - {"damaged"}
