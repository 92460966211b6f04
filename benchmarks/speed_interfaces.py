"""The same work through each of milscope's interfaces, for `benchmarks.speed_features` to time.

A class lacks the methods for work that its interface does not offer. The browser's downloads and
annotations are REST's requests, and its distilling has no choice of steps, so those are not timed.
"""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

from playwright.sync_api import Page, expect

import milscope
from milscope.schemas.api import Status
from tests.running_service import MILSCOPE, RunningService
from tests.web.browsing import open_slide

TRAINING = {"encoder": "lymph-node", "folds": 2, "epochs": 3, "negative_class": "normal"}
DISTILLING = {"model": "lymph-node", "steps": 5}
EXPORTS = ("report.html", "tiles.geojson", "regions.geojson")


@dataclass
class Inputs:
    """One size of each input. The service has the cohort and a result, and their features are stored."""

    slide: Path
    folder: Path  # of small slides
    table: Path
    feature_files: Path
    regions: dict
    result_folder: Path
    job: dict
    cohort: dict


class Command:
    def __init__(self, out: Path) -> None:
        self._out = out

    def analyse(self, paths: list[Path]) -> None:
        self._run("predict", *paths, out=self._out / "results")

    def analyse_features(self, inputs: Inputs) -> None:
        self.analyse([inputs.feature_files])

    def embed(self, slide: Path) -> None:
        self._run("embed", slide, model="lymph-node", out=self._out / "features")

    def export(self, inputs: Inputs) -> None:
        self._run("export", inputs.result_folder)

    def train(self, inputs: Inputs, name: str) -> None:
        self._run("train", inputs.table, name=name, out=self._out / name, **TRAINING)

    def evaluate(self, inputs: Inputs, name: str) -> None:
        self._run("evaluate", inputs.table, out=self._out / name)

    def distil(self, inputs: Inputs, name: str) -> None:
        options = {"name": name, "steps": DISTILLING["steps"], "out": self._out / name}
        self._run("models", "distil", DISTILLING["model"], inputs.table, **options)

    def _run(self, *arguments: object, **options: object) -> None:
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
        done = subprocess.run([*MILSCOPE, *map(str, arguments), *flags], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr


class Library:
    def __init__(self, out: Path) -> None:
        self._out = out

    def analyse(self, paths: list[Path]) -> None:
        assert not any(outcome.error for outcome in milscope.predict(paths, progress=False))

    def analyse_features(self, inputs: Inputs) -> None:
        self.analyse([inputs.feature_files])

    def embed(self, slide: Path) -> None:
        milscope.embed(slide, model="lymph-node", progress=False)

    def train(self, inputs: Inputs, name: str) -> None:
        milscope.train(inputs.table, name=name, out=self._out / name, progress=False, **TRAINING)

    def evaluate(self, inputs: Inputs, name: str) -> None:
        milscope.evaluate(inputs.table, out=self._out / name, progress=False)

    def distil(self, inputs: Inputs, name: str) -> None:
        options = {"name": name, "steps": DISTILLING["steps"], "out": self._out / name}
        milscope.distil(DISTILLING["model"], inputs.table, progress=False, **options)


class Rest:
    def __init__(self, service: RunningService) -> None:
        self._service, self._http = service, service.http

    def analyse(self, paths: list[Path]) -> list[dict]:
        return [self.follow(job_id) for job_id in [self._service.submit(path)["job_id"] for path in paths]]

    def export(self, inputs: Inputs) -> None:
        for name in EXPORTS:
            self._http.get(f"/jobs/{inputs.job['id']}/{name}").raise_for_status()

    def annotate(self, inputs: Inputs) -> None:
        address = f"/slides/{inputs.job['slide_id']}/annotations"
        self._http.put(address, json=inputs.regions).raise_for_status()
        self._http.get(address).raise_for_status()

    def train(self, inputs: Inputs, name: str) -> None:
        self.follow(self._service.start_study(inputs.cohort, "train", name=name, **TRAINING))

    def evaluate(self, inputs: Inputs, name: str) -> None:
        self.follow(self._service.start_study(inputs.cohort, "evaluate"))

    def distil(self, inputs: Inputs, name: str) -> None:
        self.follow(self._service.start_study(inputs.cohort, "distil", name=name, **DISTILLING))

    def follow(self, job_id: str) -> dict:
        events = self._http.get(f"/jobs/{job_id}/events", timeout=None).raise_for_status().text
        job = json.loads(f"\n{events}".rpartition("\ndata: ")[2].partition("\n")[0])
        assert job["status"] == "succeeded", job["error"]
        return job


class PythonClient:
    def __init__(self, service: RunningService, out: Path) -> None:
        self._client, self._out = milscope.Client(service.sign_in_link), out

    def analyse(self, paths: list[Path]) -> None:
        for accepted in [self._client.submit(path) for path in paths]:
            assert self._client.wait(accepted.job_id).result

    def export(self, inputs: Inputs) -> None:
        for name in EXPORTS:
            self._client.download(inputs.job["id"], name, self._out / name)

    def annotate(self, inputs: Inputs) -> None:
        self._client.replace_annotations(inputs.job["slide_id"], inputs.regions)
        self._client.annotations(inputs.job["slide_id"])

    def train(self, inputs: Inputs, name: str) -> None:
        self._study(inputs, "train", name=name, **TRAINING)

    def evaluate(self, inputs: Inputs, name: str) -> None:
        self._study(inputs, "evaluate")

    def distil(self, inputs: Inputs, name: str) -> None:
        self._study(inputs, "distil", name=name, **DISTILLING)

    def _study(self, inputs: Inputs, kind: str, **options: object) -> None:
        cohorts = self._client.cohorts
        study = cohorts.wait(cohorts.start(inputs.cohort["id"], kind, **options).job_id)
        assert study.status == Status.SUCCEEDED, study.error


class Browser:
    """Each method starts on a blank page, and ends when the page shows the outcome."""

    def __init__(self, service: RunningService, page: Page) -> None:
        self._service, self._page = service, page

    def analyse(self, paths: list[Path]) -> None:
        page = self._blank_page()
        page.goto(self._service.url)
        page.locator("input[type=file]").set_input_files(paths)
        row = page.get_by_role("row").filter(has_text=paths[-1].name).filter(has_text="tiles")
        row.element_handle()

    def view(self, inputs: Inputs) -> None:
        open_slide(self._blank_page(), self._service, inputs.job)

    def train(self, inputs: Inputs, name: str) -> None:
        page = self._dialog(inputs, "Train")
        page.get_by_label("Folds").select_option(str(TRAINING["folds"]))
        page.get_by_label("Encoder", exact=True).fill(TRAINING["encoder"])
        page.get_by_text("Tiles and training").click()
        page.get_by_label("Epochs", exact=True).fill(str(TRAINING["epochs"]))
        self._finish_study("Start training")

    def evaluate(self, inputs: Inputs, name: str) -> None:
        self._dialog(inputs, "Evaluate").get_by_label("Model", exact=True).select_option("lymph-node")
        self._finish_study("Start")

    def _dialog(self, inputs: Inputs, button: str) -> Page:
        page = self._blank_page()
        page.goto(f"{self._service.url}/#/cohorts/{inputs.cohort['id']}")
        page.get_by_role("button", name=button, exact=True).click()
        return page

    def _finish_study(self, button: str) -> None:
        self._page.get_by_role("button", name=button, exact=True).click()
        self._page.locator(".matrix, .badge.error").first.element_handle()
        expect(self._page.locator(".matrix")).to_be_visible()

    def _blank_page(self) -> Page:
        self._page.goto("about:blank")
        return self._page
