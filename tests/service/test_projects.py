"""A token reaches its own projects, and learns nothing of the others."""

import re
from contextlib import ExitStack
from types import SimpleNamespace

import pytest
import sqlalchemy as sa
from click.testing import CliRunner
from sqlalchemy.orm import aliased

from milscope import Client
from milscope.catalog.scope import Scope
from milscope.catalog.tables import Record, new_id
from milscope.storage.buckets import copy_folder
from milscope.storage.data_folder import compiled_mark
from milscope.storage.scratch import holding_features
from milscope_cli.main import main
from tests.drawing import draw_tissue, write_svs
from tests.running_service import Api, api_client
from tests.service.gateway import problem_of
from tests.service.stock import TUS, stock

# Enough for each route to get as far as looking for what its path names.
QUERIES = {
    "region.jpg": "x=0&y=0&width=9&height=9",
    "likeness": "tile=0",
    "similar-tiles": "tile=0",
    "comparison": "against={job_id}",
}
BODIES = {
    "edit_annotations": {"revision": 1},
    "replace_annotations": [],
    "change_cohort": {"name": "taken"},
    "correct_labels": {"labels": [{"slide": "a", "label": "b"}]},
    "start_study": {"kind": "analyse"},
}
LISTS = ("slides?sort=probability&probability_of=tumour", "slides?status=succeeded", "jobs?kind=any")
with_redis = pytest.mark.parametrize("either", ["lab_gateway"], indirect=True)


@pytest.fixture
def token_for():
    """Makes a client whose token reaches these projects."""
    with ExitStack() as stack:

        def client(gateway, *projects):
            token = gateway.service.tokens.create(new_id(), projects=projects)
            return stack.enter_context(api_client(gateway.url, token))

        yield client


@pytest.fixture
def groups(either, token_for, slide):
    """Two projects that hold the same file."""
    found = {}
    for word in ("secret", "ours"):
        http = token_for(either, f"{word} group")
        found[word] = SimpleNamespace(http=http, ids=stock(either, http, slide, word))
    return found["ours"], found["secret"]


def operations(http):
    for path, methods in http.get("/openapi.json").json()["paths"].items():
        for method, operation in methods.items():
            yield method.upper(), path, operation["operationId"]


def ask(http, method, path, operation, ids):
    """The status and the body of the answer, with the ids taken out."""
    url = f"{path.format(**ids)}?{QUERIES.get(path.rpartition('/')[2], '').format(**ids)}"
    headers = TUS | {"Upload-Offset": "0"}
    if operation == "append_to_upload":
        headers["Content-Type"] = "application/offset+octet-stream"
    answer = http.request(method, url, json=BODIES.get(operation), headers=headers)
    return answer.status_code, answer.text.replace(ids["name"], "")


def view_of(http, ids):
    """All that a token is told by the routes that name nothing, or that search other slides."""
    paths = [path for method, path, _ in operations(http) if method == "GET" and "{" not in path]
    paths += [*LISTS, f"jobs/{ids['job_id']}/similar-tiles?tile=0"]
    return {path: http.get(path).text for path in paths if path != "/ready"}


@with_redis
def test_every_route_answers_another_projects_ids_as_it_does_those_that_never_were(either, groups):
    ours, theirs = groups
    named = {"project_name": "secret group", "token_name": theirs.http.get("/session").json()["name"]}
    made_up = {name: new_id() for name in (*theirs.ids, *named)} | {
        "layer": "attention",
        "level": 5,
        "column": 0,
        "row": 0,
    }
    before, walked = view_of(theirs.http, theirs.ids), 0
    for method, path, operation in operations(ours.http):
        for job in ("job_id", "study_id") if "{job_id}" in path else ("job_id",) if "{" in path else ():
            ids = theirs.ids | named | {"job_id": theirs.ids[job]}
            if method == "GET" and not path.endswith(".dcm"):  # which also fills every cache
                ask(theirs.http, method, path, operation, ids)
            status, body = ask(ours.http, method, path, operation, ids)
            assert (status, body) == ask(ours.http, method, path, operation, made_up), operation
            assert status in (403, 404) or "unknown_model" in body, operation
            walked += 1
    assert walked > 60
    assert view_of(theirs.http, theirs.ids) == before


def test_nothing_that_a_token_is_told_depends_on_another_project(either, groups, token_for, tmp_path):
    ours, theirs = groups
    before = view_of(ours.http, ours.ids)
    assert "secret" not in str(before)
    assert [ours.http.get(path).json()["total"] for path in LISTS] == [1, 1, 2]

    stock(either, theirs.http, write_svs(tmp_path / "b.svs", draw_tissue(600, 500)), "secret-2")
    assert view_of(ours.http, ours.ids) == before
    assert "secret-2" in view_of(theirs.http, theirs.ids)[f"jobs/{theirs.ids['job_id']}/similar-tiles?tile=0"]
    for name, row_id in theirs.ids.items():
        if name in ("slide_id", "study_id"):
            query = {"slide_id" if name == "slide_id" else "parent_id": row_id, "kind": "any"}
            assert ours.http.get("/jobs", params=query).json()["total"] == 0
    for project in ("secret group", "absent"):
        assert problem_of(ours.http.get("/slides", params={"project": project})) == (404, "not_found")
    table = f"slide,label\nsecret,a\n{theirs.ids['slide_id']},b\nours,c\n"
    for cohort in (
        Api(ours.http).add_cohort(table),
        either.http.post("/cohorts?project=ours group", files={"table": ("a.csv", table)}).json(),
    ):
        assert [slide["status"] for slide in cohort["slides"]] == ["missing", "missing", "slide"]
        assert cohort["project"] == "ours group"
    again = either.http.post(f"/slides/{ours.ids['slide_id']}/jobs", json={"model": "secret"})
    assert problem_of(again) == (422, "unknown_model")


@with_redis
def test_a_query_of_any_table_with_patients_data_finds_only_its_scopes_rows(either, groups):
    shared = {"workers", "tokens", "browser_sessions", "removals"}
    for record in Record.__subclasses__():
        if record.__tablename__ not in shared:
            for table in (record, aliased(record)):
                counts = []
                for scope in (Scope(), Scope(("ours group",)), Scope(("nobody",))):
                    with either.catalog.within(scope).statements() as session:
                        counts.append(session.scalar(sa.select(sa.func.count()).select_from(table)))
                assert counts[0] > counts[1] > counts[2] == 0, record


@with_redis
def test_deleting_one_projects_copy_leaves_the_others_whole(either, groups):
    ours, theirs = groups
    pixels, features = either.files("slides"), either.files("features")
    ours.http.delete(f"/slides/{ours.ids['slide_id']}").raise_for_status()
    assert (either.files("slides"), either.files("features")) == (pixels, features)
    for path in (
        "slides/{slide_id}/thumbnail.jpg",
        "jobs/{job_id}/likeness?tile=0",
        "jobs/{study_id}/slides",
    ):
        theirs.http.get(path.format(**theirs.ids)).raise_for_status()
    theirs.http.delete(f"/slides/{theirs.ids['slide_id']}").raise_for_status()
    assert (len(pixels), either.files("slides", "features")) == (1, [])


def test_a_token_with_several_projects_says_where_things_go(gateway, token_for, slide):
    both = token_for(gateway, "lung", "Skin")
    assert "lung" in both.post("/slides", files={"file": b"a"}).json()["detail"]
    token = both.headers["Authorization"].split()[1]
    with Client(gateway.url, token, project="Skin") as client:
        assert client.job(client.submit(slide).job_id).model == "lymph-node"  # not another project's default
    gateway.add()
    assert [it.get("project") for it in gateway.slides()] == [None, "Skin"]
    assert [len(gateway.slides(project=name)) for name in ("lung", "Skin", "default")] == [0, 1, 1]
    assert token_for(gateway, "skin").get("/slides").json()["total"] == 1


def test_projects_may_use_one_name_for_their_models(gateway, token_for):
    lung, skin = token_for(gateway, "lung"), token_for(gateway, "Skin")
    model = lung.get("/models/lymph-node/file").content
    lung.post("/models?name=best", content=model).raise_for_status()
    assert gateway.http.get("/models").json()["projects"]["best"] == "lung"
    assert gateway.http.get("/models/best/file").status_code == 200
    skin.post("/models?name=best", content=model).raise_for_status()
    assert problem_of(gateway.http.delete("/models/best")) == (409, "conflict")
    lung.post("/models/best/default").raise_for_status()
    gateway.http.delete("/models/best?project=Skin").raise_for_status()
    assert [http.get("/models").json()["default"] for http in (lung, skin)] == ["best", "lymph-node"]


def test_only_a_token_that_reaches_every_project_manages_them(gateway):
    made = gateway.http.post("/tokens", json={"name": "ada", "projects": ["kidney"]}).json()
    assert made["token"] not in gateway.http.get("/tokens").text
    with api_client(gateway.url, made["token"]) as ada:
        slide_id = ada.post("/slides", files={"file": b"pixels"}).json()["slide_id"]
        refused = [ada.get(path) for path in ("/tokens", "/storage", "/metrics")]
        refused += [ada.post(path, json={"name": "mine"}) for path in ("/tokens", "/projects")]
        assert [answer.status_code for answer in refused] == [403] * 5
        assert "has slides and tokens" in gateway.http.delete("/projects/kidney").json()["detail"]
        gateway.http.delete("/tokens/ada").raise_for_status()
        assert ada.get("/slides").status_code == 401
    gateway.http.delete(f"/slides/{slide_id}")
    assert [gateway.http.delete(f"/projects/{it}").status_code for it in ("kidney", "default")] == [204, 409]
    assert problem_of(gateway.http.post("/projects", json={"name": "../up"})) == (422, "invalid_input")


def test_the_commands_make_a_project_show_what_it_holds_and_prune_what_nothing_needs(gateway):
    def run(*arguments):
        return CliRunner().invoke(main, arguments, env={"MILSCOPE_DATA_DIR": str(gateway.folder.root)}).stdout

    with api_client(gateway.url, run("token", "--name", "bo", "--project", "bone").strip()) as bo:
        sha256 = bo.get(
            f"/slides/{bo.post('/slides', files={'file': bytes(5000)}).json()['slide_id']}"
        ).json()["sha256"]
    folder, mark = gateway.folder, compiled_mark(gateway.service.models.card("tiny").features.encoder)
    kept = [
        folder.features(sha256) / "a",
        folder.features("held") / "a",
        folder.compiled_encoders / "used" / mark,
    ]
    unneeded = [
        folder.features("stray") / "a",
        folder.compiled_encoders / "old" / "a",
        copy_folder(folder.root, "s3://a/b") / "a",
    ]
    for path in kept + unneeded:
        path.parent.mkdir(parents=True)
        path.write_bytes(bytes(2000))

    with holding_features(folder, ["held"]):
        assert re.search(r"bone +1 in 5.0 kB +2.0 kB", run("storage"))
        assert set(gateway.http.get("/storage").json()["unneeded"].values()) == {2000}
        assert "Removed 2.0 kB of features" in run("storage", "--prune")
    assert [path for path in kept + unneeded if path.exists()] == kept
    run("storage", "--prune")
    assert not kept[1].exists()
