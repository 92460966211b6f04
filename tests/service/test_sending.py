import hashlib
import io
import json
import socket
import zipfile
from itertools import pairwise

import httpx
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope_service.address import listen
from milscope_service.ingest.form import SlideForm
from milscope_service.ingest.new_slides import display_name, stored_name
from tests.running_service import TOKEN, wait_until
from tests.service.gateway import problem_of

FORM = "multipart/form-data; boundary=edge"
SQUARE = {"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [9, 9], [0, 9], [0, 0]]]}


def part(name, value, filename=None):
    named = b"" if filename is None else b'; filename="%s"' % filename
    return b'--edge\r\nContent-Disposition: form-data; name="%s"%s\r\n\r\n%s\r\n' % (name, named, value)


FILE, END = part(b"file", b"pixels", b"a.svs"), b"--edge--\r\n"


def post_form(gateway, body, content_type=FORM):
    return gateway.http.post("/slides", content=body, headers={"Content-Type": content_type})


def zipped(members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", compression) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_an_upload_is_accepted_with_the_address_of_its_job(either):
    response = either.send()
    job = either.http.get(response.headers["Location"]).json()
    assert response.status_code == 202
    assert response.json() == {"slide_id": job["slide_id"], "job_id": job["id"]}
    assert (job["status"], job["model"], job["error"], job["result"]) == ("queued", "tiny", None, None)
    assert job["progress"] == {"stage": "queued", "done": 0, "total": 0}


def test_small_answers_are_not_held_back_by_nagles_algorithm():
    with listen("127.0.0.1", 0) as listener, socket.create_connection(listener.getsockname()):
        connection, _ = listener.accept()
        with connection:
            assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)


def test_options_may_come_before_or_after_the_file(gateway):
    body = part(b"model", b"other") + part(b"precision", b"") + FILE + part(b"mpp", b" 0.25") + END
    job = gateway.job(post_form(gateway, body).json()["job_id"])
    assert (job["model"], job["mpp"], job["precision"]) == ("other", 0.25, "exact")


@given(content=st.binary(max_size=200), cuts=st.lists(st.integers(0, 400)))
def test_a_form_reads_the_same_however_it_is_cut_into_blocks(embedded, content, cuts):
    content += b"\r\n--edg\r\n"
    body = part(b"mpp", b"0.5") + part(b"file", content, "é.svs".encode()) + part(b"priority", b"7") + END
    form = SlideForm(embedded.service, FORM, file := io.BytesIO())
    edges = sorted({0, *cuts, 999})
    for start, end in pairwise(edges):
        form.write(body[start:end])
    name, options = form.finish()
    assert (name, options.mpp, options.priority, file.getvalue()) == ("é.svs", 0.5, 7, content)
    assert form.digest.digest() == hashlib.sha256(content).digest()


@pytest.mark.parametrize(
    ("body", "code"),
    [
        (part(b"model", b"missing") + FILE + END, "unknown_model"),
        (FILE + part(b"model", b"../tiny") + END, "unknown_model"),
        (FILE + part(b"mpp", b"0") + END, "invalid_input"),
        (FILE + part(b"mpp", b"0.01") + END, "invalid_input"),
        (FILE + part(b"mpp", b"250") + END, "invalid_input"),
        (FILE + part(b"mpp", b"nan") + END, "invalid_input"),
        (FILE + part(b"precision", b"quick") + END, "invalid_input"),
        (FILE + part(b"modle", b"other") + END, "invalid_input"),
        (FILE + part(b"outline", b"{") + END, "invalid_input"),
        (FILE + part(b"outline", b"[]") + END, "invalid_input"),
        (FILE + FILE + END, "invalid_input"),
        (part(b"file", b"slide.svs") + END, "invalid_input"),
        (part(b"mpp", b"1") + END, "invalid_input"),
        (FILE, "invalid_input"),
        (b"no form at all", "invalid_input"),
    ],
)
def test_a_bad_form_is_refused_at_once_and_leaves_nothing(gateway, body, code):
    assert problem_of(post_form(gateway, body)) == (422, code)
    assert gateway.slides() == gateway.files() == []


def test_an_option_in_the_address_is_refused_rather_than_ignored(gateway):
    response = gateway.http.post("/slides?model=other", files={"file": ("a.svs", b"pixels")})
    assert problem_of(response) == (422, "invalid_input")


@pytest.mark.parametrize(
    ("sent", "shown", "stored"),
    [
        (b"../../etc/Case.NDPI", "Case.NDPI", "slide.ndpi"),
        (rb"C:\scans\case 1.svs", "case 1.svs", "slide.svs"),
        (b"<img src=x onerror=alert(1)>.svs", "<img src=x onerror=alert(1)>.svs", "slide.svs"),
        (b"a\0b;c.tif", "ab;c.tif", "slide.tif"),
        ("Gewebe-é-組織.svs".encode(), "Gewebe-é-組織.svs", "slide.svs"),
        (b"\xff.svs", "\ufffd.svs", "slide.svs"),
        (b"x" * 70_000 + b".svs", "x" * 234 + "…" + "x" * 16 + ".svs", "slide.svs"),
        (b"..", "..", "slide"),
        (b"", "slide", "slide"),
    ],
    ids=range(9),
)
def test_a_file_name_stays_text(either, sent, shown, stored):
    post_form(either, part(b"file", b"pixels", sent) + END).raise_for_status()
    assert [slide["name"] for slide in either.slides()] == [shown]
    assert [path.name for path in either.files()] == [stored]


@given(st.text())
def test_any_name_gives_a_short_label_and_a_plain_file_name(name):
    assert 0 < len(display_name(name).encode().decode()) <= 255
    assert (
        stored_name(name).removeprefix("slide").replace(".", "a", 1).isalnum() or stored_name(name) == "slide"
    )


def test_the_same_content_is_stored_once_and_stays_until_its_last_slide_goes(either):
    names = {
        "a.svs": b"pixels",
        "b.SVS": b"pixels",
        "c.ndpi": b"pixels",
        "d.zip": zipped({"x/d.svs": b"pixels"}),
    }
    *others, last = [either.add(content, name)["slide_id"] for name, content in names.items()]
    assert sorted(path.name for path in either.files()) == ["slide.ndpi", "slide.svs"]
    assert len({path.stat().st_ino for path in either.files()}) == 1
    for slide_id in others:
        either.http.delete(f"/slides/{slide_id}")
    assert {path.read_bytes() for path in either.files()} == {b"pixels"}
    either.http.delete(f"/slides/{last}")
    assert either.files() == []


@pytest.mark.parametrize("is_announced", [True, False])
def test_an_upload_past_the_limit_is_refused(gateway, monkeypatch, is_announced):
    monkeypatch.setattr(gateway.settings, "max_upload_bytes", 1000)
    body = part(b"file", bytes(1001), b"a.svs") + END
    assert problem_of(post_form(gateway, body if is_announced else iter([body]))) == (413, "too_large")
    assert gateway.files() == []


def test_a_json_body_past_the_limit_is_refused(gateway):
    assert problem_of(gateway.http.post("/slides/register", json={"path": " " * 2**25})) == (413, "too_large")


@pytest.mark.usefixtures("full_disk")
def test_a_full_disk_is_named_and_leaves_nothing(gateway):
    assert problem_of(post_form(gateway, iter([FILE + END]))) == (507, "disk_full")
    assert gateway.slides() == gateway.files() == []


def test_a_sender_that_leaves_halfway_leaves_nothing(gateway):
    head = f"POST /slides HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {TOKEN}\r\nContent-Type: {FORM}\r\n"
    with socket.create_connection(("127.0.0.1", httpx.URL(gateway.url).port)) as connection:
        connection.sendall(f"{head}Content-Length: 9999\r\n\r\n".encode() + FILE)
        wait_until(gateway.files)
    wait_until(lambda: not any(gateway.folder.scratch.iterdir()))
    assert gateway.slides() == []


@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (lambda: zipped({"a.svs": bytes(2**26 + 1)}), (413, "too_large")),
        (lambda: zipped({"../a.svs": b"pixels"}), (422, "unsupported_slide")),
        (lambda: zipped({"notes.txt": b"none"}), (422, "unsupported_slide")),
        (lambda: zipped({"a.svs": b"pixels"})[:-30], (422, "corrupt_slide")),
    ],
    ids=["bomb", "escape", "no slide", "cut off"],
)
def test_a_bad_zip_is_refused_at_once_and_leaves_nothing(gateway, make, refusal):
    assert problem_of(gateway.send(make(), "slide.zip")) == refusal
    assert gateway.slides() == gateway.files() == []


def test_an_outline_may_be_a_file_as_windows_saves_it(gateway):
    body = FILE + part(b"outline", json.dumps(SQUARE, indent=1).encode("utf-8-sig"), b"roi.geojson") + END
    assert post_form(gateway, body).status_code == 202
