"""How soon a long list of slides is sorted, and how long a large export holds up a slide's pictures.

    python -m benchmarks.worklist [--slides 100000] [--tiles 250000]

The catalog, the slide and its result are made up, and served by a real gateway on loopback.
"""

import argparse
import itertools
import math
import random
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import get_args

import numpy as np
import sqlalchemy as sa

from milscope.catalog.database import Catalog
from milscope.catalog.leases import Leases, Success
from milscope.catalog.tables import JobRecord, SlideFigureRecord, SlideRecord, new_id
from milscope.catalog.worklist import (
    figure_columns,
    figures_of,
    name_columns,
    result_columns,
    success_of_analysis,
    summarise,
)
from milscope.schemas.api import ANALYSE_SLIDE, SlideOrder, Summary
from milscope.settings import Settings
from tests.core.results.analyses import lattice, make_analysis
from tests.drawing import draw_tissue, write_svs
from tests.running_service import Api, api_client, environment
from tests.servers import gateway_program, postgres_server

REPEATS = 3


def made_up_summary(rng):
    """Nine results in ten are a class, and the others a number or a risk."""
    kind, figure = rng.choices(("class", "value", "risk"), (18, 1, 1))[0], rng.random()
    if kind != "class":
        return Summary(prediction="high risk", probabilities={}, tile_count=1, warnings=[], **{kind: figure})
    return Summary(
        prediction="tumour" if figure > 0.5 else "normal",
        probabilities={"normal": 1 - figure, "tumour": figure},
        probability=figure,
        probability_of="tumour",
        tile_count=1,
        warnings=[],
    )


def fill_catalog(settings, slide_count):
    rng, slides, jobs, figures = random.Random(0), [], [], []
    payload = {"model": "m", "mpp": None, "precision": "exact"}
    for number in rng.sample(range(slide_count), slide_count):
        name, summary, slide_id, job_id = f"case {number}.svs", made_up_summary(rng), new_id(), new_id()
        slide = {"id": slide_id, "name": name, "registered": False, "path": "", "size_bytes": 0}
        slide |= {"newest_job_id": job_id, "result_job_id": job_id, "model": "m"}
        slides.append(slide | name_columns(name) | result_columns(summary) | figure_columns(summary))
        job = {"id": job_id, "kind": ANALYSE_SLIDE, "slide_id": slide_id, "payload": payload}
        jobs.append(job | Success(summary, 1).columns())
        figures += [
            {"slide_id": slide_id, "name": key, "figure": x} for key, x in figures_of(summary).items()
        ]
    with closing(Catalog(settings)) as catalog:
        catalog.migrate()
        for record, rows in ((SlideRecord, slides), (JobRecord, jobs), (SlideFigureRecord, figures)):
            with catalog.transaction() as session:
                session.execute(sa.insert(record.__table__), rows)
        if settings.database_url:  # as autovacuum would have done while the catalog grew
            with catalog.statements() as session:
                session.execute(sa.text("VACUUM ANALYZE"))


@contextmanager
def gateway_on(data_dir, database_url=None):
    gateway = gateway_program(env=environment(data_dir, database_url=database_url)).start()
    try:
        with api_client(gateway.url) as http:
            yield http
    finally:
        gateway.kill()


def milliseconds_for(http, path):
    started = time.perf_counter()
    http.get(path).raise_for_status()
    return 1000 * (time.perf_counter() - started)


def time_sorting(title, slide_count, database_url=None):
    places = {
        "first page": "",
        "middle": f"&offset={slide_count // 2}",
        "last page": f"&offset={slide_count - 50}",
        "call=tumour": "&call=tumour",
    }
    with tempfile.TemporaryDirectory() as data_dir:
        fill_catalog(Settings(data_dir=data_dir, database_url=database_url), slide_count)
        with gateway_on(data_dir, database_url) as http:
            print(f"{f'{title}, ms':36}" + "".join(f"{place:>13}" for place in places))
            for order in (*get_args(SlideOrder), "-probability&probability_of=normal"):
                paths = [f"/slides?sort={order}{place}" for place in places.values()]
                times = [statistics.median(milliseconds_for(http, p) for _ in range(REPEATS)) for p in paths]
                print(f"{order:36}" + "".join(f"{each:13.0f}" for each in times))


def add_large_result(http, data_dir, tile_count):
    accepted = Api(http).submit(write_svs(data_dir / "drawn.svs", draw_tissue()))
    side = math.isqrt(tile_count)
    lesions = np.kron(np.random.default_rng(0).random((side // 4 + 1,) * 2), np.ones((4, 4)))
    analysis = make_analysis(lattice(side, side), lesions[:side, :side].ravel(), branches=5)
    with closing(Catalog(Settings(data_dir=data_dir))) as catalog:
        leases = Leases(catalog, 60)
        lease = leases.claim("benchmark")
        folder = catalog.folder.result(accepted["slide_id"], accepted["job_id"], 1)
        folder.mkdir(parents=True)
        analysis.save(folder)
        leases.succeed(lease, success_of_analysis(lease.job_id, summarise(analysis.result)))
    return accepted


def time_pictures_during_exports(tile_count):
    with tempfile.TemporaryDirectory() as data_dir, gateway_on(data_dir) as http:
        accepted = add_large_result(http, Path(data_dir), tile_count)
        region = f"/slides/{accepted['slide_id']}/region.jpg?y=0&width=256&height=256"
        pictures = (f"{region}&x={x % 500}" for x in itertools.count())
        print(f"a picture alone: {min(milliseconds_for(http, next(pictures)) for _ in range(50)):.0f} ms")
        for names in (["tiles.geojson"], ["tiles.geojson", "regions.geojson"]):
            with ThreadPoolExecutor() as pool:
                paths = [f"/jobs/{accepted['job_id']}/{name}" for name in names]
                exports, waits = [pool.submit(milliseconds_for, http, path) for path in paths], []
                while not all(export.done() for export in exports):
                    waits.append(milliseconds_for(http, next(pictures)))
                    time.sleep(0.05)
            print(
                f"{' and '.join(names)}: {max(export.result() for export in exports):,.0f} ms; "
                f"the slowest picture meanwhile: {max(waits):,.0f} ms"
            )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--slides", type=int, default=100_000, help="0 leaves the sorting out")
    parser.add_argument("--tiles", type=int, default=250_000, help="0 leaves the exports out")
    options = parser.parse_args()
    if options.slides:
        time_sorting("SQLite", options.slides)
        with postgres_server() as postgres:
            time_sorting("PostgreSQL", options.slides, postgres.url)
    if options.tiles:
        time_pictures_during_exports(options.tiles)


if __name__ == "__main__":
    main()
