"""Public, paid and throttled buckets, which SeaweedFS cannot play, from a mock on loopback."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import boto3
import pytest

from milscope.errors import MilscopeError
from milscope.settings import Settings
from milscope.storage import buckets
from milscope.storage.bucket_copies import refresh_copy

PLACE, ADDRESS, CONTENT = "s3://archive", "s3://archive/a.svs", b"pixels"
LISTING = f"<ListBucketResult><Contents><Key>a.svs</Key><ETag>1</ETag><Size>{len(CONTENT)}</Size></Contents>"


class Bucket(BaseHTTPRequestHandler):
    def do_GET(self):
        status, body = 200, f"{LISTING}</ListBucketResult>".encode() if "list-type" in self.path else CONTENT
        if code := self.server.objection(self.headers):
            status, body = 503 if code == "SlowDown" else 403, f"<Error><Code>{code}</Code></Error>".encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command == "GET"))

    def do_HEAD(self):
        self.do_GET()


@pytest.fixture
def bucket(monkeypatch):
    """Its `objection` gives an error's code for a request's headers, or nothing."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Bucket) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("AWS_ACCESS_KEY_ID", "reader")
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
        yield server
        server.shutdown()


def copied(folder, **options):
    settings = Settings(data_dir=folder, slide_buckets=PLACE, **options)
    refresh_copy(settings, ADDRESS, lambda *_: None)
    return buckets.copy_path(settings, ADDRESS).read_bytes()


def test_a_public_bucket_is_read_without_an_account_or_despite_one(bucket, tmp_path, monkeypatch):
    bucket.objection = lambda headers: "Authorization" in headers and "InvalidAccessKeyId"
    assert copied(tmp_path, public_buckets=PLACE) == CONTENT
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    assert copied(tmp_path) == CONTENT


def test_charges_are_accepted_only_for_the_buckets_listed_for_that(bucket, tmp_path):
    bucket.objection = lambda headers: headers["x-amz-request-payer"] != "requester" and "AccessDenied"
    with pytest.raises(MilscopeError, match="MILSCOPE_REQUESTER_PAYS_BUCKETS"):
        copied(tmp_path, requester_pays_buckets="s3://another")
    assert copied(tmp_path, requester_pays_buckets=PLACE) == CONTENT


def test_throttling_is_outlasted_unless_the_operator_allows_no_retry(bucket, tmp_path, monkeypatch):
    replies = ["SlowDown"] * 3
    bucket.objection = lambda _: replies and replies.pop()
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    with pytest.raises(MilscopeError, match="SlowDown"):
        copied(tmp_path)
    monkeypatch.delenv("AWS_MAX_ATTEMPTS")
    assert len(replies) == 2
    assert copied(tmp_path) == CONTENT


def test_tests_find_no_credentials_and_ask_no_machine_for_its_role(monkeypatch):
    monkeypatch.setattr("botocore.httpsession.URLLib3Session.send", lambda *_: pytest.fail("it asked"))
    assert boto3.Session().get_credentials() is None
