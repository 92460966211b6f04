import json
import logging
import re
import socket

import httpx
import pytest
from click.testing import CliRunner

from milscope.catalog.tables import new_id
from milscope_cli.main import main
from tests.running_service import TOKEN, api_client
from tests.service.gateway import problem_of, running_gateway


@pytest.fixture
def stranger(gateway):
    with httpx.Client(base_url=gateway.url, trust_env=False) as client:
        yield client


def operations(gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    found = [(method.upper(), re.sub(r"\{\w+\}", "1", path)) for path in paths for method in paths[path]]
    assert len(found) > 30
    return found


def sign_in(client, token=TOKEN, path="/session"):
    return client.post(path, headers={"Authorization": f"Bearer {token}"}).raise_for_status()


def run_token(gateway, *arguments):
    return CliRunner().invoke(
        main, ["token", *arguments], env={"MILSCOPE_DATA_DIR": str(gateway.folder.root)}
    )


@pytest.mark.parametrize("headers", [{}, {"Authorization": "Bearer wrong"}, {"Authorization": "Bearer"}])
def test_every_route_but_health_refuses_a_missing_or_wrong_token(gateway, stranger, headers):
    open_routes = [
        route for route in operations(gateway) if stranger.request(*route, headers=headers).status_code != 401
    ]
    assert open_routes == [("GET", "/health")]


def test_a_read_only_token_is_refused_exactly_where_a_route_writes_or_exports_a_model(gateway):
    with api_client(gateway.url, gateway.service.tokens.create(new_id(), read_only=True)) as reader:
        refused = [route for route in operations(gateway) if reader.request(*route).status_code == 403]
    writing = ("POST", "PUT", "PATCH", "DELETE")
    assert refused == [
        (method, path)
        for method, path in operations(gateway)
        if (method in writing and path != "/session") or path == "/models/1/file"
    ]


@pytest.mark.parametrize("path", ["//slides", "/docs/../slides", "/health/../slides", "/assets/../../app.py"])
def test_a_public_prefix_leads_to_nothing_private(gateway, path):
    assert first_answer(gateway, f"GET {path} HTTP/1.1\r\nHost: x\r\n\r\n") in (401, 404)


@pytest.mark.parametrize("path", ["/slides", "/slides/register", "/uploads"])
def test_the_token_is_checked_before_the_body_is_read(gateway, path):
    head = f"POST {path} HTTP/1.1\r\nHost: x\r\nContent-Length: 999999999\r\nExpect: 100-continue\r\n\r\n"
    assert first_answer(gateway, head) == 401


def first_answer(gateway, request):
    with socket.create_connection(("127.0.0.1", httpx.URL(gateway.url).port)) as connection:
        connection.sendall(request.encode())
        return int(connection.recv(100).split()[1])


def test_the_token_command_alone_gives_a_token_that_works(gateway):
    with api_client(gateway.url, run_token(gateway).stdout.strip()) as client:
        assert client.get("/session").json()["read_only"] is False


def test_tokens_are_listed_by_name_and_a_name_is_used_once(gateway):
    secret = run_token(gateway, "--name", "Dr Müller", "--read-only").stdout.strip()
    listing = run_token(gateway, "list").stdout
    assert re.search("read-only +Dr Müller", listing)
    assert secret not in listing
    assert "already" in run_token(gateway, "--name", "Dr Müller").stderr


def test_no_secret_reaches_the_data_folder_or_the_log(gateway, stranger, caplog):
    caplog.set_level(logging.INFO, "milscope")
    token = gateway.service.tokens.create(new_id())
    [cookie] = sign_in(stranger, token).cookies.values()
    stranger.get(f"/jobs/{token}?token={token}")
    written = b"".join(path.read_bytes() for path in gateway.files("catalog"))
    logged = repr([vars(record) for record in caplog.records if record.name.startswith("milscope")])
    assert "signed in" in logged
    for secret in (token, cookie, TOKEN):
        assert secret.encode() not in written
        assert secret not in logged


def test_the_cookie_is_hidden_from_scripts_and_other_sites(stranger):
    flags = sign_in(stranger).headers["Set-Cookie"].lower()
    assert "httponly" in flags
    assert "samesite=strict" in flags
    assert stranger.get("/slides").status_code == 200


def test_revoking_a_token_ends_its_browser_sessions(gateway, stranger):
    token = run_token(gateway, "--name", "leaver").stdout.strip()
    sign_in(stranger, token)
    run_token(gateway, "revoke", "leaver")
    run_token(gateway, "--name", "leaver")
    assert stranger.get("/slides").status_code == 401
    assert stranger.get("/slides", headers={"Authorization": f"Bearer {token}"}).status_code == 401


def test_signing_out_makes_a_copied_cookie_useless(gateway, stranger):
    cookie = sign_in(stranger).headers["Set-Cookie"].partition(";")[0]
    stranger.delete("/session", headers={"Origin": gateway.url}).raise_for_status()
    assert stranger.get("/slides", headers={"Cookie": cookie}).status_code == 401


@pytest.mark.parametrize(
    "headers", [{}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Sec-Fetch-Site": "same-site"}]
)
def test_a_cookie_writes_only_from_the_services_own_page(gateway, stranger, headers):
    slide = f"/slides/{gateway.add()['slide_id']}"
    sign_in(stranger)
    assert problem_of(stranger.delete(slide, headers=headers)) == (403, "forbidden")
    assert stranger.delete(slide, headers={"Origin": gateway.url}).status_code == 204


def test_refusals_carry_the_security_headers_too(stranger):
    headers = stranger.get("/slides").headers
    assert headers["Content-Security-Policy"].startswith("default-src 'self';")
    assert headers["Cache-Control"] == "no-store"


def test_who_viewed_and_who_deleted_a_slide_is_logged(gateway):
    slide_id = gateway.add()["slide_id"]
    with api_client(gateway.url, gateway.service.tokens.create("pathologist", read_only=True)) as reader:
        for _ in range(2):
            reader.get(f"/slides/{slide_id}/image.dzi")
    gateway.http.delete(f"/slides/{slide_id}")
    lines = map(json.loads, (gateway.folder.catalog / "audit.log").read_text().splitlines())
    events = [(line["caller"], line["message"]) for line in lines if line.get("slide_id") == slide_id]
    assert events == [("pathologist", "viewed"), ("MILSCOPE_TOKEN", "deleted")]


def test_it_works_under_a_path_prefix_whether_or_not_the_proxy_strips_it(new_data_dir):
    with running_gateway(new_data_dir(), public_url="https://lab.example/tools/mil/") as gateway:
        assert gateway.http.get("/tools/mil").headers["Location"] == "/tools/mil/"
        for seen in ("/tools/mil", ""):
            response = gateway.http.post(f"{seen}/slides", files={"file": ("a.svs", b"pixels")})
            assert response.headers["Location"] == f"/tools/mil/jobs/{response.json()['job_id']}"
            cookie = sign_in(gateway.http, path=f"{seen}/session").headers["Set-Cookie"]
            assert "Path=/tools/mil;" in cookie
            assert "Secure" in cookie
            wrong = {"Authorization": "Bearer wrong"}
            assert gateway.http.get(f"{seen}/slides", headers=wrong).status_code == 401
            assert gateway.http.get(f"{seen}/health", headers=wrong).status_code == 200
            assert gateway.http.get(f"{seen}/openapi.json").json()["servers"] == [{"url": "/tools/mil"}]
