"""Write release_1.tar.xz again, with the code of the first release: python tests/upgrade/make_release_1.py

The archive holds a data folder, an exported model, a model hub's cache with the tiny encoder, and in
answers.json what that release answered. The imports inside the functions are that release's modules.
"""

import io
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
from contextlib import closing
from pathlib import Path

COMMIT = "0d00228"
ARCHIVE = Path(__file__).resolve().with_name("release_1.tar.xz")
ENCODER = "milscope-tests/tiny"  # a hub name, because a card would record a folder's absolute path
TILES = ("--encoder", ENCODER, "--tile-um", 64, "--tile-px", 32)
OUTLINE = {"type": "Polygon", "coordinates": [[[64, 64], [256, 64], [256, 192], [64, 192]]]}


def run_with_the_release(commit, script, written):
    tree = subprocess.check_output(["git", "archive", commit], cwd=ARCHIVE.parents[2])
    with tempfile.TemporaryDirectory() as temporary:
        code, work = Path(temporary, "code"), Path(temporary, "work")
        with tarfile.open(fileobj=io.BytesIO(tree)) as archive:
            archive.extractall(code, filter="data")
        work.mkdir()
        sources = [f"{code}/{it}" for it in ("", "cli", "core", "models", "pipelines", "service", "worker")]
        environment = {name: value for name, value in os.environ.items() if not name.startswith("MILSCOPE_")}
        environment |= {"PYTHONPATH": os.pathsep.join(sources), "HF_HUB_CACHE": str(work / "hub")}
        subprocess.run(
            [sys.executable, Path(script).resolve(), "write"], cwd=work, env=environment, check=True
        )
        with tarfile.open(written, "w:xz") as archive:
            for name in ("answers.json", "data", "exported.milscope", "hub"):
                if (work / name).exists():
                    archive.add(work / name, name, filter=without_owner)


def without_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def draw_slide(name, seed, *, lesion=False, mpp=1.0):
    from tests.drawing import draw_tissue, write_svs

    pixels = draw_tissue(
        384, 320, tissue=(64, 64, 256, 192), lesion=lesion and (128, 128, 128, 64), seed=seed
    )
    return write_svs(Path(name), pixels, mpp, compressionargs={"level": 40})


def add_models():
    import torch

    from milscope_models.training import fit
    from tests.cohort.commands import milscope
    from tests.tiny_encoder import save_tiny_encoder

    repository = Path("hub", f"models--{ENCODER.replace('/', '--')}")
    save_tiny_encoder(repository / "snapshots" / ("0" * 40))
    (repository / "refs").mkdir()
    (repository / "refs" / "main").write_text("0" * 40)

    rows = [
        f"{draw_slide(f's{n}.svs', 10 + n, lesion=n % 2)},{('normal', 'tumour')[n % 2]}" for n in range(24)
    ]
    Path("labels.csv").write_text("\n".join(["slide,label", *rows]))
    fit.HIDDEN_WIDTH = 8  # this keeps the archive small; the card records it
    options = ("--negative-class", "normal", "--pooling", "final", "--branches", 2, "--members", 2)
    options += ("--acmil-epochs", 10, "--targetedmil-epochs", 10, "--targetedmil-learning-rate", 0.005)
    milscope(Path("data").resolve(), "train", "labels.csv", "--name", "trained", *TILES, *options)
    milscope(Path("data").resolve(), "models", "export", "trained", "exported.milscope")

    torch.manual_seed(0)
    layers = {"attention.attention_V.0": (128, 8), "attention.attention_U.0": (128, 8)}
    layers |= {"attention.attention_weights": (2, 128), "Slide_classifier.fc": (3, 8)}
    layers |= {"classifier.0.fc": (3, 8), "classifier.1.fc": (3, 8)}
    weights = {"dimreduction.fc1.weight": torch.randn(8, 32)}
    for name, shape in layers.items():
        weights |= {f"{name}.weight": torch.randn(shape) / 3, f"{name}.bias": torch.randn(shape[0]) / 3}
    torch.save({"model": weights}, "authors.pth")
    options = ("--name", "imported", "--classes", "benign,atypical,malignant", "--negative-class", "benign")
    milscope(Path("data").resolve(), "models", "import", "authors.pth", *TILES, *options)


def run_jobs(gateway):
    """Return the ids of the jobs, by what each stands for."""
    from milscope_worker.isolation import IsolatedAnalyser
    from milscope_worker.jobs.runner import JobRunner

    def again(accepted, **options):
        return gateway.http.post(f"/slides/{accepted['slide_id']}/jobs", json=options).json()

    tumour, normal = draw_slide("Müller 101.svs", 1, lesion=True), draw_slide("case 2.svs", 2)
    jobs = {"trained": gateway.submit(tumour, model="trained")}
    jobs["imported"] = again(jobs["trained"], model="imported")
    jobs["normal"] = gateway.submit(normal, model="trained", mpp=1, precision="fast")
    jobs["outlined"] = gateway.submit(tumour, "case 10.svs", model="trained", outline=json.dumps(OUTLINE))
    jobs["failed"] = gateway.add(b"no slide", "notes.svs", model="trained")
    with closing(IsolatedAnalyser(gateway.settings)) as analyser:
        JobRunner(gateway.settings, gateway.catalog, analyser, "worker", threading.Event()).run_waiting_jobs()
    jobs["cancelled"] = again(jobs["normal"])
    gateway.http.post(f"/jobs/{jobs['cancelled']['job_id']}/cancel").raise_for_status()
    jobs["queued"] = again(jobs["outlined"], priority=3)
    return {name: accepted["job_id"] for name, accepted in jobs.items()}


def record_answers(gateway, jobs):
    def get(path):
        return gateway.http.get(path).raise_for_status()

    answers = {"token": gateway.service.tokens.create("pathologist"), "slides": get("/slides").json()}
    answers["jobs"] = {name: gateway.job(job_id) for name, job_id in jobs.items()}
    finished = {name: f"/jobs/{job['id']}" for name, job in answers["jobs"].items() if job["result"]}
    answers["layers"] = {name: get(f"{job}/layers").json() for name, job in finished.items()}
    answers["tiles.csv"] = {name: get(f"{job}/tiles.csv").text for name, job in finished.items()}
    Path("answers.json").write_text(json.dumps(answers, indent=1))


def write():
    from tests.service.gateway import running_gateway

    add_models()
    with running_gateway(Path("data").resolve()) as gateway:
        record_answers(gateway, run_jobs(gateway))
    with closing(sqlite3.connect("data/catalog/catalog.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    subprocess.run("rm -rf data/compiled/* data/busy data/catalog/broker.*", shell=True, check=True)  # caches


if __name__ == "__main__":
    write() if sys.argv[1:] == ["write"] else run_with_the_release(COMMIT, __file__, ARCHIVE)
