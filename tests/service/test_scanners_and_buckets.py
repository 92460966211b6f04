"""CZI, OME-Zarr, DICOM exports and slides in a real S3 bucket, through a gateway and a worker."""

import csv
import io
import shutil
import sys
import threading
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from pydicom import dcmread

from milscope import Client
from milscope.errors import MilscopeError
from milscope.storage import buckets
from milscope.storage.bucket_copies import refresh_copy
from milscope_cli.main import main
from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_worker.runner import JobRunner
from tests.core.slides.czi import write_czi
from tests.core.slides.formats import write_deep_zoom, write_dicom_series, write_mirax
from tests.core.slides.ome_zarr import write_ome_zarr
from tests.drawing import draw_tissue, write_cohort, write_svs
from tests.running_service import TOKEN, wait_until
from tests.servers import free_port, s3_server
from tests.service.gateway import problem_of

PIXELS = draw_tissue(800, 600, lesion=(200, 200, 200, 200))
SCANS = "s3://archive/scans"


@pytest.fixture(scope="module")
def s3():
    with s3_server("archive") as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        yield server


@pytest.fixture
def put(s3, gateway, monkeypatch):
    """Copies a file or a folder into the listed part of the bucket, and returns its address."""
    monkeypatch.setattr(gateway.settings, "slide_buckets", [SCANS])

    def put(path, name=None):
        name = name or path.name
        for file in filter(Path.is_file, [path, *path.rglob("*")]):
            key = str("scans" / Path(name) / file.relative_to(path))
            s3.client.put_object(Bucket="archive", Key=key, Body=file.read_bytes())
        return f"{SCANS}/{name}"

    return put


@pytest.fixture(scope="module")
def runner(embedded):
    with closing(IsolatedAnalyser(embedded.settings.model_copy(update={"threads": 1}))) as analyser:
        yield JobRunner(embedded.settings, embedded.catalog, analyser, "only", threading.Event())


@pytest.fixture
def finish(gateway, runner):
    def finish(job_id):
        wait_until(lambda: runner.run_waiting_jobs() or gateway.job(job_id)["ended_at"])
        return gateway.job(job_id)

    return finish


@pytest.fixture
def client(gateway):
    with Client(gateway.url, TOKEN) as client:
        yield client


def register(gateway, address):
    return gateway.http.post("/slides/register", json={"path": address})


def shown(gateway, slide_id):
    """The viewer's picture of the whole slide, at a quarter of its size."""
    response = gateway.http.get(f"/slides/{slide_id}/image_files/8/0_0.jpg").raise_for_status()
    return np.asarray(Image.open(io.BytesIO(response.content)), int)


def test_every_form_of_a_slide_gives_the_result_and_the_picture_of_its_svs(
    gateway, client, put, finish, tmp_path, monkeypatch
):
    monkeypatch.setattr(gateway.settings, "slide_folders", [tmp_path])
    czi = write_czi(tmp_path / "a.czi", PIXELS)
    old, new = (write_ome_zarr(tmp_path / f"{it}.ome.zarr", PIXELS, version=it) for it in ("0.4", "0.5"))
    zipped = Path(shutil.make_archive(tmp_path / "a.ome.zarr", "zip", old))
    mirax = write_mirax(tmp_path / "a.mrxs", PIXELS, 1.0)
    put(tmp_path / "a")
    deep_zoom = write_deep_zoom(tmp_path / "a.dzi", PIXELS, {"xres": 1000, "yres": 1000})
    put(tmp_path / "a_files")
    in_bucket = [f"{put(new)}/", put(zipped), put(mirax), put(deep_zoom)]
    in_bucket.append(put(write_dicom_series(tmp_path / "series", PIXELS, 1.0)))
    sent = [
        client.submit(each) for each in (write_svs(tmp_path / "a.svs", PIXELS), czi, new, zipped, deep_zoom)
    ]
    sent += [client.register(str(each)) for each in (new, deep_zoom, *in_bucket)]

    jobs = [finish(each.job_id) for each in sent]
    assert [job["error"] for job in jobs] == [None] * len(sent)
    expected, picture = client.tiles(sent[0].job_id), shown(gateway, sent[0].slide_id)
    for each, job in zip(sent, jobs, strict=True):
        tiles = client.tiles(each.job_id)
        assert tiles[["x", "y"]].equals(expected[["x", "y"]])
        assert np.corrcoef(tiles["prob_tumour"], expected["prob_tumour"])[0, 1] > 0.98
        assert job["result"]["prediction"] == jobs[0]["result"]["prediction"]
        assert job["result"]["probabilities"] == pytest.approx(jobs[0]["result"]["probabilities"], abs=0.01)
        assert abs(shown(gateway, each.slide_id) - picture).mean() < 8  # the SVS is lossy


def test_a_dicom_slides_result_is_served_as_dicom_and_no_other_is(gateway, client, finish, slide, tmp_path):
    series = write_dicom_series(tmp_path / "series", PIXELS, 1.0)
    job_id, other_job_id = client.submit(series).job_id, client.submit(slide).job_id
    finish(other_job_id)
    for name in ("segmentation.dcm", "maps/prob_tumour.dcm"):
        client.download(job_id, name, tmp_path / "export.dcm")
        exported = dcmread(tmp_path / "export.dcm")
        assert exported.FrameOfReferenceUID == dcmread(series / "0.dcm").FrameOfReferenceUID
        assert problem_of(gateway.http.get(f"/jobs/{other_job_id}/{name}")) == (422, "unsupported_slide")
    tiles = client.tiles(job_id)
    values = exported.pixel_array[tiles["y"] // 64, tiles["x"] // 64]
    assert values == pytest.approx(tiles["prob_tumour"].to_numpy(), abs=1e-4)


def test_a_slide_is_copied_once_and_again_when_it_changes(gateway, client, s3, put, finish, tmp_path):
    address = put(write_svs(tmp_path / "changing ü+1.svs", PIXELS))
    first = client.register(address)
    [row] = gateway.slides()
    assert (row["name"], row["size_bytes"]) == ("changing ü+1.svs", next(tmp_path.iterdir()).stat().st_size)
    before = finish(first.job_id)["result"]
    copy = buckets.copy_path(gateway.settings, address)
    written_ns = copy.stat().st_mtime_ns
    finish(client.analyse_again(first.slide_id).job_id)
    assert copy.stat().st_mtime_ns == written_ns

    put(write_svs(tmp_path / "changing ü+1.svs", draw_tissue(500, 400)))
    second = client.analyse_again(first.slide_id)
    assert finish(second.job_id)["result"]["tile_count"] < before["tile_count"]
    assert problem_of(gateway.http.get(f"/jobs/{first.job_id}/layers")) == (409, "conflict")

    s3.client.delete_object(Bucket="archive", Key="scans/changing ü+1.svs")
    assert finish(client.analyse_again(first.slide_id).job_id)["error"]["code"] == "not_found"
    assert gateway.http.get(f"/jobs/{second.job_id}/report.html").is_success


def test_deleting_erases_the_copy_with_its_last_slide_and_leaves_the_bucket(
    gateway, client, s3, put, finish, slide
):
    first, second = client.register(put(slide)), client.register(put(slide))
    finish(second.job_id)
    client.delete(first.slide_id)
    assert gateway.http.get(f"/jobs/{second.job_id}/report.html").is_success
    client.delete(second.slide_id)
    assert gateway.files("buckets", "features", "scratch") == []
    assert s3.client.get_object(Bucket="archive", Key="scans/drawn.svs")["Body"].read() == slide.read_bytes()


def test_a_slide_that_changes_while_it_is_copied_leaves_no_copy(gateway, put, tmp_path, monkeypatch):
    store = write_ome_zarr(tmp_path / "growing.zarr", PIXELS)
    address, list_objects = put(store), buckets.slide_objects

    def list_and_change(*arguments):
        objects = list_objects(*arguments)
        put(write_ome_zarr(store, PIXELS[::-1], name=str(objects)))
        return objects

    with monkeypatch.context() as patch:
        patch.setattr(buckets, "slide_objects", list_and_change)
        with pytest.raises(MilscopeError, match="changed in its bucket"):
            refresh_copy(gateway.settings, address, lambda *_: None)
    assert not buckets.has_copy(gateway.settings, address)
    assert gateway.files("scratch") == []
    shutil.rmtree(gateway.folder.root / "buckets")


@pytest.mark.parametrize(
    "address",
    [
        "s3://archive/ready",
        "s3://archive/scans-of-others/a.svs",
        "s3://archive/scans/../ready",
        "s3://archive/scans//a.svs",
        "s3://archive-2/scans/a.svs",
        "s3://archive",
        "s3://",
    ],
)
def test_only_listed_places_are_read(gateway, put, address):
    assert problem_of(register(gateway, address)) == (403, "forbidden")


def test_no_bucket_is_read_by_default_or_once_it_is_unlisted(gateway, put, finish, slide, monkeypatch):
    accepted = register(gateway, address := put(slide)).json()
    monkeypatch.undo()
    assert problem_of(register(gateway, address)) == (403, "forbidden")
    assert finish(accepted["job_id"])["error"]["code"] == "forbidden"


def test_what_is_not_one_slide_within_the_limits_is_refused_at_once(
    gateway, put, slide, monkeypatch, request
):
    put(slide, "two/a.svs")
    put(slide, "two/b.svs")
    assert problem_of(register(gateway, f"{SCANS}/two/a")) == (404, "not_found")
    assert "several slides" in register(gateway, f"{SCANS}/two").json()["detail"]
    assert "address of a folder" in register(gateway, put(slide, "part.dcm")).json()["detail"]
    with monkeypatch.context() as limited:
        limited.setattr(gateway.settings, "max_upload_bytes", 1000)
        assert problem_of(register(gateway, f"{SCANS}/two/a.svs")) == (413, "too_large")
    request.getfixturevalue("full_disk")
    assert problem_of(register(gateway, f"{SCANS}/two/a.svs")) == (507, "disk_full")
    assert gateway.slides() == []


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [
        ("AWS_SECRET_ACCESS_KEY", "wrong-secret", (403, "forbidden")),
        ("AWS_ACCESS_KEY_ID", "secret-name", (403, "forbidden")),
        ("AWS_ACCESS_KEY_ID", "", (403, "forbidden")),
        ("AWS_ENDPOINT_URL", "http://name:secret@127.0.0.1:{closed_port}", (503, "unavailable")),
        ("AWS_ENDPOINT_URL", "secret", (503, "unavailable")),
    ],
)
def test_wrong_s3_settings_are_explained_without_quoting_them(
    gateway, put, slide, monkeypatch, caplog, name, value, expected
):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    monkeypatch.setenv(name, value.format(closed_port=free_port()))
    response = register(gateway, put(slide))
    assert problem_of(response) == expected
    assert "secret" not in response.text + caplog.text


def test_a_missing_library_is_named(gateway, put, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    assert register(gateway, f"{SCANS}/a.svs").json()["detail"].endswith("pip install boto3")


def test_a_study_copies_the_slides_that_its_table_names(gateway, client, put, finish, tmp_path):
    rows = [(put(tmp_path / name, f"{name}.d/slide.svs"), label) for name, label in write_cohort(tmp_path, 4)]
    for address, _ in rows:
        client.cancel(client.register(address).job_id)

    def table(rows):
        return "\n".join(["slide,label", *map(",".join, rows)])

    [problem] = gateway.add_cohort(table([*rows, (f"{SCANS}/other/slide.svs", "normal")]))["problems"]
    assert (problem["code"], problem["subject"]["row"]) == ("not_found", 6)
    study = gateway.start_study(gateway.add_cohort(table(rows)), "evaluate", model="tiny")
    assert finish(study)["error"] is None
    predictions = client.cohorts.predictions(study)
    assert sorted(zip(predictions["slide"], predictions["label"], strict=True)) == rows
    gateway.clear()
    wait_until(lambda: not gateway.files("features"), seconds=20)


def test_submit_registers_an_address_once(gateway, put, finish, slide, tmp_path):
    arguments = [
        "submit",
        put(slide),
        "--server",
        gateway.url,
        "--token",
        TOKEN,
        "--out",
        tmp_path,
        "--no-wait",
    ]
    jobs = []
    for is_finished in (False, True, False):
        assert CliRunner().invoke(main, list(map(str, arguments))).exit_code == 0
        [row] = csv.DictReader(io.StringIO((tmp_path / "summary.csv").read_text("utf-8-sig")))
        assert row["path"] == f"{SCANS}/drawn.svs"
        jobs.append(row["job_id"])
        if is_finished:
            assert finish(row["job_id"])["error"] is None
    assert len(gateway.slides()) == 1
    assert jobs[0] == jobs[1] != jobs[2]
