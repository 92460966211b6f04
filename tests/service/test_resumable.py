import base64
import hashlib
import io
import os

import pytest
from tusclient.client import TusClient

from benchmarks.big_upload import upload_across_a_kill
from milscope_service.ingest.resumable import remove_expired_uploads
from tests.running_service import TOKEN, wait_until
from tests.service.gateway import problem_of

TUS = {"Tus-Resumable": "1.0.0"}
CONTENT = bytes(range(256)) * 40


def announce(gateway, length=10, **metadata):
    pairs = ",".join(f"{key} {base64.b64encode(value.encode()).decode()}" for key, value in metadata.items())
    return gateway.http.post(
        "/uploads", headers={**TUS, "Upload-Length": str(length), "Upload-Metadata": pairs}
    )


def append(gateway, url, offset, content, **headers):
    usual = {**TUS, "Upload-Offset": str(offset), "Content-Type": "application/offset+octet-stream"}
    return gateway.http.patch(url, content=content, headers=usual | headers)


@pytest.fixture
def url(gateway):
    return announce(gateway, filename="a.svs").headers["Location"]


def test_a_stock_client_stops_and_resumes(either):
    client = TusClient(f"{either.url}/uploads", headers={"Authorization": f"Bearer {TOKEN}"})
    metadata = {"filename": "Fall é.svs", "filetype": "image/tiff", "model": "other", "mpp": "0.5"}
    first = client.uploader(file_stream=io.BytesIO(CONTENT), chunk_size=3000, metadata=metadata)
    first.upload(stop_at=6000)
    assert either.slides() == []
    second = client.uploader(file_stream=io.BytesIO(CONTENT), chunk_size=3000, url=first.url)
    assert second.offset == 6000
    second.upload()
    [slide] = either.slides()
    assert (slide["name"], slide["sha256"]) == ("Fall é.svs", hashlib.sha256(CONTENT).hexdigest())
    assert (slide["job"]["model"], slide["job"]["mpp"]) == ("other", 0.5)
    assert either.http.get(first.url).json()["job_id"] == slide["job"]["id"]
    assert [path.read_bytes() for path in either.files()] == [CONTENT]


def test_it_resumes_after_the_gateway_is_killed(new_data_dir):
    outcome = upload_across_a_kill(new_data_dir(), size_bytes=48 * 2**20, model="tiny")
    assert 0 < outcome.resumed_at < 48 * 2**20
    assert outcome.is_intact


def test_the_server_says_what_it_speaks(gateway):
    headers = gateway.http.options("/uploads").headers
    assert headers["Tus-Version"] == headers["Tus-Resumable"] == "1.0.0"
    assert "creation" in headers["Tus-Extension"]


def test_what_cannot_succeed_is_refused_before_any_byte_is_sent(gateway):
    assert problem_of(announce(gateway, model="missing")) == (422, "unknown_model")
    assert problem_of(announce(gateway, length=10**15)) == (413, "too_large")
    assert gateway.files() == []


@pytest.mark.parametrize(
    ("offset", "content", "headers", "status"),
    [
        (3, b"abc", {}, 409),
        (0, b"eleven bytes", {}, 413),
        (0, b"abc", {"Content-Type": "text/plain"}, 415),
        (0, b"abc", {"Tus-Resumable": "0.2.2"}, 412),
    ],
)
def test_a_wrong_append_changes_nothing(gateway, url, offset, content, headers, status):
    assert problem_of(append(gateway, url, offset, content, **headers))[0] == status
    assert gateway.http.head(url, headers=TUS).headers["Upload-Offset"] == "0"


def test_a_client_that_cannot_send_patch_may_name_it(gateway, url):
    headers = {**TUS, "Upload-Offset": "0", "Content-Type": "application/offset+octet-stream"}
    assert gateway.http.post(url, content=b"abc", headers=headers).status_code == 405
    response = gateway.http.post(url, content=b"abc", headers=headers | {"X-HTTP-Method-Override": "PATCH"})
    assert (response.status_code, response.headers["Upload-Offset"]) == (204, "3")


def test_two_requests_never_write_at_once(gateway, url):
    def slowly():
        yield b"01234"
        wait_until(lambda: gateway.http.get(url).json()["offset"] == 5)
        assert append(gateway, url, 5, b"x").status_code == 423
        yield b"56789"

    assert append(gateway, url, 0, slowly()).status_code == 204
    assert [path.read_bytes() for path in gateway.files()] == [b"0123456789"]


def test_an_upload_whose_gateway_died_after_the_last_byte_becomes_one_slide(gateway, url):
    (gateway.folder.uploads / url.rpartition("/")[2] / "data").write_bytes(b"0123456789")
    answers = [gateway.http.head(url, headers=TUS).headers for _ in range(2)]
    [slide] = gateway.slides()
    assert {(headers["Upload-Offset"], headers["Milscope-Slide-Id"]) for headers in answers} == {
        ("10", slide["id"])
    }


def test_a_bad_zip_is_refused_at_its_last_byte_and_erased(gateway, url):
    assert problem_of(append(gateway, url, 0, b"PK\x03\x04broken")) == (422, "corrupt_slide")
    assert gateway.files() == []


def test_terminating_erases_the_bytes(gateway, url):
    append(gateway, url, 0, b"01234")
    assert gateway.http.delete(url, headers=TUS).status_code == 204
    assert gateway.http.head(url, headers=TUS).status_code == 404
    assert gateway.files() == []


def test_only_an_abandoned_upload_expires(gateway, url):
    remove_expired_uploads(gateway.folder)
    assert gateway.http.get(url).status_code == 200
    for path in gateway.folder.uploads.rglob("*"):
        os.utime(path, (0, 0))
    remove_expired_uploads(gateway.folder)
    assert gateway.files() == []
