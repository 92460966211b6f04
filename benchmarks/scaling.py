"""Time two workers of one thread each against one, and measure what a job costs the catalog and the broker.

python -m benchmarks.scaling SLIDE COHORT_FOLDER [--slides 16] [--encoder resnet18]
python -m benchmarks.scaling --costs-only
"""

import argparse
import os
import shutil
import tempfile
import threading
import time
from pathlib import Path
from unittest.mock import patch

import redis
import sqlalchemy as sa

from benchmarks.faults_lab import running_lab
from milscope.catalog.broker import Broker
from milscope.catalog.database import Catalog
from milscope.catalog.leases import Leases, Success
from milscope.catalog.parts import Part, Waiting, must_give_way, wait_for_parts
from milscope.catalog.tables import JobRecord
from milscope.catalog.workers import announce_worker
from milscope.schemas.base import Schema
from milscope.settings import Settings
from milscope_worker.attempt import RENEW_SECONDS, Handler
from milscope_worker.handlers import HANDLERS
from milscope_worker.runner import JobRunner
from tests.drawing import draw_tissue, write_svs
from tests.servers import postgres_server, redis_server

TARGET = 1.7
LEASE_SECONDS = 30


def time_workers(folder, slide, cohort_slides, encoder, tile_px):
    """Return the seconds that the cohort's embedding and the slide take, by the number of workers."""
    from tests.tiny_model import save_tiny_model

    # The heads have random weights: they take no time beside the encoder.
    save_tiny_model(folder / "data", encoder, tile_um=128.0, tile_px=tile_px)
    seconds = {}
    with running_lab(folder, 2, embedded=False, lease_seconds=LEASE_SECONDS) as lab:
        # A worker of one thread still reads while it encodes, so one alone would borrow the other's core.
        for worker, core in zip(lab.workers, sorted(os.sched_getaffinity(0))[:2], strict=True):
            os.sched_setaffinity(worker.process.pid, {core})
            worker.freeze()
        added = [lab.api.submit(path) for path in (slide, *cohort_slides)]
        for each in added:
            lab.post(f"/jobs/{each['job_id']}/cancel")
        for worker in lab.workers:
            worker.thaw()
        rows = [f"{path.name},{('normal', 'tumour')[at % 2]}" for at, path in enumerate(cohort_slides)]
        cohort = lab.api.add_cohort("\n".join(["slide,label", *rows]))
        for count in (2, 1):
            _load_encoders(lab, folder)
            shutil.rmtree(lab.folder.features(""))
            lab.folder.features("").mkdir()
            slide_seconds = _analyse(lab, added[0]["slide_id"])
            seconds[count] = {"slide": slide_seconds, "cohort": _embed_cohort(lab, cohort)}
            lab.workers[count - 1].process.terminate()
            lab.workers[count - 1].process.wait()
    return seconds


def _load_encoders(lab, folder):
    """Send small slides until each worker has analysed one."""
    workers = sa.select(JobRecord.worker).filter_by(status="succeeded").distinct()
    for seed in range(0, 40, 2):
        paths = [
            write_svs(folder / f"{n}.svs", draw_tissue(1000, 1000, seed=seed + n), mpp=0.5) for n in (0, 1)
        ]
        for sent in [lab.api.submit(path) for path in paths]:
            assert lab.api.wait(sent["job_id"])["status"] == "succeeded"
        if len(lab.ask(workers)) == len(lab.workers):
            return
    raise RuntimeError("a worker takes no jobs")


def _embed_cohort(lab, cohort):
    """From when the slides are queued until the last is embedded. The rest of the study is cancelled."""
    study = lab.api.start_study(cohort, "evaluate")
    times = sa.select(JobRecord.created_at, JobRecord.ended_at, JobRecord.status).filter_by(parent_id=study)
    while not (parts := lab.ask(times)) or not all(part.ended_at for part in parts):
        assert parts or not (error := lab.api.job(study)["error"]), error
        time.sleep(0.25)
    lab.api.http.post(f"/jobs/{study}/cancel")
    assert {part.status for part in parts} == {"succeeded"}
    return max(part.ended_at for part in parts) - min(part.created_at for part in parts)


def _analyse(lab, slide_id):
    """From the request to the result."""
    job_id = lab.post(f"/slides/{slide_id}/jobs")["job_id"]
    times = sa.select(JobRecord.created_at, JobRecord.ended_at, JobRecord.status).filter_by(id=job_id)
    while not (job := lab.ask(times)[0]).ended_at:
        time.sleep(0.5)
    assert job.status == "succeeded"
    return job.ended_at - job.created_at


class _Nothing(Handler):
    def run(self, job, out):
        return Success(Schema(), 1)


def measure_costs(folder, count):
    """Return each server's CPU milliseconds for one of each thing that workers make it do."""
    with postgres_server() as postgres, redis_server() as redis_program:
        settings = Settings(data_dir=folder, database_url=postgres.url, redis_url=redis_program.url)
        catalog = Catalog(settings)
        catalog.migrate()
        leases, broker = Leases(catalog, LEASE_SECONDS), Broker(settings, catalog.folder)
        with catalog.transaction() as session:
            session.add(study := JobRecord(kind="nothing", payload={}))
        lease, listener = leases.claim("worker"), redis.Redis.from_url(redis_program.url)

        def cost_ms(server, work, repeats=count):
            before = _cpu_seconds(server)
            for _ in range(repeats):
                work()
            return 1000 * (_cpu_seconds(server) - before) / count

        def run_parts():
            wait_for_parts(catalog, lease, study, Waiting("embedding", count, [Part("nothing", {})] * count))
            with patch.dict(HANDLERS, nothing=_Nothing):
                JobRunner(settings, catalog, None, "worker", threading.Event()).run_waiting_jobs()

        costs = {
            "renewal": cost_ms(
                postgres, lambda: (leases.renew(lease, "", 0, 1), must_give_way(catalog, lease))
            ),
            "sign of life": cost_ms(postgres, lambda: announce_worker(catalog, "worker", LEASE_SECONDS)),
            "job": cost_ms(postgres, run_parts, repeats=1),
            "wake-up": cost_ms(redis_program, lambda: (broker.wake(1), listener.brpop("milscope"))),
        }
        catalog.close()
    return costs


def _cpu_seconds(program):
    return sum(sum(process.cpu_times()[:4]) for process in program.family())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("slide", type=Path, nargs="?")
    parser.add_argument("cohort", type=Path, nargs="?", help="a folder of SVS slides")
    parser.add_argument("--slides", type=int, default=16, help="how many of the cohort's")
    parser.add_argument("--encoder", default="resnet18")
    parser.add_argument("--tile-px", type=int, default=224)
    parser.add_argument("--jobs", type=int, default=1000, help="over which the costs are measured")
    parser.add_argument("--costs-only", action="store_true")
    given = parser.parse_args()
    if not (given.costs_only or given.cohort):
        parser.error("give a slide and a cohort's folder")
    with tempfile.TemporaryDirectory() as folder:
        if not given.costs_only:
            slides = sorted(given.cohort.glob("*.svs"))[: given.slides]
            seconds = time_workers(Path(folder), given.slide, slides, given.encoder, given.tile_px)
            for work, alone in seconds[1].items():
                both = seconds[2][work]
                ratio = f"{alone / both:.2f} times as fast (the target is {TARGET})"
                print(f"{work}: {alone:.1f} s with one worker, {both:.1f} s with two: {ratio}")
        costs = measure_costs(Path(folder) / "costs", given.jobs)
    print("CPU time of the server:", ", ".join(f"{name} {ms:.2f} ms" for name, ms in costs.items()))
    steady_ms = costs["renewal"] / RENEW_SECONDS + costs["sign of life"] / (LEASE_SECONDS / 10)
    for job_seconds in (1, 10, 60):
        workers = 500 / (steady_ms + costs["job"] / job_seconds)
        print(f"Half a core of PostgreSQL feeds {workers:.0f} workers whose jobs take {job_seconds} s.")


if __name__ == "__main__":
    main()
