"""Fifty clients poll and view while a slide is analysed, with 10,000 more slides in the catalog.

python -m benchmarks.load SLIDE [--model NAME] [--embedded]

The model comes from your data folder; everything else is made for the run, on loopback.
"""

import argparse
import random
import re
import shutil
import tempfile
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import httpx
import numpy as np

from benchmarks.worklist import fill_catalog
from milscope.settings import Settings
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from tests.running_service import api_client, running_service
from tests.servers import postgres_server, redis_server

_LIST_QUERIES = ("", "sort=-probability", "search=case+77", "call=tumour&offset=3000", "sort=name")


def act_as_a_client(url, accepted, tiles, seed, until):
    """Each second: the job and two tiles of the slide. Every fifth: a page of the worklist."""
    rng, timings = random.Random(seed), []
    with api_client(url) as http:

        def get(kind, path):
            started = time.perf_counter()
            try:
                is_error = http.get(path).is_error
            except httpx.TransportError:
                is_error = True
            timings.append((kind, time.perf_counter() - started, is_error))

        due = time.monotonic() + rng.random()
        while not until():
            time.sleep(max(0, due - time.monotonic()))
            due += 1
            get("GET /jobs/{id}", f"/jobs/{accepted['job_id']}")
            for tile in rng.choices(tiles, k=2):
                get("slide tile", tile)
            if rng.random() < 0.2:
                get("GET /slides", f"/slides?{rng.choice(_LIST_QUERIES)}")
    return timings


def tile_paths(service, slide_id):
    """Those of the pyramid's three sharpest levels, around the slide's centre."""
    description = service.http.get(f"/slides/{slide_id}/image.dzi").text
    width, height, side = (
        int(re.search(rf'{key}="(\d+)"', description)[1]) for key in ("Width", "Height", "TileSize")
    )
    top = (max(width, height) - 1).bit_length()

    def middle(pixels, level):
        count = -(-pixels // (side << (top - level)))
        return range(count)[max(0, count // 2 - 8) :][:16]

    return [
        f"/slides/{slide_id}/image_files/{level}/{column}_{row}.jpg"
        for level in range(top - 2, top + 1)
        for column in middle(width, level)
        for row in middle(height, level)
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path)
    parser.add_argument("--model", default="lymph-node")
    parser.add_argument("--clients", type=int, default=50)
    parser.add_argument("--seconds", type=float, default=60, help="stop then, if the analysis has not ended")
    parser.add_argument("--embedded", action="store_true", help="SQLite in place of Redis and PostgreSQL")
    options = parser.parse_args()
    with ExitStack() as stack:
        data_dir = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        model = ModelStore(DataFolder(Settings().data_dir)).path(options.model)
        shutil.copytree(model, DataFolder(data_dir).models / "measured")
        urls = {"redis_url": None, "database_url": None}
        if not options.embedded:
            urls = {"redis_url": stack.enter_context(redis_server()).url}
            urls["database_url"] = stack.enter_context(postgres_server()).url
        fill_catalog(Settings(data_dir=data_dir, **urls), 10_000)
        service = stack.enter_context(running_service(data_dir, **urls))
        accepted = service.submit(options.slide, model="measured")
        tiles = tile_paths(service, accepted["slide_id"])
        service.wait(
            accepted["job_id"], until=lambda job: job["progress"]["stage"] == "embedding" or job["ended_at"]
        )
        started, is_over = time.monotonic(), threading.Event()
        with ThreadPoolExecutor(options.clients) as pool:
            clients = [
                pool.submit(act_as_a_client, service.url, accepted, tiles, seed, is_over.is_set)
                for seed in range(options.clients)
            ]
            try:
                while (
                    not (job := service.job(accepted["job_id"]))["ended_at"]
                    and time.monotonic() < started + options.seconds
                ):
                    time.sleep(0.5)
            finally:
                is_over.set()
    print(
        f"{options.clients} clients for {time.monotonic() - started:.0f} s; the job was then {job['status']}"
    )
    report([timing for client in clients for timing in client.result()])


def report(timings):
    milliseconds = defaultdict(list)
    for kind, seconds, _ in timings:
        milliseconds[kind].append(1000 * seconds)
    for kind, values in milliseconds.items():
        median, p99 = np.percentile(values, [50, 99])
        print(f"{kind:15} {len(values):6} requests   median {median:5.0f} ms   p99 {p99:5.0f} ms")
    errors = sum(is_error for *_, is_error in timings)
    print(f"{errors} errors")
    raise SystemExit(bool(errors))


if __name__ == "__main__":
    main()
