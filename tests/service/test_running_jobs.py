"""The worker's side of a job, with a real analysis process."""

import json
import shutil
import subprocess
import threading
import time
from contextlib import closing

import pytest

from milscope_pipelines.isolation.parent import IsolatedAnalyser
from milscope_worker.runner import JobRunner
from tests.core.slides.formats import write_dicom_series, write_mirax
from tests.drawing import draw_tissue, write_svs
from tests.running_service import wait_until
from tests.service.gateway import problem_of
from tests.service.test_sending import zipped


class Worker:
    """Runs what waits, and lets a test act in the middle of an analysis."""

    def __init__(self, gateway, analyser):
        self._gateway, self._analyser = gateway, analyser
        self.stopping = threading.Event()

    def run(self, meanwhile=None, stage="embedding"):
        self._meanwhile, self._stage = meanwhile, stage
        JobRunner(
            self._gateway.settings, self._gateway.catalog, self, "test", self.stopping
        ).run_waiting_jobs()

    def finish(self, accepted, meanwhile=None):
        self.run(meanwhile)
        return self._gateway.job(accepted["job_id"])

    def analyse(self, request, report):
        pending = [self._meanwhile] if self._meanwhile else []

        def meddle(stage, done, total):
            if pending and self._stage in (stage, None):
                pending.pop()()
                time.sleep(0.5)  # until the lease is next renewed
            report(stage, done, total)

        return self._analyser.analyse(request, meddle)


@pytest.fixture(scope="module")
def analyser(embedded):
    with closing(IsolatedAnalyser(embedded.settings)) as analyser:
        yield analyser


@pytest.fixture
def worker(gateway, analyser):
    return Worker(gateway, analyser)


@pytest.fixture
def scanner(gateway, monkeypatch, tmp_path):
    """A folder that the operator has listed."""
    (tmp_path / "scanner").mkdir()
    monkeypatch.setattr(gateway.settings, "slide_folders", [tmp_path / "scanner"])
    return tmp_path / "scanner"


def register(gateway, path):
    return gateway.http.post("/slides/register", json={"path": str(path)})


def again(gateway, job, **options):
    return gateway.http.post(f"/slides/{job['slide_id']}/jobs", json=options).json()


def reused(job):
    return job["result"]["provenance"]["computation"]["reused_tiles"]


def test_a_bad_slide_fails_its_own_job_with_its_code(gateway, worker, slide, tmp_path):
    blank = write_svs(tmp_path / "blank.svs", draw_tissue(tissue=(0, 0, 1, 1)))
    sent = [gateway.add(b"no slide"), gateway.add(b""), gateway.submit(blank), gateway.submit(slide)]
    worker.run()
    errors = [gateway.job(accepted["job_id"])["error"] for accepted in sent]
    assert [error and error["code"] for error in errors] == ["unsupported_slide"] * 2 + ["no_tissue", None]


def test_an_error_names_the_users_file_and_no_path_of_the_server(gateway, worker):
    message = worker.finish(gateway.add(b"no slide", "notes.svs"))["error"]["message"]
    assert "slide.svs" not in message
    assert str(gateway.folder.root) not in message


def test_a_slide_with_no_pixel_size_can_be_seen_and_goes_on_without_a_second_upload(
    gateway, worker, tmp_path
):
    job = worker.finish(gateway.submit(write_svs(tmp_path / "a.svs", draw_tissue(), mpp=None)))
    assert job["error"]["code"] == "mpp_unknown"
    assert gateway.http.get(f"/slides/{job['slide_id']}/thumbnail.jpg").status_code == 200
    assert worker.finish(again(gateway, job, mpp=1))["result"]["provenance"]["mpp_source"] == "user"


def test_a_second_model_and_a_zipped_copy_reuse_the_features(gateway, worker, slide):
    first = worker.finish(gateway.submit(slide))
    second = worker.finish(gateway.add(zipped({"case/a.svs": slide.read_bytes()}), "a.zip", model="other"))
    assert (reused(first), reused(second)) == (0, first["result"]["tile_count"])


@pytest.mark.parametrize(("write", "name"), [(write_mirax, "case.mrxs"), (write_dicom_series, "series")])
def test_a_slide_of_many_files_is_the_same_zipped_or_registered(
    gateway, worker, scanner, tmp_path, write, name
):
    write(scanner / name, draw_tissue(), 1.0)
    uploaded = worker.finish(gateway.submit(shutil.make_archive(tmp_path / "case", "zip", scanner)))
    registered = worker.finish(register(gateway, scanner / name).json())
    assert reused(registered) == uploaded["result"]["tile_count"] > 100


def test_an_outline_limits_the_tiles_and_holds_for_the_next_job(gateway, worker, slide):
    box = {"type": "Polygon", "coordinates": [[[256, 256], [512, 256], [512, 384], [256, 384]]]}
    job = worker.finish(gateway.submit(slide, outline=json.dumps(box)))
    assert job["result"]["tile_count"] == worker.finish(again(gateway, job))["result"]["tile_count"] == 8


def test_cancelling_stops_the_work_and_leaves_no_result(gateway, worker, slide):
    accepted = gateway.submit(slide)
    job = worker.finish(accepted, lambda: gateway.http.post(f"/jobs/{accepted['job_id']}/cancel"))
    assert (job["status"], job["result"]) == ("cancelled", None)
    assert gateway.files("results", "scratch") == []


def test_a_job_fails_before_it_fills_the_disk(gateway, worker, slide, request):
    accepted = gateway.submit(slide)
    request.getfixturevalue("full_disk")
    assert worker.finish(accepted)["error"]["code"] == "disk_full"
    assert gateway.files("results", "scratch") == []


def test_a_stopping_worker_hands_its_job_back(gateway, worker, slide):
    accepted = gateway.submit(slide)
    assert worker.finish(accepted, worker.stopping.set)["status"] == "queued"
    worker.stopping.clear()
    assert worker.finish(accepted)["status"] == "succeeded"


def test_deleting_erases_everything_but_what_another_slide_shares(gateway, worker, slide):
    first, twin = (worker.finish(gateway.submit(slide, name="Jane Roe.svs")) for _ in range(2))
    gateway.http.delete(f"/slides/{first['slide_id']}")
    assert problem_of(gateway.http.get(f"/jobs/{first['id']}")) == (404, "not_found")
    assert reused(worker.finish(again(gateway, twin))) == twin["result"]["tile_count"]
    gateway.http.delete(f"/slides/{twin['slide_id']}")
    assert gateway.files() == []
    assert subprocess.run(["grep", "-rqi", "Jane Roe", gateway.folder.root], check=False).returncode == 1


@pytest.mark.parametrize("stage", [None, "embedding"])
def test_deleting_while_the_job_runs_leaves_nothing(gateway, worker, slide, stage):
    slide_id = gateway.submit(slide)["slide_id"]
    worker.run(lambda: gateway.http.delete(f"/slides/{slide_id}").raise_for_status(), stage)
    assert wait_until(lambda: not gateway.files(), seconds=20)


def test_a_registered_slide_is_neither_copied_nor_deleted(gateway, worker, scanner):
    path = write_svs(scanner / "a.svs", draw_tissue())
    content = path.read_bytes()
    job = worker.finish(register(gateway, path).json())
    assert job["status"] == "succeeded"
    assert gateway.files("slides") == []
    gateway.http.delete(f"/slides/{job['slide_id']}")
    assert (path.read_bytes(), gateway.files()) == (content, [])


def test_a_registered_slide_that_has_changed_gets_new_features(gateway, worker, scanner):
    before = worker.finish(register(gateway, write_svs(scanner / "a.svs", draw_tissue(seed=1))).json())
    write_svs(scanner / "a.svs", draw_tissue(seed=2))
    after = worker.finish(again(gateway, before))
    assert reused(after) == 0
    assert after["result"]["probabilities"] != before["result"]["probabilities"]
    wait_until(lambda: len({path.parent for path in gateway.files("features")}) == 1, seconds=20)


def test_old_maps_are_never_drawn_on_a_registered_slides_new_pixels(gateway, worker, scanner):
    before = worker.finish(register(gateway, write_svs(scanner / "a.svs", draw_tissue(seed=1))).json())
    write_svs(scanner / "a.svs", draw_tissue(seed=2))
    after = worker.finish(again(gateway, before))
    for name in ("layers", "report.html", "maps/attention.png", "maps/attention.dzi"):
        assert problem_of(gateway.http.get(f"/jobs/{before['id']}/{name}")) == (409, "conflict")
    assert gateway.http.get(f"/jobs/{before['id']}/tiles.csv").status_code == 200
    assert gateway.http.get(f"/jobs/{after['id']}/layers").status_code == 200


def test_old_maps_return_once_a_rewritten_slide_proves_to_be_the_same(gateway, worker, scanner):
    path = write_svs(scanner / "a.svs", draw_tissue())
    job = worker.finish(register(gateway, path).json())
    statuses = []
    for change in (lambda: path.chmod(0o640), path.touch, lambda: worker.finish(again(gateway, job))):
        change()
        statuses.append(gateway.http.get(f"/jobs/{job['id']}/layers").status_code)
    assert statuses == [200, 409, 200]


def test_a_registered_slide_that_changes_meanwhile_fails(gateway, worker, scanner):
    path = write_svs(scanner / "a.svs", draw_tissue())
    assert worker.finish(register(gateway, path).json(), path.touch)["error"]["code"] == "conflict"


def test_only_what_lies_in_a_listed_folder_is_registered(gateway, scanner, slide):
    (scanner / "link.svs").symlink_to(slide)
    outside = [
        slide,
        scanner / "link.svs",
        scanner / ".." / "missing.svs",
        f"{scanner}-2/a.svs",
        "a.svs",
        "/\0",
    ]
    assert {problem_of(register(gateway, path)) for path in outside} == {(403, "forbidden")}
    for missing in ("missing.svs", "x" * 300):
        assert problem_of(register(gateway, scanner / missing)) == (404, "not_found")


def test_a_registered_slide_swapped_for_a_link_is_not_followed(gateway, worker, scanner, slide):
    path = write_svs(scanner / "a.svs", draw_tissue())
    accepted = register(gateway, path).json()
    path.unlink()
    path.symlink_to(slide)
    assert worker.finish(accepted)["error"]["code"] == "forbidden"
    assert gateway.http.get(f"/slides/{accepted['slide_id']}/thumbnail.jpg").status_code == 403


def test_a_slide_that_keeps_killing_the_analysis_fails_after_three_tries(gateway, slide, analyser):
    def kill():
        analyser._child.process.kill()

    job_id = gateway.submit(slide)["job_id"]
    analyser.close()
    Worker(gateway, analyser).run(kill, stage=None)
    job = gateway.job(job_id)
    assert (job["attempts"], job["error"]["code"]) == (3, "worker_crashed")
    assert "SIGKILL" in job["error"]["message"]
