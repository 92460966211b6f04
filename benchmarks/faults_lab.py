"""The processes of a fault run, and what can befall them."""

import time
from contextlib import ExitStack, contextmanager, suppress

import httpx
import psutil
import sqlalchemy as sa

from milscope.catalog.database import Catalog
from milscope.catalog.tables import JobRecord, SlideRecord
from milscope.catalog.workers import count_live_workers
from milscope.progress import LOADING_STAGE
from milscope.settings import Settings
from milscope.storage.atomic import PARTIAL_PREFIX
from tests.running_service import MILSCOPE, Api, api_client, environment, wait_until
from tests.servers import Program, gateway_program, postgres_server, redis_server

LEASE_SECONDS = 4
_LONGER_THAN_A_LEASE = LEASE_SECONDS + 1.5


class Lab:
    def __init__(self, stack, folder, workers, embedded, lease_seconds):
        servers = {}
        settings = {"lease_seconds": lease_seconds, "threads": 1, "default_model": "tiny"}
        if not embedded:
            servers = {"Redis": stack.enter_context(redis_server())}
            servers["PostgreSQL"] = stack.enter_context(postgres_server())
            settings |= {"redis_url": servers["Redis"].url, "database_url": servers["PostgreSQL"].url}
        self.servers, self.settings = servers, Settings(data_dir=folder / "data", **settings)
        self._catalog = Catalog(self.settings)
        stack.callback(self._catalog.close)
        self._catalog.migrate()
        self.folder = self._catalog.folder
        log = stack.enter_context((folder / "log.jsonl").open("a"))
        options = {"env": environment(folder / "data", **settings), "stdout": log, "stderr": log}
        self._gateway = gateway_program(**options)
        self.workers = [Program([*MILSCOPE, "worker"], **options) for _ in range(workers)]
        for program in (*self.workers, self._gateway):
            stack.callback(program.kill)
            program.start()
        self.api = Api(stack.enter_context(api_client(self._gateway.url)))

        self.faults = {
            "worker killed": _restart,
            "worker frozen": _freeze,
            "analysis process killed": _kill_children,
        }
        for name, program in {"gateway": self._gateway, **servers}.items():
            self.faults[f"{name} killed"] = lambda _, program=program: _restart(program)
            self.faults[f"{name} frozen"] = lambda _, program=program: _freeze(program)

    def wait_for_workers(self):
        """Until none is still loading the model, which would leave all the work to the others."""
        loading = sa.select(JobRecord.id).where(
            JobRecord.status == "running", JobRecord.stage.in_(["starting", LOADING_STAGE])
        )
        wait_until(lambda: count_live_workers(self._catalog) >= len(self.workers) and not self.ask(loading))

    def catch_a_running_job(self, kind, last_upload):
        """The worker that is running it, if one is seen in time."""
        # The first worker is never killed, so that its memory can be followed.
        candidates = (
            self.workers[1:] if kind in ("worker killed", "analysis process killed") else self.workers
        )
        while not last_upload.done() or self.unfinished_jobs():
            if worker := self.worker_running(candidates):
                return worker
            time.sleep(0.005)
        return None

    def worker_running(self, candidates, *conditions):
        """One of these workers that runs such a job now. A job that stops three workers rightly fails, so
        one that has stopped any is passed over."""
        running = sa.select(JobRecord.worker).filter_by(status="running", crashes=0).where(*conditions)
        names = "".join(name or "" for (name,) in self.ask(running))
        return next((it for it in reversed(candidates) if f"-{it.process.pid}-" in names), None)

    def stop_workers_as_they_take(self, send):
        """Stop whichever worker takes each new job, and return those that never take one."""
        left = list(self.workers)
        with suppress(TimeoutError):
            while left:
                taker = sa.select(JobRecord.worker).filter_by(id=send()).where(JobRecord.worker.is_not(None))
                [[name]] = wait_until(lambda taker=taker: self.ask(taker), seconds=60)
                [worker] = [worker for worker in left if f"-{worker.process.pid}-" in name]
                worker.process.terminate()
                worker.process.wait()
                left.remove(worker)
        return left

    def post(self, path, **request):
        """Send until the gateway accepts. If an answer is lost, that may do the thing twice."""

        def answer():
            with suppress(httpx.TransportError):
                if (response := self.api.http.post(path, **request)).status_code != 503:
                    return response.raise_for_status().json()
            return None

        return wait_until(answer, "the gateway")

    def half_written(self):
        """What is still so after the gateway has had time to clear up."""

        def partial_files():
            return list(self.folder.root.rglob(f"{PARTIAL_PREFIX}*"))

        with suppress(TimeoutError):
            wait_until(lambda: not partial_files(), seconds=30 + 2 * self.settings.lease_seconds)
        return partial_files()

    def unfinished_jobs(self):
        return self.ask(sa.select(JobRecord.id).where(JobRecord.ended_at.is_(None)))

    def all_jobs(self):
        return self.ask(sa.select(JobRecord, SlideRecord).join(SlideRecord))

    def stopped_by_themselves(self):
        return [program.process.args for program in (self._gateway, *self.workers) if program.process.poll()]

    def spared_workers_memory(self):
        spared = self.workers[0]
        done = (
            sa.select(JobRecord.id)
            .filter_by(status="succeeded")
            .where(JobRecord.worker.contains(f"-{spared.process.pid}-"))
        )
        return {len(self.ask(done)): sum(process.memory_info().rss for process in spared.family()) / 1e6}

    def ask(self, query):
        with self._catalog.statements() as session:
            return session.execute(query).all()


@contextmanager
def running_lab(folder, workers, embedded, lease_seconds=LEASE_SECONDS):
    with ExitStack() as stack:
        yield Lab(stack, folder, workers, embedded, lease_seconds)


def _restart(program):
    program.kill()
    time.sleep(0.5)
    program.start()


def _freeze(program):
    program.freeze()
    time.sleep(_LONGER_THAN_A_LEASE)
    program.thaw()


def _kill_children(worker):
    for child in worker.family()[1:]:
        with suppress(psutil.NoSuchProcess):
            child.kill()
