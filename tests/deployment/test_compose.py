import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import urlsplit

import psycopg
import pytest
import redis

from milscope import Client
from tests.deployment.compose import ROOT, Container, read_services
from tests.drawing import draw_tissue, write_svs
from tests.running_service import wait_until
from tests.servers import Program, free_port, postgres_server
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="module")
def services():
    return read_services()


def test_the_dockerfile_passes_a_linter():
    if not shutil.which("dockerfile-utils"):
        pytest.skip("needs a Dockerfile linter: npm install -g dockerfile-utils")

    lint = subprocess.run(
        ["dockerfile-utils", "lint", "Dockerfile"], cwd=ROOT, capture_output=True, text=True
    )

    assert (lint.returncode, lint.stdout) == (0, "")


def test_only_the_gateway_is_published_and_on_loopback(services):
    published = {
        name: [port["host_ip"] for port in one["ports"]] for name, one in services.items() if "ports" in one
    }

    assert published == {"gateway": ["127.0.0.1"]}


def test_every_server_is_checked_and_restarted(services):
    for name in ("gateway", "worker", "postgres", "redis"):
        assert services[name]["restart"] == "unless-stopped"
        assert services[name]["healthcheck"]["test"]


def test_the_operator_chooses_the_address_and_the_data_folder():
    services = read_services(MILSCOPE_BIND="192.0.2.1", MILSCOPE_PORT="81", MILSCOPE_DATA_VOLUME="/mnt/lab")

    assert [(port["host_ip"], port["published"]) for port in services["gateway"]["ports"]] == [
        ("192.0.2.1", "81")
    ]
    assert services["worker"]["volumes"][0]["source"] == "/mnt/lab"


def test_passwords_are_drawn_once_for_each_installation(services, tmp_path):
    def passwords_after_starting(name):
        (tmp_path / name).mkdir(exist_ok=True)
        Container(services["passwords"], tmp_path / name).run()
        return {path.read_text() for path in (tmp_path / name).glob("secrets/*_password")}

    first, again, other = map(passwords_after_starting, ("one", "one", "other"))

    assert first == again
    assert [len(password) for password in first | other] == [48] * 4


@pytest.mark.skipif(sys.platform != "linux", reason="needs flock")
def test_each_gpu_gets_one_worker(tmp_path):
    worker = Container(read_services("docker-compose.gpu.yml")["worker"], tmp_path)
    stand_ins = {"nvidia-smi": "echo GPU-a; echo GPU-b", "milscope": "echo $CUDA_VISIBLE_DEVICES; exec cat"}
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    variables = worker.environment | {"PATH": f"{tmp_path}:{worker.environment['PATH']}"}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}

    with ExitStack() as replicas:
        said = [
            replicas.enter_context(subprocess.Popen(worker.command, env=variables, **pipes)).stdout.readline()
            for _ in range(3)
        ]

    assert [line[:14].strip() for line in said] == [b"GPU-a", b"GPU-b", b"No GPU is free"]


def test_the_composed_commands_analyse_a_slide(services, tmp_path, tiny_encoder):
    if not shutil.which("redis-server"):
        pytest.skip("needs Redis: apt-get install redis-server")
    containers = {name: Container(service, tmp_path) for name, service in services.items()}
    gateway, worker, cache = containers["gateway"], containers["worker"], containers["redis"]
    containers["passwords"].run()
    save_tiny_model(gateway.mounts["/data"], tiny_encoder)
    port, redis_port = free_port(), free_port()

    with ExitStack() as running:

        def start(container, *arguments, changes=()):
            command = [*container.command, *arguments]
            program = Program(
                command, lambda: container.is_healthy(changes), env=container.environment, cwd=tmp_path
            )
            running.callback(program.kill)
            return program.start()

        postgres = running.enter_context(postgres_server())
        set_up_as_its_image_would(postgres.url, containers["postgres"].environment)
        for name, address, local_port in (
            ("milscope_redis_url", "@redis:6379", redis_port),
            ("milscope_database_url", "@postgres:5432", urlsplit(postgres.url).port),
        ):
            secret = gateway.mounts["/secrets"] / name
            secret.write_text(secret.read_text().replace(address, f"@127.0.0.1:{local_port}"))
        start(cache, "--bind", "127.0.0.1", "--port", redis_port, changes=[("ping", f"-p {redis_port} ping")])
        start(gateway, "--host", "127.0.0.1", "--port", port, changes=[("8000", str(port))])
        replica = start(worker)
        token = subprocess.check_output(["milscope", "token"], env=gateway.environment, text=True)

        with Client(f"http://127.0.0.1:{port}", token) as client:
            slide = write_svs(tmp_path / "slide.svs", draw_tissue(500, 400))
            assert client.wait(client.submit(slide, model="tiny").job_id).status == "succeeded"
        with pytest.raises(redis.AuthenticationError), redis.Redis("127.0.0.1", redis_port) as stranger:
            stranger.ping()
        with psycopg.connect(
            (gateway.mounts["/secrets"] / "milscope_database_url").read_text().strip()
        ) as catalog:
            assert catalog.execute("select status from jobs").fetchall() == [("succeeded",)]
        replica.process.terminate()
        wait_until(lambda: replica.process.poll() is not None, "the worker to stop")
        assert not worker.is_healthy()


def set_up_as_its_image_would(url, variables):
    """Make the database, and demand the password for it."""
    user, database = variables["POSTGRES_USER"], variables["POSTGRES_DB"]
    password = Path(variables["POSTGRES_PASSWORD_FILE"]).read_text()
    with psycopg.connect(url, autocommit=True) as server:
        server.execute(f"create database {database}")
        server.execute(f"alter role {user} password '{password}'")
        rules = Path(server.execute("show hba_file").fetchone()[0])
        rules.write_text(f"host {database} all 127.0.0.1/32 scram-sha-256\n")
        server.execute("select pg_reload_conf()")
