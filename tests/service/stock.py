"""One real thing of every kind on a gateway, so that a test can give any route ids that exist."""

import json

import numpy as np

from milscope.catalog.leases import Success
from milscope.catalog.worklist import summarise
from milscope.geometry import Rect
from milscope.reports.study_folder import PREDICTIONS, REPORT_JSON, REPORT_PAGE, StudyIndex
from milscope.schemas.cohorts import StudySummary
from milscope.slides.content import content_sha256
from tests.core.results.analyses import lattice, slide_info
from tests.pipelines.features.stored_results import clustered_features, with_stored_features
from tests.running_service import Api

TUS = {"Tus-Resumable": "1.0.0"}


def stock(gateway, http, slide, word):
    """Add a slide with a result and an annotation, a cohort with a finished study, a model and an upload.

    All of them are named `word`. Returns the values for the routes' paths, and the study's id.
    """
    api = Api(http)
    ids = api.submit(slide, f"{word}.svs", model="lymph-node")
    tiles = lattice(4, 4)
    analysis = with_stored_features(
        gateway.folder,
        tiles,
        clustered_features(np.arange(len(tiles)) % 2),
        sha256=content_sha256(slide),
        slide=slide_info(Rect(0, 0, 400, 400)),
    )
    lease = _claim(gateway, ids["job_id"])
    analysis.save(_output_folder(gateway, lease))
    gateway.succeed(lease, summarise(analysis.result))
    mark = {
        "type": "Feature",
        "geometry": {"type": "Point", "coordinates": [1, 2]},
        "properties": {"name": word},
    }
    http.put(f"/slides/{ids['slide_id']}/annotations", json=mark).raise_for_status()

    cohort = api.add_cohort(f"slide,label\n{ids['slide_id']},{word}\n", name=word)
    lease = _claim(gateway, api.start_study(cohort, "analyse", model="lymph-node"))
    StudyIndex(slides=[]).save(folder := _output_folder(gateway, lease))
    for name in (PREDICTIONS, REPORT_JSON, REPORT_PAGE):
        (folder / name).write_text(json.dumps(word))
    summary = StudySummary(
        model=word, slides=1, no_calls=0, left_out=0, task="classes", target=None, has_report=True
    )
    gateway.leases.succeed(lease, Success(summary, 1))

    model = http.get("/models/lymph-node/file").content
    http.post("/models", params={"name": word, "replace": True}, content=model).raise_for_status()
    upload = http.post("/uploads", headers=TUS | {"Upload-Length": "1000"}).raise_for_status()
    return ids | {
        "study_id": lease.job_id,
        "cohort_id": cohort["id"],
        "name": word,
        "upload_id": upload.headers["Location"].rpartition("/")[2],
        "layer": "attention",
        "level": 5,
        "column": 0,
        "row": 0,
    }


def _claim(gateway, job_id):
    while (lease := gateway.leases.claim("a test")).job_id != job_id:
        gateway.http.post(f"/jobs/{lease.job_id}/cancel")
    return lease


def _output_folder(gateway, lease):
    (folder := lease.output_folder(gateway.folder)).mkdir(parents=True)
    return folder
