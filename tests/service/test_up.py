"""`milscope up` as a user runs it."""

import csv
import json
import os
import signal
import socket

import psutil
import pytest
from click.testing import CliRunner

from milscope.catalog.database import Catalog
from milscope.catalog.tables import JobRecord
from milscope.settings import Settings
from milscope_cli.main import main
from milscope_service import supervisor
from tests.running_service import running_service, wait_until
from tests.servers import is_alive

CLASSES = ["benign", "atypical", "malignant"]


def run(data_dir, *arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), env={"MILSCOPE_DATA_DIR": str(data_dir)})


def child(service, command):
    children = psutil.Process(service.process.pid).children()
    return next((process for process in children if is_alive(process) and command in process.cmdline()), None)


@pytest.fixture(scope="module")
def imported(shared_data, resnet18, tmp_path_factory):
    data_dir = tmp_path_factory.mktemp("imported")
    options = f"--name bracs --encoder {resnet18.name} --tile-um 128 --classes {','.join(CLASSES)}"
    result = run(data_dir, "models", "import", shared_data / "acmil/bracs-resnet18-20x.pth", *options.split())
    assert result.exit_code == 0, result.output
    return data_dir


@pytest.mark.parametrize("broker", ["embedded", "redis"])
def test_a_real_slide_gets_probabilities_branch_maps_and_tile_labels(imported, shared_data, broker, request):
    redis_url = request.getfixturevalue("redis").url if broker == "redis" else None
    with running_service(imported, redis_url=redis_url) as service:
        job = service.analyse(shared_data / "scanner/CMU-1-Small-Region.svs", model="bracs")
        result = job["result"]
        maps = [service.http.get(branch["map"]).content for branch in result["branches"]]
        tiles = list(csv.DictReader(service.http.get(f"/jobs/{job['id']}/tiles.csv").text.splitlines()))
        gateway_libraries = " ".join(mapped.path for mapped in child(service, "serve").memory_maps())
        logged = [json.loads(line) for line in service.log_text().splitlines() if line.startswith("{")]
        assert service.token not in service.log_text()
        assert run(imported, "worker", "--check").exit_code == 0
        service.http.delete(f"/slides/{job['slide_id']}")
    assert list(result["probabilities"]) == CLASSES
    assert sum(result["probabilities"].values()) == pytest.approx(1)
    assert len({picture for picture in maps if picture.startswith(b"\x89PNG")}) == 5
    assert len(tiles) == result["tile_count"] > 20
    assert {tile["label"] for tile in tiles} <= set(CLASSES)
    assert "libtorch" not in gateway_libraries
    assert any(line.get("job_id") == job["id"] and line.get("outcome") == "succeeded" for line in logged)
    assert run(imported, "worker", "--check").exit_code == 1


def test_it_makes_a_token_restarts_what_dies_and_stops_cleanly_on_ctrl_c(tmp_path):
    with running_service(tmp_path, token=None) as service:
        assert service.url.startswith("http://127.0.0.1:")
        assert f'curl -H "Authorization: Bearer {service.token}"' in service.log_text()
        for command in ("serve", "worker"):
            child(service, command).kill()
        wait_until(lambda: service.log_text().count('"restarting"') == 2)
        worker = wait_until(lambda: child(service, "worker"))
        wait_until(lambda: f"-{worker.pid}-" in service.log_text())
        assert wait_until(lambda: service.http.get("/ready").is_success)
        family = psutil.Process(service.process.pid).children(recursive=True)
        os.killpg(service.process.pid, signal.SIGINT)
        assert service.process.wait() == 0
        wait_until(lambda: not any(map(is_alive, family)), seconds=10)
        assert "Traceback" not in service.log_text()
    assert run(tmp_path, "token", "list").stdout == ""


def test_stopping_hands_the_running_job_back(new_data_dir, slide):
    with running_service(new_data_dir()) as service:
        job_id = service.submit(slide, model="tiny")["job_id"]
        service.wait(job_id, until=lambda job: job["status"] == "running")  # and still loading torch
    with Catalog(Settings(data_dir=service.data_dir)).statements() as session:
        job = session.get(JobRecord, job_id)
    assert (job.status, job.attempts, job.crashes) == ("queued", 1, 0)


def test_nothing_outlives_a_killed_supervisor(tmp_path):
    with running_service(tmp_path) as service:
        family = psutil.Process(service.process.pid).children(recursive=True)
        service.process.kill()
        assert wait_until(lambda: not any(map(is_alive, family)), seconds=30)


@pytest.mark.parametrize("command", ["up", "serve"])
def test_a_taken_port_is_named(tmp_path, command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run(tmp_path, command, "--port", port)
    assert result.exit_code == 1
    assert f"Port {port} is taken" in result.stderr


@pytest.mark.parametrize(
    ("device", "gpus", "workers", "devices"),
    [
        ("auto", 0, None, ["cpu"]),
        ("auto", 2, None, ["cuda:0", "cuda:1"]),
        ("auto", 2, 3, ["cuda:0", "cuda:1", "cuda:0"]),
        ("cpu", 0, 2, ["cpu", "cpu"]),
        ("auto", 2, 0, []),
    ],
)
def test_there_is_one_worker_for_each_gpu_or_one_for_the_cpu(monkeypatch, device, gpus, workers, devices):
    monkeypatch.setattr(
        supervisor, "working_devices", lambda _: [f"cuda:{n}" for n in range(gpus)] or ["cpu"]
    )
    assert supervisor.worker_devices(Settings(device=device), workers) == devices
