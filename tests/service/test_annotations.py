import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sa
from shapely import Point, box

from milscope import Client
from milscope.annotations import storable
from milscope.catalog.annotations import geojson_as_of
from milscope.catalog.tables import AnnotationRecord, AnnotationRevisionRecord, new_id
from milscope.errors import MilscopeError
from milscope_service.resources import annotations
from tests.core.annotations.files import asap_xml, feature, geojson
from tests.running_service import TOKEN, api_client
from tests.service.gateway import problem_of


def region(id, label="Tumor", x=0):
    return feature(box(x, 0, x + 100, 100), id, objectType="annotation", classification={"name": label})


def labels(response):
    return {each["id"]: each["label"] for each in response.raise_for_status().json()["features"]}


def address(gateway):
    return f"/slides/{gateway.add()['slide_id']}/annotations"


def test_qupaths_file_comes_back_whole_with_its_author(either):
    url = address(either)
    sent = [
        region("a") | {"properties": {"classification": {"name": "Tumör", "color": [200, 0, 0]}}},
        feature(Point(3, 4), "b", name="mitosis", measurements={"Area": 1.5}),
    ]
    form = {"Content-Type": "application/x-www-form-urlencoded"}  # as `curl -d` sends it
    assert either.http.put(url, content=geojson(*sent).encode("utf-8-sig"), headers=form).status_code == 200
    answer = either.http.get(url)
    found = answer.json()
    assert (found["type"], found["revision"], answer.headers["ETag"]) == ("FeatureCollection", 1, '"1"')
    assert [{key: each[key] for key in sent[0]} for each in found["features"]] == json.loads(json.dumps(sent))
    assert [(each["label"], each["author"]) for each in found["features"]] == [
        ("Tumör", "MILSCOPE_TOKEN"),
        ("", "MILSCOPE_TOKEN"),
    ]
    assert either.http.put(url, json=found).json() == found


def test_features_without_usable_ids_get_lasting_ones(gateway):
    url = address(gateway)
    old = geojson(region("PathAnnotationObject"), region("PathAnnotationObject", x=200), region(None, x=400))
    first, again = (gateway.http.put(url, content=old).json() for _ in range(2))
    assert len({each["id"] for each in first["features"]}) == 3
    assert again == first


def test_a_set_replaces_only_what_its_sender_has_seen(either):
    url, put = address(either), either.http.put
    first = put(url, json=[region("a"), region("b", x=200)]).json()
    with api_client(either.url, either.service.tokens.create(name := new_id())) as colleague:
        edited = [region("a"), region("b", "Normal", x=200)]
        colleague.put(url, json=edited, headers={"If-Match": '"1"'}).raise_for_status()

    assert problem_of(put(url, json=[region("c")])) == (409, "conflict")
    assert problem_of(put(url, json=[region("c")], headers={"If-Match": '"1"'})) == (412, "conflict")
    assert name in put(url, json=first).json()["detail"]
    now = either.http.get(url).json()
    assert [(each["label"], each["author"]) for each in now["features"]] == [
        ("Tumor", "MILSCOPE_TOKEN"),
        ("Normal", name),
    ]
    assert labels(put(url, json=now | {"features": []})) == {}
    assert either.http.get(url, params={"revision": 1}).json() == first
    history = either.http.get(f"{url}/history").json()
    assert [(each["revision"], each["added"], each["removed"]) for each in history] == [
        (3, 0, 2),
        (2, 1, 1),
        (1, 2, 0),
    ]


def test_of_simultaneous_first_sets_one_is_kept_and_the_others_are_told(either):
    url = address(either)
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda id: either.http.put(url, json=[region(id)]), "abcd"))
    [kept] = [answer for answer in answers if answer.status_code != 409]
    assert labels(either.http.get(url)) == labels(kept)


@pytest.mark.parametrize(
    ("late_edit", "result"),
    [
        ({"add": [region("mine", "Normal", x=700)]}, "beside it"),
        ({"add": [region("mine", "Tumor", x=650)]}, "in agreement"),
        ({"add": [region("mine", "Normal", x=650)]}, "conflict"),
        ({"remove": ["edited"]}, "conflict"),
        ({"add": [region("edited", x=900)]}, "conflict"),
        ({"remove": ["removed"]}, "conflict"),
    ],
)
def test_edits_merge_unless_they_are_at_odds(gateway, late_edit, result):
    url = address(gateway)
    gateway.http.put(url, json=[region("edited"), region("removed", x=200)])
    first_edit = {"add": [region("edited", "Normal"), region("new", x=600)], "remove": ["removed"]}
    gateway.http.patch(url, json={"revision": 1, **first_edit}).raise_for_status()
    answer = gateway.http.patch(url, json={"revision": 1, **late_edit})
    if result == "conflict":
        assert problem_of(answer) == (409, "conflict")
        assert labels(gateway.http.get(url)) == {"edited": "Normal", "new": "Tumor"}
    else:
        assert list(labels(answer)) == ["edited", "new", "mine"]


@pytest.mark.parametrize(
    "body",
    [
        asap_xml(("_0", "", box(0, 0, 9, 9))),
        "",
        "{}",
        geojson({"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [[[0, 0], [1, 1]]]}}),
        geojson({"type": "Feature", "geometry": {"type": "Point", "coordinates": "here"}}),
        geojson(region("a", "half of \ud83d")),
        geojson(feature(Point(0, 0), deep=json.loads("[" * 300 + "]" * 300))),
    ],
    ids=["xml", "nothing", "no type", "two points", "bad point", "half a character", "deep"],
)
def test_a_bad_file_changes_nothing(gateway, body):
    url = address(gateway)
    assert problem_of(gateway.http.put(url, content=body)) == (422, "invalid_input")
    assert gateway.http.get(url).json()["revision"] == 0


def test_the_client_makes_the_same_calls(gateway, tmp_path):
    slide_id, file = gateway.add()["slide_id"], tmp_path / "case.geojson"
    file.write_text(geojson(region("a"), region("b", x=200)))
    with Client(gateway.url, TOKEN) as client:
        first = client.replace_annotations(slide_id, file)
        edited = client.edit_annotations(slide_id, first.revision, add=[region("c", x=400)], remove=["a"])
        assert [each.id for each in edited.features] == ["b", "c"]
        with pytest.raises(MilscopeError, match="You edited revision 1"):
            client.replace_annotations(slide_id, first)
        restored = client.replace_annotations(slide_id, client.annotations(slide_id, 1), edited.revision)
        assert {each.id for each in restored.features} == {"a", "b"}
        assert [change.revision for change in client.annotation_history(slide_id)] == [3, 2, 1]


def test_a_study_keeps_the_annotations_of_its_start(gateway):
    url = address(gateway)
    slide_id = url.split("/")[2]
    gateway.http.put(url, json=[region("a")])
    with gateway.catalog.statements() as session:
        started = session.get(AnnotationRevisionRecord, (slide_id, 1)).created_at
        gateway.http.patch(url, json={"revision": 1, "remove": ["a"], "add": [region("b")]})
        assert geojson_as_of(session, [slide_id], started - 1) == {}
        assert [each["id"] for each in json.loads(geojson_as_of(session, [slide_id], started)[slide_id])] == [
            "a"
        ]


def test_changes_are_audited_and_erased_with_their_slide(either):
    url = address(either)
    slide_id = url.split("/")[2]
    either.http.put(url, json=[region("a")])
    either.http.delete(f"/slides/{slide_id}")
    assert problem_of(either.http.put(url, json=[region("a")])) == (404, "not_found")
    with either.catalog.statements() as session:
        for table in (AnnotationRecord, AnnotationRevisionRecord):
            assert not session.scalars(sa.select(table)).all()
    lines = map(json.loads, (either.folder.catalog / "audit.log").read_text().splitlines())
    assert [line["message"] for line in lines if line.get("slide_id") == slide_id] == ["annotated", "deleted"]


@pytest.mark.parametrize(
    "stale", [{"add": [region("theirs", x=900)]}, {"remove": ["theirs"]}, {"add": [region("removed")]}]
)
def test_a_stale_edit_undoes_nothing_that_a_colleague_did_since(gateway, stale):
    url = address(gateway)
    gateway.http.put(url, json=[region("removed")])
    with api_client(gateway.url, gateway.service.tokens.create(new_id())) as colleague:
        colleague.patch(url, json={"revision": 1, "add": [region("theirs", x=200)], "remove": ["removed"]})
    assert problem_of(gateway.http.patch(url, json={"revision": 1, **stale})) == (409, "conflict")
    assert gateway.http.get(url).json()["revision"] == 2


def test_a_sender_undoes_their_own_change_without_waiting_for_its_revision(gateway):
    url = address(gateway)
    gateway.http.patch(url, json={"revision": 0, "add": [region("mine")]})
    assert labels(gateway.http.patch(url, json={"revision": 0, "remove": ["mine"]})) == {}


def test_a_revision_that_does_not_exist_yet_is_refused(gateway):
    url, put = address(gateway), gateway.http.put
    assert problem_of(put(url, json=[region("a")], headers={"If-Match": '"5"'})) == (412, "conflict")
    from_another_slide = {"type": "FeatureCollection", "revision": 5, "features": [region("a")]}
    assert labels(put(url, json=from_another_slide)) == {"a": "Tumor"}
    assert problem_of(gateway.http.patch(url, json={"revision": 2, "remove": ["a"]})) == (409, "conflict")


def test_a_slides_annotations_have_a_total_size_and_can_always_be_removed(gateway, monkeypatch):
    url = address(gateway)
    gateway.http.put(url, json=[region(id) for id in "abc"])
    monkeypatch.setattr(storable, "MAX_OUTLINE_BYTES", 300)
    assert problem_of(gateway.http.patch(url, json={"revision": 1, "add": [region("d")]}))[0] == 413
    assert list(labels(gateway.http.patch(url, json={"revision": 1, "remove": ["a"]}))) == ["b", "c"]


def test_others_write_while_an_edits_geometry_is_checked_and_their_change_counts(either, monkeypatch):
    url, disagree = address(either), annotations._disagree

    def let_a_rival_in(ours, theirs):
        monkeypatch.undo()
        either.http.patch(url, json={"revision": 0, "add": [region("rival", "Normal")]}).raise_for_status()
        return disagree(ours, theirs)

    monkeypatch.setattr(annotations, "_disagree", let_a_rival_in)
    assert problem_of(either.http.patch(url, json={"revision": 0, "add": [region("a")]})) == (409, "conflict")
    assert labels(either.http.get(url)) == {"rival": "Normal"}
