"""Times four waits that users notice.

    python -m benchmarks.speed_waits SMALL_SLIDE [--only command files first streams]

command  a whole `milscope predict` with the starter model and no stored features
files    `predict` for each of many small feature files, with their maps
first    a new service's first job, sent as soon as it answers or after ten idle seconds
streams  reading a job while 200 event streams are open
"""

import argparse
import os
import resource
import socket
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import h5py
import numpy as np

import milscope
from tests.running_service import MILSCOPE, TOKEN, environment, running_service

COMMAND_RUNS = 3
FILE_COUNT = 60
IDLE_SECONDS = 10
STREAM_COUNT = 200


def children_cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(slide: Path, work: Path) -> None:
    seconds, cpu_before = [], children_cpu_seconds()
    for run in range(COMMAND_RUNS):
        command, started = [*MILSCOPE, "predict", slide, "--out", work / "out"], time.perf_counter()
        subprocess.run(command, env=environment(work / f"data-{run}"), check=True, capture_output=True)
        seconds.append(time.perf_counter() - started)
    print(
        f"A whole predict command: {statistics.median(seconds):.2f} s ({min(seconds):.2f} to "
        f"{max(seconds):.2f}), with {(children_cpu_seconds() - cpu_before) / COMMAND_RUNS:.2f} s of CPU time"
    )


def time_files(_slide: Path, work: Path) -> None:
    os.environ["MILSCOPE_DATA_DIR"] = str(work / "data")
    rng, rows = np.random.default_rng(0), ["slide,label"]
    for number in range(FILE_COUNT):
        with h5py.File(work / f"{number}.h5", "w") as file:
            file["features"] = rng.normal(number % 2 / 4, size=(40, 192)).astype(np.float32)
            file["coords"] = 256 * np.argwhere(np.ones((8, 5)))
        rows.append(f"{number}.h5,{'tumour' if number % 2 else 'normal'}")
    (table := work / "labels.csv").write_text("\n".join(rows[:17]))
    options = {"encoder": "drawn", "tile_um": 128, "progress": False}
    training = ["--name=files", "--encoder=drawn", "--tile-um=128", "--folds=2", "--epochs=1"]
    command = [*MILSCOPE, "train", table, *training, "--out", work / "report"]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True, capture_output=True)
    files = sorted(work.glob("*.h5"))
    milscope.predict(files[0], model="files", out=work / "out", **options)
    started, cpu_started = time.perf_counter(), time.process_time()
    outcomes = milscope.predict(files, model="files", out=work / "out", **options)
    assert not any(outcome.error for outcome in outcomes)
    print(
        f"A feature file of 40 tiles: {1000 * (time.perf_counter() - started) / FILE_COUNT:.0f} ms, "
        f"with {1000 * (time.process_time() - cpu_started) / FILE_COUNT:.0f} ms of CPU time"
    )


def time_first(slide: Path, work: Path) -> None:
    for idle_seconds in (0, IDLE_SECONDS):
        with running_service(work / f"data-{idle_seconds}") as service:
            time.sleep(idle_seconds)
            started = time.perf_counter()
            assert service.analyse(slide)["status"] == "succeeded"
            print(f"A first job, after {idle_seconds} idle seconds: {time.perf_counter() - started:.2f} s")


def time_streams(_slide: Path, work: Path) -> None:
    (queued := work / "queued.svs").write_text("No worker will open this.")
    with running_service(work / "data", "--workers", "0") as service, ExitStack() as streams:
        job_ids = [service.submit(queued)["job_id"] for _ in range(STREAM_COUNT)]

        def median_read_ms() -> float:
            times_ms = []
            for job_id in job_ids[:15]:
                time.sleep(0.05)
                started = time.perf_counter()
                service.job(job_id)
                times_ms.append(1000 * (time.perf_counter() - started))
            return statistics.median(times_ms)

        alone_ms, address = median_read_ms(), (service.http.base_url.host, service.http.base_url.port)
        headers = f"Host: {address[0]}\r\nAuthorization: Bearer {TOKEN}"
        sockets = [streams.enter_context(socket.create_connection(address)) for _ in job_ids]
        for stream, job_id in zip(sockets, job_ids, strict=True):
            stream.sendall(f"GET /jobs/{job_id}/events HTTP/1.1\r\n{headers}\r\n\r\n".encode())
        assert all(stream.recv(12) == b"HTTP/1.1 200" for stream in sockets)
        time.sleep(1)
        print(f"Reading a job: {alone_ms:.1f} ms, and {median_read_ms():.1f} ms with {STREAM_COUNT} streams")


def main() -> None:
    waits = {"command": time_command, "files": time_files, "first": time_first, "streams": time_streams}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--only", nargs="+", choices=waits, default=waits)
    options = parser.parse_args()
    for name in options.only:
        with tempfile.TemporaryDirectory() as work:
            waits[name](options.slide, Path(work))


if __name__ == "__main__":
    main()
