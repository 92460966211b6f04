"""Prometheus metrics. Those of jobs are read from the catalog, so they cover every worker."""

import shutil
import time
from collections.abc import Iterator

import sqlalchemy as sa
from prometheus_client import CollectorRegistry, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from milscope.catalog.database import Catalog
from milscope.catalog.removals import count_overdue_removals
from milscope.catalog.tables import JobRecord
from milscope.catalog.workers import count_live_workers
from milscope.errors import MilscopeError
from milscope.schemas.api import Status


class Metrics(Collector):
    def __init__(self, catalog: Catalog) -> None:
        self._catalog = catalog
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._requests = Histogram(
            "milscope_request_seconds",
            "HTTP requests",
            ["method", "route", "status"],
            registry=self._registry,
        )

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).observe(seconds)

    def as_text(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        free_bytes = shutil.disk_usage(self._catalog.folder.root).free
        yield GaugeMetricFamily("milscope_disk_free_bytes", "Free space for the data folder", free_bytes)
        try:
            from_catalog = list(self._collect_from_catalog())
        except MilscopeError:
            from_catalog = []
        yield GaugeMetricFamily("milscope_catalog_up", "Whether the catalog answers", bool(from_catalog))
        yield from from_catalog

    def _collect_from_catalog(self) -> Iterator[GaugeMetricFamily]:
        by_status = sa.select(JobRecord.status, sa.func.count()).group_by(JobRecord.status)
        first_queued = sa.select(sa.func.min(JobRecord.created_at)).where(JobRecord.status == Status.QUEUED)
        with self._catalog.statements() as session:
            counts = dict(session.execute(by_status).all())
            queued_at = session.scalar(first_queued)
            crashes = session.scalar(sa.select(sa.func.sum(JobRecord.crashes)))
        jobs = GaugeMetricFamily("milscope_jobs", "Jobs in the catalog", labels=["status"])
        for status in Status:
            jobs.add_metric([status], counts.get(status, 0))
        yield jobs
        waited = time.time() - queued_at if queued_at else 0
        yield GaugeMetricFamily("milscope_longest_wait_seconds", "Age of the oldest queued job", waited)
        yield GaugeMetricFamily("milscope_job_restarts", "Restarts of those jobs after a crash", crashes or 0)
        yield GaugeMetricFamily("milscope_workers", "Workers alive", count_live_workers(self._catalog))
        overdue = count_overdue_removals(self._catalog)
        yield GaugeMetricFamily("milscope_overdue_erasures", "Erasures that have failed so far", overdue)
