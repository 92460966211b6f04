import httpx
import pytest

from milscope import Client
from tests.drawing import draw_tissue, write_svs
from tests.running_service import MILSCOPE, TOKEN, environment
from tests.servers import Program, free_port
from tests.tiny_model import save_tiny_model


def answers(url):
    try:
        return httpx.get(f"{url}/health", trust_env=False).is_success
    except httpx.TransportError:
        return False


@pytest.fixture(scope="package")
def gateway(tmp_path_factory, tiny_encoder):
    """Apart from its worker, so that it can be killed alone."""
    data_dir, slide_folder, port = (
        tmp_path_factory.mktemp("client"),
        tmp_path_factory.mktemp("disk"),
        free_port(),
    )
    save_tiny_model(data_dir, tiny_encoder)
    save_tiny_model(data_dir, tiny_encoder, "odd-classes", classes=("None", "-1"))
    settings = environment(data_dir, default_model="tiny", slide_folders=slide_folder)
    url = f"http://127.0.0.1:{port}"
    gateway = Program([*MILSCOPE, "serve", "--port", port], lambda: answers(url), env=settings)
    gateway.url, gateway.slide_folder = url, slide_folder
    worker = Program([*MILSCOPE, "worker"], env=settings)
    try:
        worker.start()
        yield gateway.start()
    finally:
        gateway.kill()
        worker.kill()


@pytest.fixture
def client(gateway):
    with Client(gateway.url, TOKEN) as client:
        yield client


@pytest.fixture
def slide(tmp_path):
    (tmp_path / "slides").mkdir()
    return write_svs(tmp_path / "slides" / "case-1.svs", draw_tissue(500, 400))
