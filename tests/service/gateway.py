"""A real gateway in a thread of the test's own process, with no worker."""

import threading
from contextlib import contextmanager

from milscope.catalog.leases import Leases
from milscope.catalog.worklist import success_of_analysis
from milscope.schemas.api import Summary
from milscope.settings import Settings
from milscope_service.address import listen, local_url
from milscope_service.app import create_app, http_server
from tests.running_service import TOKEN, Api, api_client


class Gateway(Api):
    def __init__(self, app, url):
        super().__init__(api_client(url))
        self.url = url
        self.service = app.state.service
        self.settings, self.catalog, self.folder = (
            self.service.settings,
            self.service.catalog,
            self.service.folder,
        )
        self.leases = Leases(self.catalog, self.settings.lease_seconds)

    def send(self, content=b"pixels", name="slide.svs", **options):
        return self.http.post("/slides", files={"file": (name, content)}, data=options)

    def add(self, *arguments, **options):
        return self.send(*arguments, **options).raise_for_status().json()

    def slides(self, **query):
        return self.http.get("/slides", params=query).raise_for_status().json()["items"]

    def succeed(self, lease, summary):
        return self.leases.succeed(lease, success_of_analysis(lease.job_id, summary))

    def files(self, *parts):
        """What the data folder holds of slides."""
        parts = parts or ("slides", "features", "results", "uploads", "scratch")
        return [path for part in parts for path in (self.folder.root / part).rglob("*") if path.is_file()]

    def clear(self):
        for cohort in self.http.get("/cohorts", params={"limit": 500}).json()["items"]:
            self.http.delete(f"/cohorts/{cohort['id']}").raise_for_status()
        for upload in self.folder.uploads.iterdir():
            self.http.delete(f"/uploads/{upload.name}", headers={"Tus-Resumable": "1.0.0"}).raise_for_status()
        while slides := self.slides(limit=500):
            for slide in slides:
                self.http.delete(f"/slides/{slide['id']}").raise_for_status()


@contextmanager
def running_gateway(data_dir, default_model="tiny", **settings):
    app = create_app(Settings(data_dir=data_dir, token=TOKEN, default_model=default_model, **settings))
    server, listener = http_server(app), listen("127.0.0.1", 0)
    gateway = Gateway(app, local_url(listener))
    thread = threading.Thread(target=server.run, args=([listener],))
    thread.start()
    try:
        with gateway.http:
            yield gateway
    finally:
        server.should_exit = True
        thread.join()


def problem_of(response):
    assert response.headers["Content-Type"] == "application/problem+json"
    body = response.json()
    assert body["status"] == response.status_code
    assert body["detail"]
    return response.status_code, body["code"]


def summary_of(tumour=0.9, prediction="tumour", warnings=()):
    return Summary(
        prediction=prediction,
        probabilities={"normal": 1 - tumour, "tumour": tumour, 'grade "3".b': tumour / 2},
        probability=tumour,
        probability_of="tumour",
        tile_count=10,
        warnings=[{"code": code, "message": code} for code in warnings],
    )
