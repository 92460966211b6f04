"""Downloads through the hub's own client, from a server on this machine that fails as networks do."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

from milscope.errors import MilscopeError
from milscope_models.encoders.files import find_files


class FailingNetwork(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_error(403)

    def do_HEAD(self):
        self.send_response(200)
        for name, value in {"X-Repo-Commit": "a" * 40, "ETag": '"abc"', "Content-Length": "1000"}.items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()  # and none of the promised bytes

    def log_message(self, *_):
        pass


@pytest.mark.parametrize("fault", ["proxy refuses", "download is cut"])
def test_a_failed_download_gives_the_offline_instructions(fault, tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), FailingNetwork) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        address = f"127.0.0.1:{server.server_port}"
        hub = f"https://{address}" if fault == "proxy refuses" else f"http://{address}"
        for name in ("no_proxy", "http_proxy", "all_proxy", "https_proxy", "hf_token"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv("HTTPS_PROXY", f"http://{address}")
        monkeypatch.setattr(constants, "ENDPOINT", hub)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub + "/{repo_id}/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(file_download.time, "sleep", lambda _: None)
        huggingface_hub.close_session()  # a session reads the proxy's address once
        try:
            with pytest.raises(MilscopeError, match=r"encoder_unavailable: .*hf download lab/own") as refusal:
                find_files("lab/own")
        finally:
            huggingface_hub.close_session()
            server.shutdown()
    expected = "ProxyError" if fault == "proxy refuses" else "RemoteProtocolError"
    assert type(refusal.value.__cause__).__name__ == expected
