import httpx
import pytest

from milscope import Client
from milscope.errors import MilscopeError
from tests.pipelines.studies.commands import milscope


@pytest.mark.parametrize(
    "address",
    [
        "127.0.0.1:8000",
        "http://127.0.0.1:80a0",
        "http://127.0.0.1:99999",
        "http://127.0.0.1:-1",
        "http://127.0.0.1:8000:8000",
        "http://127.0.0.1: 8000",
        "http://127..0.1",
        "http://[::1#token=secret",
        "http://:8000",
        f"http://{'a' * 64}.invalid",
    ],
)
def test_a_mistyped_address_is_refused_before_any_request(address):
    with pytest.raises(MilscopeError, match=r"invalid_input: Give the service's address") as refusal:
        Client(address, "token")

    assert "secret" not in str(refusal.value)


@pytest.mark.parametrize("address", ["HTTP://localhost/", "http://[::1]:8000", "https://my_lab.invalid/a/b"])
def test_other_addresses_are_taken(address):
    with Client(f" {address}#token=abc ") as client:
        assert client.connection.url == address.rstrip("/")


def test_submit_names_a_bad_port(tmp_path):
    printed = milscope(tmp_path, "submit", "a.svs", "--server", "http://127.0.0.1:80a0", succeeds=False)

    assert "any port from 1 to 65535" in printed


def test_a_site_that_is_not_milscope_is_named(monkeypatch):
    def sign_in_page(transport, request):
        return httpx.Response(200, text="<html>Sign in</html>")

    monkeypatch.setattr(httpx.HTTPTransport, "handle_request", sign_in_page)

    with (
        Client("http://lab.invalid", "token") as client,
        pytest.raises(MilscopeError, match="not as milscope"),
    ):
        client.models()
