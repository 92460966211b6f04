"""Deep Zoom tiles a second over HTTP, against OpenSlide's DeepZoomGenerator called in this process.

    python -m benchmarks.slide_tiles SLIDE

Both make the same tiles, at the same JPEG quality: screenfuls of tissue at the four finest levels.
Needs redis-server.
"""

import argparse
import http.client
import json
import random
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from functools import partial
from io import BytesIO
from pathlib import Path

import numpy as np
import redis
from openslide import OpenSlide
from openslide.deepzoom import DeepZoomGenerator

from milscope_service.rendering.pyramid import OVERLAP_PX, TILE_PX
from milscope_service.rendering.slide_views import JPEG_QUALITY
from tests.running_service import MILSCOPE, TOKEN, environment, wait_until
from tests.servers import Program, free_port, redis_server

Tile = tuple[int, int, int]  # level, column, row
SCREENS = 32
SCREEN_COLUMNS, SCREEN_ROWS = 4, 3
ROUNDS = 3
BROWSER_CONNECTIONS = 6


def choose_tiles(path: Path) -> list[Tile]:
    with OpenSlide(path) as slide:
        pyramid = DeepZoomGenerator(slide, TILE_PX, OVERLAP_PX, limit_bounds=True)
        overview = np.asarray(slide.get_thumbnail((256, 256)).convert("L"))
    spots = random.Random(0).sample(list(np.argwhere(overview < 200) / overview.shape), SCREENS)
    tiles = []
    for screen, (down, across) in enumerate(spots):
        level = pyramid.level_count - 1 - screen % 4
        columns, rows = pyramid.level_tiles[level]
        tiles += [
            (level, min(int(across * columns) + right, columns - 1), min(int(down * rows) + below, rows - 1))
            for below in range(SCREEN_ROWS)
            for right in range(SCREEN_COLUMNS)
        ]
    return list(dict.fromkeys(tiles))


def rate(tiles: list[Tile], lanes: int, work: Callable[[Iterator[Tile]], None]) -> float:
    remaining, started = iter(tiles), time.perf_counter()
    with ThreadPoolExecutor(lanes) as pool:
        list(pool.map(work, [remaining] * lanes))
    return len(tiles) / (time.perf_counter() - started)


def openslide_rate(path: Path, tiles: list[Tile], lanes: int) -> float:
    with OpenSlide(path) as slide:
        pyramid = DeepZoomGenerator(slide, TILE_PX, OVERLAP_PX, limit_bounds=True)

        def work(remaining: Iterator[Tile]) -> None:
            for level, column, row in remaining:
                pyramid.get_tile(level, (column, row)).save(BytesIO(), "JPEG", quality=JPEG_QUALITY)

        return rate(tiles, lanes, work)


def ask(connection: http.client.HTTPConnection, path: str, body: object = None) -> bytes:
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    connection.request("POST" if body else "GET", path, json.dumps(body) if body else None, headers)
    response = connection.getresponse()
    content = response.read()
    if response.status >= 300:
        raise SystemExit(f"{path}: {response.status} {content!r}")
    return content


def fetch(port: int, slide_url: str, remaining: Iterator[Tile]) -> None:
    with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
        for level, column, row in remaining:
            ask(connection, f"{slide_url}/image_files/{level}/{column}_{row}.jpg")


@contextmanager
def gateway(slide: Path, redis_url: str) -> Iterator[tuple[Program, int, str]]:
    """With no worker, so that no analysis competes."""
    port = free_port()

    def register() -> str | None:
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            try:
                return str(json.loads(ask(connection, "/slides/register", {"path": str(slide)}))["slide_id"])
            except ConnectionError:
                return None

    with tempfile.TemporaryDirectory() as data_dir:
        settings = environment(data_dir, redis_url=redis_url, slide_folders=slide.parent)
        program = Program([*MILSCOPE, "serve", "--port", port], env=settings).start()
        try:
            slide_id = wait_until(register, "the gateway")
            time.sleep(3)  # its decoder processes are starting
            yield program, port, f"/slides/{slide_id}"
        finally:
            program.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("slide", type=Path)
    path = parser.parse_args().slide.resolve()
    tiles = choose_tiles(path)
    print(f"{len(tiles)} tiles of {TILE_PX + 2 * OVERLAP_PX} px; tiles/s, median of {ROUNDS} rounds")
    print(
        "at once  DeepZoomGenerator  uncached  cached  uncached/generator  cached/generator  cached/uncached"
    )
    with redis_server() as cache, gateway(path, cache.url) as (program, port, slide_url):
        for lanes in (1, BROWSER_CONNECTIONS):
            rounds = []
            for _ in range(ROUNDS):
                redis.Redis.from_url(cache.url).flushall()
                over_http = partial(rate, tiles, lanes, partial(fetch, port, slide_url))
                rounds.append((openslide_rate(path, tiles, lanes), over_http(), over_http()))
            generator, uncached, cached = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{lanes:7} {generator:18.0f} {uncached:9.0f} {cached:7.0f} {uncached / generator:19.2f} "
                f"{cached / generator:17.2f} {cached / uncached:16.2f}"
            )
        own, *decoders = (process.memory_info().rss / 1e6 for process in program.family())
        print(f"resident MB: gateway {own:.0f}; decoders {', '.join(f'{size:.0f}' for size in decoders)}")


if __name__ == "__main__":
    main()
