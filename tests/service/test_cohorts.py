"""Cohorts and the queueing of their studies, with no worker."""

import io
import json
import time
import zipfile

import numpy as np
import pytest

from milscope.catalog.leases import Success
from milscope.catalog.parts import Part, Waiting, advance_waiting_jobs, must_give_way, wait_for_parts
from milscope.catalog.tables import CohortRecord, JobRecord
from milscope.schemas.base import Schema
from tests.running_service import api_client
from tests.service.gateway import problem_of

TABLE = "slide,label\na,normal\nb.svs,tumour\n"


def upload(gateway, *names):
    """The slides' own analyses are cancelled, so that only studies wait in the queue."""
    added = [gateway.add(name.encode(), f"{name}.svs") for name in names]
    for slide in added:
        gateway.http.post(f"/jobs/{slide['job_id']}/cancel")
    return [slide["slide_id"] for slide in added]


def read(gateway, cohort):
    return gateway.http.get(f"/cohorts/{cohort['id']}").raise_for_status().json()


def rows_of(problems):
    return [(problem["subject"]["row"], problem["code"]) for problem in problems]


def test_every_problem_is_shown_at_once_by_row_and_stops_a_study(either):
    upload(either, "a", "b", "c")
    either.add(b"other pixels", "C.svs")
    either.add(b"a", "copy.svs")
    rows = ["a,1,", "b,many,", "c,2,", "gone,3,-1", "copy,4,", "unlabelled and absent,,", "/etc/hostname,5,"]
    cohort = either.add_cohort("\n".join(["slide,label,mpp", *rows]), task="number")
    invalid, absent = "invalid_input", "not_found"
    expected = [(3, invalid), (4, invalid), (5, invalid), (5, absent), (6, invalid), (8, absent)]
    assert rows_of(cohort["problems"]) == expected
    refusal = either.http.post(f"/cohorts/{cohort['id']}/jobs", json={"kind": "train", "name": "new"})
    assert problem_of(refusal) == (422, invalid)
    assert rows_of(refusal.json()["problems"]) == expected
    assert read(either, cohort)["runs"] == 0


def test_the_target_is_chosen_and_the_slides_are_sent_after_the_table(gateway):
    cohort = gateway.add_cohort("\ufeffSlide;Grade;Age\r\nA;low;61\r\nscans\\b.SVS;high;47,5\r\n")
    assert (cohort["name"], cohort["target"]) == ("labels", None)
    assert [(it["heading"], it["is_numeric"]) for it in cohort["columns"][1:]] == [
        ("Grade", False),
        ("Age", True),
    ]
    assert [slide["status"] for slide in cohort["slides"]] == ["missing", "missing"]
    ids = upload(gateway, "a", "b")
    cohort = gateway.http.patch(f"/cohorts/{cohort['id']}", json={"target": "grade"}).json()
    assert (cohort["target"], cohort["classes"], cohort["problems"]) == ("Grade", {"low": 1, "high": 1}, [])
    assert [slide["slide_id"] for slide in cohort["slides"]] == ids


@pytest.mark.parametrize("content", [b"", b"slide,label\n", b"\xff\xfe\x00\x80", b"PK\x03\x04"])
def test_a_file_that_is_no_table_leaves_nothing(gateway, content):
    response = gateway.http.post("/cohorts", files={"table": ("../labels.csv", content)})
    assert problem_of(response) == (422, "invalid_input")
    assert gateway.files("cohorts") == []


def test_a_damaged_workbook_is_refused_and_a_stored_table_that_cannot_be_read_still_opens(gateway):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as workbook:
        workbook.writestr("[Content_Types].xml", "<")
    response = gateway.http.post("/cohorts", files={"table": ("labels.xlsx", content.getvalue())})
    assert problem_of(response) == (422, "invalid_input")
    cohort = gateway.add_cohort(TABLE)
    (gateway.folder.cohort(cohort["id"]) / "table" / "labels.csv").write_text('slide,label\na,"x\nb,y\n')
    (problem,) = read(gateway, cohort)["problems"]
    assert 'quote (") in row 2' in problem["message"]


def test_a_number_finds_the_slide_whose_zeros_a_spreadsheet_dropped(gateway):
    ids = upload(gateway, "0001", "02", "2")
    cohort = gateway.add_cohort("slide,label\n1,a\n02,b\n2,a\n")
    assert [slide["slide_id"] for slide in cohort["slides"]] == ids


def test_labels_are_corrected_left_out_and_restored(gateway):
    upload(gateway, "a", "b")
    address = f"/cohorts/{gateway.add_cohort(TABLE)['id']}/labels"

    def correct(slide, label, **more):
        return gateway.http.patch(address, json={"labels": [{"slide": slide, "label": label}], **more})

    cohort = correct("a", "tumour", revision=1).json()
    assert (cohort["classes"], cohort["slides"][0]["table_label"]) == ({"tumour": 2}, "normal")
    assert problem_of(correct("a", "other", revision=1)) == (409, "conflict")
    assert problem_of(correct("z", "normal")) == (422, "invalid_input")
    assert correct("b.svs", "").json()["classes"] == {"tumour": 1}
    assert correct("a", None).json()["classes"] == {"normal": 1}


def test_a_row_that_is_left_out_needs_no_slide_to_analyse_the_rest(gateway):
    upload(gateway, "a")
    address, analyse = f"/cohorts/{gateway.add_cohort(TABLE)['id']}", {"kind": "analyse"}
    assert gateway.http.post(f"{address}/jobs", json=analyse).status_code == 422
    gateway.http.patch(f"{address}/labels", json={"labels": [{"slide": "b.svs", "label": ""}]})
    assert gateway.http.post(f"{address}/jobs", json=analyse).status_code == 202


def test_a_study_keeps_its_slides_whatever_is_uploaded_later(either):
    first, _ = upload(either, "a", "b")
    cohort = either.add_cohort(TABLE)
    study = either.start_study(cohort, name="new")
    either.add(b"another patient's", "a.svs")
    assert read(either, cohort)["slides"][0]["slide_id"] == first

    either.http.delete(f"/slides/{first}")
    assert either.job(study)["error"]["code"] == "conflict"
    cohort = read(either, cohort)
    assert (cohort["slides"][0]["status"], cohort["deleted_slides"]) == ("deleted", 1)
    assert (cohort["classes"], cohort["problems"]) == ({"tumour": 1}, [])


def test_feature_files_are_found_only_in_the_operators_folders(gateway, tmp_path, monkeypatch):
    listed = tmp_path / "listed"
    listed.mkdir()
    for path in (listed / "a.npy", tmp_path / "b.npy"):
        np.save(path, np.ones((3, 4), np.float32))
    (listed / "b.npy").symlink_to(tmp_path / "b.npy")
    monkeypatch.setattr(gateway.settings, "slide_folders", [listed])
    by_folder = gateway.add_cohort(TABLE, features=str(listed))
    by_name = gateway.add_cohort("slide,label\na.npy,normal\n../b.npy,tumour\n")
    for cohort in (by_folder, by_name):
        assert [slide["status"] for slide in cohort["slides"]] == ["features", "missing"]
    outside = gateway.http.post(
        "/cohorts", files={"table": ("a.csv", TABLE)}, data={"features": str(tmp_path)}
    )
    assert problem_of(outside) == (403, "forbidden")


@pytest.mark.parametrize(
    "option",
    [
        *({name: "/data"} for name in ("out", "truth", "slides", "features", "annotations", "device")),
        *({"encoder": it} for it in ("/data", "~", "./a", "a/../b", "resnet18=a", "hf-hub:/data")),
    ],
)
def test_no_option_names_a_path_on_the_server(gateway, option):
    cohort = gateway.add_cohort(TABLE)
    response = gateway.http.post(
        f"/cohorts/{cohort['id']}/jobs", json={"kind": "train", "name": "new"} | option
    )
    assert problem_of(response) == (422, "invalid_input")
    assert f"`{next(iter(option))}`" in response.json()["detail"]


def test_a_models_name_is_refused_if_it_is_taken_or_promised(gateway):
    upload(gateway, "a", "b")
    cohort = gateway.add_cohort(TABLE)
    gateway.start_study(cohort, name="new")
    for name in ("tiny", "new"):
        response = gateway.http.post(f"/cohorts/{cohort['id']}/jobs", json={"kind": "train", "name": name})
        assert problem_of(response) == (409, "conflict")


def test_a_read_only_token_changes_nothing(gateway):
    address = f"/cohorts/{gateway.add_cohort(TABLE)['id']}"
    token = gateway.service.tokens.create(f"reader-{time.time_ns()}", read_only=True)
    changes = [("POST", "/cohorts"), ("PATCH", address), ("DELETE", address)]
    with api_client(gateway.url, token) as reader:
        assert reader.get(address).status_code == 200
        for method, path in [*changes, ("PATCH", f"{address}/labels"), ("POST", f"{address}/jobs")]:
            assert problem_of(reader.request(method, path)) == (403, "forbidden")


@pytest.fixture
def waiting_study(either):
    """The id of a study that waits for two fits."""
    upload(either, "a", "b")
    study = either.start_study(either.add_cohort(TABLE), name="new")
    lease, waiting = either.leases.claim("one"), Waiting("fitting", 2, [Part("fit_fold", {})] * 2)
    for _ in range(2):  # as when the catalog's first answer is lost
        assert wait_for_parts(either.catalog, lease, JobRecord(id=study, priority=-1), waiting)
    return study


def test_a_study_waits_for_its_parts_without_a_lease(either, waiting_study):
    for done in (1, 2):
        assert either.leases.take_back_lapsed() == []
        part = either.leases.claim("one")
        assert (part.kind, part.parent_id) == ("fit_fold", waiting_study)
        either.leases.succeed(part, Success(Schema(), 1))
        advance_waiting_jobs(either.catalog)
        job = either.job(waiting_study)
        assert (job["status"], job["progress"]) == ("running", {"stage": "fitting", "done": done, "total": 2})
    assert either.leases.claim("one").job_id == waiting_study
    assert either.leases.claim("two") is None


def test_cancelling_a_study_cancels_its_parts_and_it_can_be_retried(either, waiting_study):
    running = either.leases.claim("one")
    assert either.http.post(f"/jobs/{waiting_study}/cancel").json()["status"] == "cancelled"
    assert not either.leases.renew(running, "fitting", 0, 1)
    assert either.leases.claim("two") is None
    again = either.job(either.http.post(f"/jobs/{waiting_study}/retry").json()["job_id"])
    assert (again["status"], again["options"]) == ("queued", {"kind": "train", "name": "new"})


def test_only_the_last_begun_fit_stops_and_only_for_an_urgent_slide(either, waiting_study):
    fits = [either.leases.claim(worker) for worker in ("one", "two")]
    ordinary = either.add(b"ordinary")
    assert [must_give_way(either.catalog, fit) for fit in fits] == [False, False]
    urgent = either.add(b"urgent", priority=1)
    assert [must_give_way(either.catalog, fit) for fit in fits] == [False, True]
    either.leases.hand_back(fits[1])
    order = [either.leases.claim("two").job_id for _ in range(3)]
    assert order == [urgent["job_id"], ordinary["job_id"], fits[1].job_id]


def test_half_a_character_is_refused_and_spoils_no_list_if_it_was_stored(either):
    [slide_id, _], cohort = upload(either, "a", "b"), either.add_cohort(TABLE)
    address, half = f"/cohorts/{cohort['id']}", "\ud800"
    for method, path, body in [
        ("PATCH", address, {"target": half}),
        ("PATCH", f"{address}/labels", {"labels": [{"slide": "a", "label": half}]}),
        ("POST", f"{address}/jobs", {"kind": "train", "name": "new", "classes": [half]}),
        ("POST", f"/slides/{slide_id}/jobs", {"outline": {half: 1}}),
    ]:
        headers = {"Content-Type": "application/json"}
        answer = either.http.request(method, path, content=json.dumps(body), headers=headers)
        assert "half of a character" in answer.json()["detail"]
    with either.catalog.transaction() as session:
        session.get(CohortRecord, cohort["id"]).options = {"target": f"🔬{half}"}
    assert either.http.get("/cohorts").json()["items"][0]["options"]["target"] == "🔬?"


def test_nothing_is_stored_in_the_disks_reserve_and_all_can_still_be_deleted(gateway, request):
    [slide_id, _], cohort = upload(gateway, "a", "b"), gateway.add_cohort(TABLE)
    address, study = f"/cohorts/{cohort['id']}", gateway.start_study(cohort, name="new")
    request.getfixturevalue("full_disk")
    for answer in [
        gateway.http.post("/cohorts", files={"table": ("a.csv", TABLE)}),
        gateway.http.patch(f"{address}/labels", json={"labels": [{"slide": "a", "label": "b"}]}),
        gateway.http.post(f"{address}/jobs", json={"kind": "analyse"}),
        gateway.http.put(f"/slides/{slide_id}/annotations", json={"type": "Point", "coordinates": [1, 2]}),
    ]:
        assert problem_of(answer) == (507, "disk_full")
    with api_client(gateway.url) as operator:
        for method, path in [
            ("POST", "/session"),
            ("POST", f"/jobs/{study}/cancel"),
            ("DELETE", address),
            ("DELETE", f"/slides/{slide_id}"),
        ]:
            operator.request(method, path).raise_for_status()


def test_reading_a_cohort_is_audited_once_in_a_while(gateway):
    cohort = gateway.add_cohort(TABLE)
    read(gateway, cohort), read(gateway, cohort)
    lines = map(json.loads, (gateway.folder.catalog / "audit.log").read_text().splitlines())
    assert [it["message"] for it in lines if it.get("cohort_id") == cohort["id"]] == ["added", "viewed"]


def test_a_row_among_namesakes_is_corrected_alone_and_a_new_table_keeps_corrections(gateway):
    upload(gateway, "a", "b", "c")
    cohort = gateway.add_cohort("slide,label\na,normal\nb,tumour\nb,normal\ncc,normal\n")
    url = f"/cohorts/{cohort['id']}"

    def correct(**change):
        rows = (
            gateway.http.patch(f"{url}/labels", json={"labels": [change]}).raise_for_status().json()["slides"]
        )
        return [f"{row['slide']} {row['label']}" for row in rows]

    def replace(table):
        return gateway.http.patch(f"{url}/tables", files={"table": ("new.csv", table)})

    assert correct(slide="b", label="normal")[1:3] == ["b normal", "b normal"]
    assert correct(slide="b", row=3, label=None)[1:3] == ["b tumour", "b normal"]
    assert correct(slide="b", row=4, label="")[1:3] == ["b tumour", "b "]
    assert correct(slide="cc", name="c")[3] == "c normal"
    assert correct(slide="c", label="tumour")[3] == "c tumour"
    assert read(gateway, cohort)["problems"] == []

    assert replace("slide,label\n").status_code == 422
    replaced = replace("slide,label\ncc,normal\nb,tumour\na,normal\n").raise_for_status().json()
    assert [(row["slide"], row["label"]) for row in replaced["slides"]] == [
        ("c", "tumour"),
        ("b", "tumour"),
        ("a", "normal"),
    ]
    assert [path.name for path in gateway.service.folder.cohort(cohort["id"]).rglob("*.csv")] == ["new.csv"]

    train = {"kind": "train", "name": "new"}
    assert gateway.http.post(f"{url}/jobs?revision={cohort['revision']}", json=train).status_code == 409
    assert gateway.http.post(f"{url}/jobs?revision={replaced['revision']}", json=train).status_code == 202
    assert "A run is reading this table" in replace(TABLE).text
