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


@pytest.mark.parametrize("mode", schemathesis.GenerationMode)
def test_schemathesis_finds_no_server_error(lab_gateway, slide, mode):
    """On PostgreSQL, which refuses more values than SQLite does."""
    schemathesis.serializer.alias("application/offset+octet-stream", "application/octet-stream")
    schema = schemathesis.openapi.from_dict(lab_gateway.http.get("/openapi.json").json())
    schema = schema.exclude(path="/ready")  # with no worker it rightly answers 503
    operations = [result.ok() for result in schema.get_all_operations()]
    assert len(operations) > 30
    for operation in operations:
        if mode.is_positive or any(operation.iter_parameters()):
            known = lab_gateway.submit(slide)
            lab_gateway.http.post(f"/jobs/{known['job_id']}/cancel")
            probe(lab_gateway, operation, mode, known)


def probe(gateway, operation, mode, known):
    @settings(max_examples=6, suppress_health_check=list(HealthCheck), phases=[Phase.generate])
    @given(case=operation.as_strategy(generation_mode=mode), is_known=st.booleans())
    def check(case, is_known):
        if is_known:
            case.path_parameters |= {name: known[name] for name in known.keys() & case.path_parameters.keys()}
        case.call_and_validate(
            base_url=gateway.url,
            headers={"Authorization": gateway.http.headers["Authorization"], "Tus-Resumable": "1.0.0"},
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
