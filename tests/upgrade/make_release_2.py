"""Write release_2.tar.xz again, with the code of release 0.2.0: python -m tests.upgrade.make_release_2

The archive holds a data folder with a cohort, annotations, a finished study of each kind and a queued one,
a model hub's cache with the tiny encoder, and in answers.json what that release answered. The imports inside
the functions are that release's modules.
"""

import json
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from pathlib import Path

from tests.upgrade.make_release_1 import OUTLINE, draw_slide, run_with_the_release

COMMIT = "82c3aeb"
ARCHIVE = Path(__file__).resolve().with_name("release_2.tar.xz")
REMARK = "ask Dr Müller"  # an annotation's label, which a report's note quotes
MISTAKES = ("O'Neil & 9.svs", "case 8.svs")  # test slides with the wrong label
TRAINING = {"tile_um": 64, "tile_px": 32, "pooling": "final", "negative_class": "normal", "branches": 2}


def add_cohort(gateway):
    names, rows = [*(f"case {number}.svs" for number in range(9)), MISTAKES[0]], ["slide,patient,label,split"]
    for number, name in enumerate(names):
        slide_id = gateway.submit(draw_slide(name, number, lesion=number % 2), model="trained")["slide_id"]
        label = ("normal", "tumour")[(number + (name in MISTAKES)) % 2]
        rows.append(f"{name},P{number},{label},{'train' if number < 6 else 'test'}")
        if number == 1:
            drawn = [
                {"type": "Feature", "geometry": OUTLINE, "properties": {"classification": {"name": it}}}
                for it in ("tumour", REMARK)
            ]
            gateway.http.put(f"/slides/{slide_id}/annotations", json=drawn).raise_for_status()
    cohort = gateway.add_cohort("\n".join(rows).replace("P0,normal", "P0,tumour"), name="Drawn")
    correction = {"labels": [{"slide": names[0], "label": "normal"}]}
    gateway.http.patch(f"/cohorts/{cohort['id']}/labels", json=correction).raise_for_status()
    return cohort


def run_studies(gateway, encoder):
    from milscope_pipelines.analyse.isolation import IsolatedAnalyser

    from milscope_worker.runner import JobRunner
    from tests.running_service import wait_until

    cohort, studies = add_cohort(gateway), {}
    with closing(IsolatedAnalyser(gateway.settings)) as analyser:
        runner = JobRunner(gateway.settings, gateway.catalog, analyser, "worker", threading.Event())
        for kind, options in {
            "train": {"name": "studied", "encoder": encoder, "heads": "acmil,linear", **TRAINING},
            "evaluate": {"model": "studied"},
            "distil": {"model": "studied", "name": "copy", "steps": 2},
            "analyse": {"model": "copy"},
        }.items():
            job_id = studies[kind] = gateway.start_study(cohort, kind, **options)
            wait_until(lambda job_id=job_id: runner.run_waiting_jobs() or gateway.job(job_id)["ended_at"])
            assert gateway.job(job_id)["status"] == "succeeded", gateway.job(job_id)
    return cohort["id"], studies, gateway.start_study(cohort, "evaluate", model="copy")


def record_answers(gateway, cohort, studies, queued):
    paths = [f"/cohorts/{cohort}"]
    for slide in gateway.slides():
        paths += [f"/slides/{slide['id']}", f"/slides/{slide['id']}/annotations"]
    for study in studies.values():
        paths += [f"/jobs/{study}", f"/jobs/{study}/slides"]
        paths += [f"/jobs/{it['job_id']}" for it in gateway.http.get(paths[-1]).json() if it["job_id"]]
    answers = {"studies": studies, "queued": queued, "token": gateway.service.tokens.create("pathologist")}
    answers["json"] = {path: gateway.http.get(path).raise_for_status().json() for path in paths}
    Path("answers.json").write_text(json.dumps(answers, indent=1))


def write():
    from tests.service.gateway import running_gateway
    from tests.tiny_encoder import cache_tiny_encoder
    from tests.tiny_model import save_tiny_model

    encoder, data = cache_tiny_encoder(Path("hub")), Path("data").resolve()
    save_tiny_model(data, encoder, "trained")
    with running_gateway(data, default_model="trained") as gateway:
        record_answers(gateway, *run_studies(gateway, encoder))
    with closing(sqlite3.connect("data/catalog/catalog.sqlite")) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    subprocess.run("rm -rf data/compiled/* data/busy data/catalog/broker.*", shell=True, check=True)  # caches


if __name__ == "__main__":
    write() if sys.argv[1:] == ["write"] else run_with_the_release(COMMIT, __file__, ARCHIVE)
