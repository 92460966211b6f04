import shutil

import pytest

from tests.drawing import draw_tissue, write_svs
from tests.servers import postgres_server, redis_server
from tests.service.gateway import running_gateway
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="session")
def new_data_dir(tmp_path_factory, tiny_encoder):
    """Makes data folders that hold the models "tiny" and "other"."""
    template = tmp_path_factory.mktemp("template")
    for seed, name in enumerate(("tiny", "other")):
        save_tiny_model(template, tiny_encoder, name, seed=seed)
    return lambda: shutil.copytree(template, tmp_path_factory.mktemp("service") / "data", symlinks=True)


@pytest.fixture(scope="session")
def slide(tmp_path_factory):
    return write_svs(tmp_path_factory.mktemp("slides") / "drawn.svs", draw_tissue())


@pytest.fixture(scope="package")
def redis():
    with redis_server() as server:
        yield server


@pytest.fixture(scope="package")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="package")
def embedded(new_data_dir):
    with running_gateway(new_data_dir()) as gateway:
        yield gateway


@pytest.fixture(scope="package")
def on_servers(new_data_dir, redis, postgres):
    with running_gateway(new_data_dir(), redis_url=redis.url, database_url=postgres.url) as gateway:
        yield gateway


@pytest.fixture
def gateway(embedded):
    yield embedded
    embedded.clear()


@pytest.fixture
def lab_gateway(on_servers):
    """On Redis and PostgreSQL."""
    yield on_servers
    on_servers.clear()


@pytest.fixture(params=["gateway", "lab_gateway"], ids=["sqlite", "postgresql"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def full_disk(monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=1000)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
