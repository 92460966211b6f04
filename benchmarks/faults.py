"""Send jobs to a service while its parts are killed and frozen, and check that each job ends once, rightly.

python -m benchmarks.faults [--jobs 400] [--faults 50] [--study-kills 30] [--workers 3] [--embedded]
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from benchmarks.faults_lab import LEASE_SECONDS, Lab, running_lab
from benchmarks.faults_studies import run_study_faults
from milscope.results.analysis import Analysis
from milscope.settings import Settings
from milscope_pipelines.analyse.analyser import Analyser
from milscope_pipelines.analyse.requests import AnalysisRequest
from tests.drawing import draw_tissue, write_svs
from tests.running_service import wait_until
from tests.tiny_encoder import save_tiny_encoder
from tests.tiny_model import save_tiny_model


@dataclass
class Findings:
    faults: Counter = field(default_factory=Counter)
    faults_during_a_job: int = 0
    accepted: int = 0
    taken_again: int = 0
    wrong: list = field(default_factory=list)
    memory_mb: dict = field(default_factory=dict)  # of the worker that is never killed, by jobs it has done


def run_faults(folder, *, jobs, faults, workers, embedded, kinds=None, seed=0):
    encoder = save_tiny_encoder(folder / "encoder")
    for data_dir in ("data", "undisturbed"):
        save_tiny_model(folder / data_dir, encoder)
    slides = [write_svs(folder / f"{n}.svs", draw_tissue(1000, 800, seed=n)) for n in range(jobs)]
    analyser = Analyser(Settings(data_dir=folder / "undisturbed", threads=1))
    expected = {slide.name: analyser.analyse(AnalysisRequest(slide, "tiny")) for slide in slides}

    findings = Findings()
    with running_lab(folder, workers, embedded) as lab, ThreadPoolExecutor(1) as sender:
        kinds = kinds or list(lab.faults)
        plan = [kinds[number % len(kinds)] for number in range(faults)]
        random.Random(seed).shuffle(plan)
        sent = []
        for number, kind in enumerate(plan):
            lab.wait_for_workers()
            sent += [sender.submit(_send, lab, slide) for slide in slides[number::faults]]
            worker = lab.catch_a_running_job(kind, last_upload=sent[-1])
            findings.faults[kind] += 1
            findings.faults_during_a_job += worker is not None
            lab.faults[kind](worker or lab.workers[-1])
            findings.memory_mb |= lab.spared_workers_memory()
        accepted = [future.result() for future in sent]
        with suppress(TimeoutError):
            wait_until(lambda: not lab.unfinished_jobs(), "the jobs to end", seconds=300)
        findings.memory_mb |= lab.spared_workers_memory()
        findings.accepted = len(accepted)
        _check(lab, accepted, expected, findings)
        deaf = lab.stop_workers_as_they_take(lambda: _send(lab, slides[0]))
        findings.wrong += [f"worker {worker.process.pid} takes no more jobs" for worker in deaf]
    return findings


def _send(lab: Lab, slide):
    return lab.post("/slides", files={"file": (slide.name, slide.read_bytes())})["job_id"]


def _check(lab, accepted, expected, findings):
    stored = lab.all_jobs()  # also those whose acceptance never reached the sender
    findings.wrong += [f"job {job_id} is lost" for job_id in set(accepted) - {job.id for job, _ in stored}]
    findings.wrong += [f"{name} stopped by itself" for name in lab.stopped_by_themselves()]
    for job, slide in stored:
        findings.taken_again += job.attempts > 1
        answer = lab.api.job(job.id)
        if answer["status"] != "succeeded":
            findings.wrong.append(f"job {job.id} is {answer['status']}: {answer['error']}")
            continue
        results = list(lab.folder.results(slide.id).iterdir())
        if len(results) != 1:
            findings.wrong.append(f"job {job.id} has {len(results)} results")
        elif _numbers(Analysis.load(results[0])) != _numbers(expected[slide.name]) or (
            answer["result"]["probabilities"] != expected[slide.name].result.probabilities
        ):
            findings.wrong.append(f"job {job.id} differs from the undisturbed run")
    findings.wrong += [f"{path} is half-written" for path in lab.half_written()]


def _numbers(analysis):
    arrays = (analysis.tiles.corners_px, *(tile_map.values for tile_map in analysis.maps))
    return analysis.result.prediction, [array.tobytes() for array in arrays]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=400, help="slides; 0 leaves that run out")
    parser.add_argument("--faults", type=int, default=50)
    parser.add_argument("--study-kills", type=int, default=30, help="0 leaves the studies out")
    parser.add_argument("--study-lease", type=float, default=LEASE_SECONDS, help="raise it on a busy machine")
    parser.add_argument("--workers", type=int, default=3)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--embedded", action="store_true", help="SQLite in place of Redis and PostgreSQL")
    parser.add_argument("--keep", type=Path, help="a new folder to leave the data and logs in")
    given, started, wrong = parser.parse_args(), time.monotonic(), []
    shared = {"workers": given.workers, "embedded": given.embedded, "seed": given.seed}
    with tempfile.TemporaryDirectory() as temporary:
        folder = given.keep or Path(temporary)
        if given.jobs:
            findings = run_faults(folder / "slides", jobs=given.jobs, faults=given.faults, **shared)
            _show(findings)
            wrong += findings.wrong
        if given.study_kills:
            kills, lease_seconds = given.study_kills, given.study_lease
            of_studies = run_study_faults(
                folder / "studies", kills=kills, lease_seconds=lease_seconds, **shared
            )
            print(of_studies)
            wrong += of_studies.wrong
    print(*wrong, f"{len(wrong)} wrong, in {time.monotonic() - started:.0f} s", sep="\n")
    raise SystemExit(bool(wrong))


def _show(findings):
    for kind, count in sorted(findings.faults.items()):
        print(f"{count:3} x {kind}")
    print(f"{findings.faults_during_a_job} of them while a job was running")
    print(f"{findings.accepted} jobs accepted, {findings.taken_again} taken more than once")
    print("Memory of the worker that was never killed, with its analysis process:")
    samples = [sample for sample in findings.memory_mb.items() if sample[0]]
    for done, megabytes in dict([*samples[:: len(samples) // 6 + 1], *samples[-1:]]).items():
        print(f"  after {done:3} jobs: {megabytes:.0f} MB")


if __name__ == "__main__":
    main()
