"""The fault run's studies: each is trained through kills, and then again by the library, undisturbed."""

import itertools
import json
import os
import random
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from unittest.mock import patch

import sqlalchemy as sa
import torch

import milscope
from benchmarks.faults_lab import LEASE_SECONDS, running_lab
from milscope.catalog.tables import JobRecord
from milscope.progress import LOADING_STAGE
from milscope.storage.model_store import ModelStore
from tests.drawing import write_cohort
from tests.running_service import wait_until
from tests.tiny_encoder import cache_tiny_encoder, save_tiny_encoder
from tests.tiny_model import save_tiny_model

SLIDES, FOLDS = 12, 2
# Kills aim at each of these in turn.
STEPS = {
    "planning": sa.and_(JobRecord.kind == "train", JobRecord.rounds.is_(None)),
    "embedding": JobRecord.kind == "embed_slide",
    "fitting": JobRecord.kind == "fit_fold",
    "concluding": sa.and_(JobRecord.kind == "train", JobRecord.stage == "writing the report"),
}


@dataclass
class StudyFindings:
    kills: Counter = field(default_factory=Counter)
    steps_hit: Counter = field(default_factory=Counter)
    studies: int = 0
    wrong: list = field(default_factory=list)

    def __str__(self):
        kills, steps = (
            ", ".join(f"{count} x {name}" for name, count in it.items())
            for it in (self.kills, self.steps_hit)
        )
        return f"{self.studies} studies met these: {kills}\nThe steps under way were: {steps}"


def run_study_faults(folder, *, kills, workers, embedded, lease_seconds=LEASE_SECONDS, seed=0):
    save_tiny_model(folder / "data", save_tiny_encoder(folder / "encoder"))
    encoder, rows = cache_tiny_encoder(folder / "hub"), write_cohort(folder, SLIDES)
    (table := folder / "labels.csv").write_text("\n".join(["slide,label", *map(",".join, rows)]))
    findings, studies = StudyFindings(), {}
    with (
        patch.dict(
            os.environ, HF_HUB_CACHE=str(folder / "hub"), MILSCOPE_DATA_DIR=str(folder / "undisturbed")
        ),
        patch("huggingface_hub.constants.HF_HUB_CACHE", str(folder / "hub")),
        running_lab(folder, workers, embedded, lease_seconds) as lab,
    ):
        for name, _ in rows:
            lab.api.submit(folder / name)
        cohort = lab.api.add_cohort(table.read_text())

        def keep_one_running():
            if not lab.ask(sa.select(JobRecord.id).filter_by(kind="train", ended_at=None)):
                # A new tile size, so that each study has slides to embed.
                options = {"name": f"study-{len(studies)}", "tile_um": 40 + len(studies), "tile_px": 32}
                options |= {"encoder": encoder, "folds": FOLDS, "epochs": 3, "negative_class": "normal"}
                accepted = lab.post(f"/cohorts/{cohort['id']}/jobs", json={"kind": "train", **options})
                studies[accepted["job_id"]] = options

        kinds = [kind for kind in lab.faults if kind.endswith("killed")]
        plan = list(itertools.islice(itertools.cycle(kinds), kills))
        random.Random(seed).shuffle(plan)
        for kind, step in zip(plan, itertools.cycle(STEPS)):
            lab.faults[kind](_catch(lab, step, keep_one_running))
            findings.kills[kind] += 1
            findings.steps_hit[step] += 1
        with suppress(TimeoutError):
            wait_until(lambda: not lab.unfinished_jobs(), "the studies to end", seconds=300)
        findings.studies = len(studies)
        findings.wrong += [f"{name} stopped by itself" for name in lab.stopped_by_themselves()]
        findings.wrong += [f"{path} is half-written" for path in lab.half_written()]
        for job_id, options in studies.items():
            findings.wrong += [
                f"{options['name']} {fault}" for fault in _faults_of(lab, job_id, options, table)
            ]
    return findings


def _catch(lab, step, keep_one_running):
    """Return a worker that is at this step of a study, starting as many studies as that takes."""
    deadline = time.monotonic() + 600
    while not (worker := lab.worker_running(lab.workers, STEPS[step], JobRecord.stage != LOADING_STAGE)):
        assert time.monotonic() < deadline, f"no study reached the step {step}"
        keep_one_running()
        time.sleep(0.03)
    return worker


def _faults_of(lab, job_id, options, table):
    job = lab.api.job(job_id)
    if job["status"] != "succeeded":
        yield f"is {job['status']}: {job['error']}"
        return
    torch.set_num_threads(1)  # as the workers have
    expected = milscope.train(table, out=table.with_name("report"), progress=False, **options)
    if (
        lab.api.http.get(f"/jobs/{job_id}/predictions.csv").content
        != (expected.folder / "predictions.csv").read_bytes()
    ):
        yield "has other predictions than the undisturbed run"
    if ModelStore(lab.folder).card(options["name"]).weights_sha256 != expected.report.model.weights_sha256:
        yield "has other weights than the undisturbed run"
    if len(results := lab.ask(sa.select(JobRecord.id).filter_by(parent_id=job_id))) != SLIDES:
        yield f"has {len(results)} held-out results"
    with suppress(TimeoutError):
        wait_until(lambda: len(list(lab.folder.results(job_id).iterdir())) == 1, seconds=10)
    if len(folders := list(lab.folder.results(job_id).iterdir())) != 1:
        yield f"has left {len(folders)} folders"
    lines = [
        json.loads(it)
        for it in table.with_name("log.jsonl").read_text().splitlines()
        if job_id in it and it.startswith("{")
    ]
    done = Counter(line["kind"] for line in lines if line.get("outcome") == "succeeded")
    if done["train"] > 1 or done["fit_fold"] > FOLDS + 1 or done["embed_slide"] > SLIDES:
        yield f"did work again that had succeeded: {dict(done)}"
