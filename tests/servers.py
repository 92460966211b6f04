"""Private Redis, PostgreSQL and S3 servers on loopback, for tests and benchmarks."""

import json
import os
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager, suppress
from http.client import HTTPConnection
from pathlib import Path

import boto3
import psutil
import psycopg
import pytest
import redis
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError

from tests.running_service import MILSCOPE, wait_until


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Program:
    """A process that can be killed, frozen and started again, with all its children."""

    def __init__(self, command, answers=lambda: True, **options):
        self._command, self._answers = [str(part) for part in command], answers
        self._options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        self.process = None

    def start(self):
        self.process = subprocess.Popen(self._command, start_new_session=True, **self._options)
        wait_until(lambda: self._answers() or self.process.poll() is not None, self._command[0])
        assert self.process.poll() is None, f"{self._command} did not start"
        return self

    def family(self):
        parent = psutil.Process(self.process.pid)
        return [parent, *parent.children(recursive=True)]

    def freeze(self):
        self._signal(signal.SIGSTOP)

    def thaw(self):
        self._signal(signal.SIGCONT)

    def kill(self):
        if self.process and self.process.poll() is None:
            self.freeze()  # so that it starts no further child
            family = self._signal(signal.SIGKILL)
            self.process.wait()
            wait_until(lambda: not any(map(is_alive, family)), "its children to end")

    def _signal(self, number):
        family = self.family()
        for process in family:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)
        return family


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE
    return False


def gateway_program(**options):
    """`milscope serve`, not yet started. It keeps its port when it is started again."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"

    def answers():
        with suppress(OSError), closing(HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200

    gateway = Program([*MILSCOPE, "serve", "--port", port], answers, **options)
    gateway.url = url
    return gateway


@contextmanager
def redis_server():
    """It keeps nothing on disk, so it comes back empty."""
    if not shutil.which("redis-server"):
        pytest.skip("needs Redis: apt-get install redis-server")
    port = free_port()
    url = f"redis://127.0.0.1:{port}/0"

    def answers():
        with suppress(redis.RedisError), redis.Redis.from_url(url) as client:
            return client.ping()

    server = Program(["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], answers)
    server.url = url
    try:
        yield server.start()
    finally:
        server.kill()


@contextmanager
def postgres_server():
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    if not initdb:
        pytest.skip("needs PostgreSQL: apt-get install postgresql")
    port = free_port()
    url = f"postgresql://milscope@127.0.0.1:{port}/postgres"

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(url):
            return True

    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder}
        if os.getuid() == 0:  # PostgreSQL refuses to run as root
            shutil.chown(folder, "nobody")
            options["user"] = "nobody"
        create = [
            initdb,
            "-D",
            folder,
            "-U",
            "milscope",
            "-A",
            "trust",
            "-E",
            "UTF8",
            "--no-locale",
            "--no-sync",
        ]
        subprocess.run(create, check=True, capture_output=True, **options)
        postgres = Path(initdb).resolve().with_name("postgres")
        # Without shared memory files, a killed server leaves none behind.
        tuning = ["-c", "dynamic_shared_memory_type=mmap", "-c", "shared_buffers=16MB"]
        server = Program(
            [postgres, "-D", folder, "-h", "127.0.0.1", "-p", port, "-k", "", *tuning], answers, **options
        )
        server.url = url
        try:
            yield server.start()
        finally:
            if server.process.poll() is None:
                server.thaw()
                server.process.send_signal(signal.SIGQUIT)
                server.process.wait()


@contextmanager
def s3_server(bucket):
    """SeaweedFS with one bucket. `client` may write; the credentials in `environment` may only read."""
    if not shutil.which("weed"):
        pytest.skip("needs SeaweedFS: micromamba install --channel conda-forge seaweedfs")
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    with ExitStack() as held:  # all at once, so that they differ
        listeners = {name: held.enter_context(socket.create_server(("127.0.0.1", 0))) for name in names}
        ports = {name: listener.getsockname()[1] for name, listener in listeners.items()}
    url = f"http://127.0.0.1:{ports['s3.port']}"
    identities = [
        {
            "name": name,
            "actions": actions,
            "credentials": [{"accessKey": name, "secretKey": f"{name}-secret"}],
        }
        for name, actions in (("s3-writer", ["Admin"]), ("s3-reader", ["Read", "List"]))
    ]
    client = boto3.Session("s3-writer", "s3-writer-secret", region_name="us-east-1").client(
        "s3", endpoint_url=url, config=Config(proxies={}, retries={"total_max_attempts": 1})
    )

    def answers():
        with suppress(BotoCoreError, ClientError):
            if not client.list_buckets()["Buckets"]:
                client.create_bucket(Bucket=bucket)
            return client.put_object(Bucket=bucket, Key="ready", Body=bytes(2**20))

    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s3.json").write_text(json.dumps({"identities": identities}))
        options = ports | {
            "dir": folder,
            "ip": "127.0.0.1",
            "ip.bind": "127.0.0.1",
            "master.telemetry": "false",
            "master.peers": "none",
            "master.volumeSizeLimitMB": 1000,
            "filer.localSocket": f"{folder}/filer.sock",
            "s3.localSocket": f"{folder}/s3.sock",
            "s3.config": f"{folder}/s3.json",
            "s3.port.iceberg": 0,
        }
        flags = [f"-{name}={value}" for name, value in options.items()]
        server = Program(["weed", f"-logdir={folder}", "server", "-s3", *flags], answers, cwd=folder)
        server.client = client
        server.environment = {
            "AWS_ENDPOINT_URL": url,
            "AWS_ACCESS_KEY_ID": "s3-reader",
            "AWS_SECRET_ACCESS_KEY": "s3-reader-secret",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }
        try:
            yield server.start()
        finally:
            server.kill()
