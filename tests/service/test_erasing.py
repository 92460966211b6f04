"""What deleting a slide leaves of it, and what a fault in one erasure does to the others."""

import io
from concurrent.futures import ThreadPoolExecutor

import openpyxl
import pytest
import sqlalchemy as sa

from milscope.catalog.leases import Success
from milscope.catalog.parts import Part, Waiting, wait_for_parts
from milscope.catalog.tables import JobRecord, Record
from milscope.reports.study_folder import REPORT_JSON
from milscope.schemas.base import Notice, Subject
from milscope.schemas.cohorts import StudySummary
from milscope_service.resources import cohorts, erasing
from tests.running_service import wait_until
from tests.service.test_cohorts import TABLE, read, upload

NAMED = "Ward 3\nslide;label;patient\nscans/Smith.svs;tumour;Smith\n\nb;normal;P2\nc;normal;P2\n"


def everything_stored(gateway):
    with gateway.catalog.statements() as session:
        rows = [session.execute(table.select()).all() for table in Record.metadata.tables.values()]
    cells = repr([list(map(tuple, table)) for table in rows]).encode()
    return cells + b"".join(path.read_bytes() for path in gateway.files("cohorts", "results", "catalog"))


def rows(gateway, cohort):
    return [(it["row"], it["status"], it["label"]) for it in read(gateway, cohort)["slides"]]


def test_a_deleted_slides_name_and_annotations_are_nowhere_and_its_row_rejoins(either):
    smith, *_ = upload(either, "Smith", "b", "c")
    cohort = either.add_cohort(NAMED)
    correction = {"labels": [{"slide": "scans/Smith.svs", "label": "other"}]}
    either.http.patch(f"/cohorts/{cohort['id']}/labels", json=correction).raise_for_status()
    study, before = either.start_study(cohort, name="new"), read(either, cohort)
    waiting = Waiting("embedding", 1, [Part("embed_slide", {"path": "/scans/Smith.svs"})])
    wait_for_parts(either.catalog, either.leases.claim("one"), JobRecord(id=study, priority=0), waiting)
    problem = Notice(code="invalid_input", message="'Ask Mrs Jones'", subject=Subject(slide="Smith.svs"))
    either.leases.fail(either.leases.claim("one"), problem)
    either.leases.fail(wait_until(lambda: either.leases.claim("one")), problem, problems=[problem])

    either.http.delete(f"/slides/{smith}").raise_for_status()
    assert [text in everything_stored(either) for text in (b"Smith", b"Jones")] == [False, False]
    assert rows(either, cohort) == [(3, "deleted", "other"), (5, "slide", "normal"), (6, "slide", "normal")]
    assert either.job(study)["error"]["code"] == "invalid_input"

    [again] = upload(either, "Smith")
    after = read(either, cohort)
    assert after["slides"] == [
        before["slides"][0] | {"slide": "Smith.svs", "slide_id": again},
        *before["slides"][1:],
    ]
    assert (after["deleted_slides"], after["problems"]) == (0, [])


def test_a_name_is_erased_from_a_workbook_that_came_before_its_slide(gateway):
    workbook, file = openpyxl.Workbook(), io.BytesIO()
    for row in (["slide", "label"], [1, 2], [2, 1], ["Smith", "-3"]):
        workbook.active.append(row)
    workbook.create_sheet("notes").append(["Smith is to be deleted"])
    workbook.save(file)
    files = {"table": ("a.xlsx", file.getvalue())}
    cohort = gateway.http.post("/cohorts", files=files).json()
    for slide_id in upload(gateway, "1", "2", "Smith")[::2]:
        gateway.http.delete(f"/slides/{slide_id}")
    assert rows(gateway, cohort) == [(2, "deleted", "2"), (3, "slide", "1"), (4, "deleted", "-3")]
    [stored] = gateway.files("cohorts")
    assert "Smith" not in repr([list(sheet.values) for sheet in openpyxl.load_workbook(stored)])


def test_a_row_keeps_its_name_while_another_slide_answers_to_it(gateway):
    upload(gateway, "a", "b")
    cohort = gateway.add_cohort(TABLE)
    gateway.http.delete(f"/slides/{gateway.add(b'a mistake', 'a.svs')['slide_id']}")
    gateway.start_study(cohort, name="new")
    upload(gateway, "b")
    gateway.http.delete(f"/slides/{cohort['slides'][1]['slide_id']}")
    now = read(gateway, cohort)
    assert [(it["slide"], it["status"]) for it in now["slides"]] == [("a", "slide"), ("b.svs", "slide")]
    assert gateway.http.get("/cohorts").json()["items"][0]["deleted_slides"] == 0


def test_a_damaged_study_stops_no_other_erasure_and_is_shown_as_overdue(gateway, monkeypatch):
    monkeypatch.setattr(erasing, "RETRY_SECONDS", 0)
    first, _, unrelated = upload(gateway, "a", "b", "unrelated")
    cohort = gateway.add_cohort(TABLE)
    gateway.start_study(cohort, name="new")
    lease = gateway.leases.claim("one")
    (folder := lease.output_folder(gateway.folder)).mkdir(parents=True)
    for name in ("slides.json", REPORT_JSON):
        (folder / name).write_text("{")
    summary = StudySummary(
        model="new", slides=2, no_calls=0, left_out=0, task="classes", target=None, has_report=True
    )
    gateway.leases.succeed(lease, Success(summary, 2))

    for path in ("slides", f"comparison?against={lease.job_id}"):
        assert "is damaged" in gateway.http.get(f"/jobs/{lease.job_id}/{path}").json()["detail"]
    assert [gateway.http.delete(f"/slides/{it}").status_code for it in (first, unrelated)] == [204, 204]
    assert [path.read_bytes() for path in gateway.files("slides")] == [b"b"]
    assert not gateway.http.get("/ready").json()["checks"]["erasures"]["ok"]
    gateway.http.delete(f"/cohorts/{cohort['id']}")
    wait_until(lambda: gateway.http.get("/ready").json()["checks"]["erasures"]["ok"], seconds=20)
    assert not folder.exists()


@pytest.mark.parametrize(("step", "has_ended"), [("end_with_parts", False), ("removal", True)])
def test_a_cohort_and_its_slide_are_deleted_at_once_without_a_deadlock(
    lab_gateway, monkeypatch, step, has_ended
):
    gateway = lab_gateway
    slide_id, _ = upload(gateway, "a", "b")
    cohort = gateway.add_cohort(TABLE)
    study = gateway.start_study(cohort, "analyse")
    analysis = Part("analyse_slide", {"model": "tiny", "mpp": None, "precision": "exact"}, slide_id)
    lease, waiting = gateway.leases.claim("one"), Waiting("analysing", 1, [analysis])
    wait_for_parts(gateway.catalog, lease, JobRecord(id=study, priority=0), waiting)
    if has_ended:
        gateway.http.post(f"/jobs/{study}/cancel")
    go_on, rivals = getattr(cohorts, step), []

    def is_a_request_waiting():
        with gateway.catalog.statements() as session:
            return session.scalar(sa.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    def let_the_rival_start(*arguments):
        monkeypatch.undo()
        rivals.append(pool.submit(gateway.http.delete, f"/slides/{slide_id}"))
        wait_until(is_a_request_waiting, seconds=20)
        return go_on(*arguments)

    monkeypatch.setattr(cohorts, step, let_the_rival_start)
    with ThreadPoolExecutor(1) as pool:
        assert gateway.http.delete(f"/cohorts/{cohort['id']}").status_code == 204
        assert rivals[0].result().status_code == 204


def test_a_name_is_erased_and_rejoins_however_the_table_spelled_it(gateway):
    cohort = gateway.add_cohort("slide,label\nSmiht,normal\n0070001,tumour\n70002,tumour\n")
    names = ("Smith", "0070001", "0070002")
    slide_ids = upload(gateway, *names)
    mending = {"labels": [{"slide": "Smiht", "name": "Smith"}]}
    gateway.http.patch(f"/cohorts/{cohort['id']}/labels", json=mending).raise_for_status()
    for slide_id in slide_ids:
        gateway.http.delete(f"/slides/{slide_id}")
    [table] = gateway.files("cohorts")
    assert b"Smi" not in everything_stored(gateway)
    assert b"7000" not in table.read_bytes()
    slide_ids = upload(gateway, *names)
    assert [it["slide_id"] for it in read(gateway, cohort)["slides"]] == slide_ids
