import csv
import os
import sys
from io import BytesIO
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

import numpy as np
import psutil
import pytest
import redis
from PIL import Image

from tests.drawing import draw_tissue, write_svs
from tests.running_service import running_service, wait_until
from tests.servers import redis_server
from tests.tiny_model import save_tiny_model

FINDING = "ADH/DCIS"
PIXELS = draw_tissue(1203, 701)


@pytest.fixture(scope="module")
def cache():
    with redis_server() as server:
        yield server


@pytest.fixture(scope="module")
def service(tmp_path_factory, tiny_encoder, cache):
    data_dir = tmp_path_factory.mktemp("viewing")
    save_tiny_model(data_dir, tiny_encoder, classes=("normal", FINDING))
    with running_service(data_dir, default_model="tiny", redis_url=cache.url) as service:
        yield service


@pytest.fixture(scope="module")
def job(service, tmp_path_factory):
    slide = write_svs(tmp_path_factory.mktemp("slides") / "slide.svs", PIXELS)
    return service.analyse(slide, name="Müller; 1.svs")


@pytest.fixture
def of_slide(service, job):
    return lambda name, **options: service.http.get(f"/slides/{job['slide_id']}/{name}", **options)


@pytest.fixture
def of_job(service, job):
    return lambda name, **options: service.http.get(f"/jobs/{job['id']}/{name}", **options)


def pixels_of(response):
    return np.asarray(Image.open(BytesIO(response.raise_for_status().content))).astype(int)


def slides_held(service):
    """Those that have been deleted too, which psutil's list of open files leaves out."""
    processes = psutil.Process(service.process.pid).children(recursive=True)
    descriptors = [link for process in processes for link in Path(f"/proc/{process.pid}/fd").glob("*")]
    return {path for path in map(os.path.realpath, descriptors) if ".svs" in path}


def test_slide_and_map_pyramids_have_the_slides_size(of_slide, of_job):
    for response in (of_slide("image.dzi"), of_job("maps/attention.dzi")):
        assert ElementTree.fromstring(response.text)[0].attrib == {"Width": "1203", "Height": "701"}


def test_tiles_and_regions_show_the_slides_pixels(of_slide):
    tile = pixels_of(of_slide("image_files/11/1_1.jpg"))
    region = pixels_of(of_slide("region.jpg?x=300&y=200&width=256&height=128"))

    assert np.abs(tile - PIXELS[509:, 509:1021]).mean() < 6
    assert np.abs(region - PIXELS[200:328, 300:556]).mean() < 6


def test_a_map_tile_covers_exactly_the_tiles_of_the_table(of_job):
    covered = np.zeros(PIXELS.shape[:2], bool)
    for row in csv.DictReader(of_job("tiles.csv").text.splitlines()):
        x, y, size = int(row["x"]), int(row["y"]), int(row["size"])
        covered[y : y + size, x : x + size] = True

    drawn = pixels_of(of_job("maps/tiles_files/11/1_1.png"))[..., 3] > 0

    assert drawn.any()
    assert (drawn == covered[509:, 509:1021]).all()


def test_every_layer_and_branch_has_its_picture(service, job, of_job):
    names = [layer["name"] for layer in of_job("layers").json()]

    assert names[0] == f"prob_{FINDING}"
    assert set(of_job("tiles.json").json()["values"]) == set(names) - {"tiles"}
    assert len({of_job(f"maps/{quote(name, safe='')}.png").raise_for_status().content for name in names}) == 8
    assert service.http.get(job["result"]["branches"][0]["map"]).headers["Content-Type"] == "image/png"


def test_an_export_is_named_for_its_slide_and_is_the_same_compressed_or_not(job, of_job):
    plain, compressed = (
        of_job("tiles.geojson", headers={"Accept-Encoding": way}) for way in ("identity", "gzip")
    )

    assert len(plain.json()["features"]) == job["result"]["tile_count"]
    assert (compressed.headers["Content-Encoding"], compressed.content) == ("gzip", plain.content)
    assert plain.headers["Content-Disposition"].endswith("''M%C3%BCller%3B%201-tiny-tiles.geojson")


def test_the_report_can_run_no_script(of_job):
    report = of_job("report.html")

    assert "<h1>Müller; 1.svs</h1>" in report.text
    assert report.headers["Content-Security-Policy"].startswith("default-src 'none'")


def test_the_card_outlives_its_model(service, job, of_job, tiny_encoder):
    save_tiny_model(service.data_dir, tiny_encoder, classes=("normal", FINDING), seed=1)

    assert of_job("model").json()["weights_sha256"] == job["result"]["provenance"]["weights_sha256"]


def test_a_current_copy_is_not_sent_again(of_slide, of_job):
    for get, name in ((of_slide, "image_files/10/0_0.jpg"), (of_job, "regions.geojson")):
        first = get(name)

        assert first.headers["Cache-Control"] == "private, no-cache"
        assert get(name, headers={"If-None-Match": first.headers["ETag"]}).status_code == 304
    assert of_slide("image_files/10/1_0.jpg", headers={"If-None-Match": first.headers["ETag"]}).is_success


def test_what_is_not_there_is_not_found(of_slide, of_job):
    answers = [of_slide("image_files/12/0_0.jpg"), of_slide("label.jpg"), of_job("maps/attention_9.dzi")]

    assert [answer.json()["code"] for answer in answers] == ["not_found"] * 3
    assert of_slide("region.jpg?x=5000&y=0&width=9&height=9").json()["code"] == "invalid_input"


def test_a_file_that_is_no_slide_says_so(service, tmp_path):
    (tmp_path / "notes.svs").write_text("not a slide")
    slide_id = service.submit(tmp_path / "notes.svs")["slide_id"]

    assert service.http.get(f"/slides/{slide_id}/thumbnail.jpg").json()["code"] == "unsupported_slide"


def test_a_slide_with_no_pixel_size_can_be_viewed(service, tmp_path):
    slide_id = service.submit(write_svs(tmp_path / "a.svs", draw_tissue(400, 200), None))["slide_id"]

    assert service.http.get(f"/slides/{slide_id}/info").json()["pixel_size"] is None
    assert pixels_of(service.http.get(f"/slides/{slide_id}/thumbnail.jpg?size=100")).shape == (50, 100, 3)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_deleting_a_slide_clears_its_cache_and_closes_its_file(service, cache, tmp_path):
    slide_id = service.analyse(write_svs(tmp_path / "gone.svs", draw_tissue(500, 400, seed=5)))["slide_id"]
    tile = service.http.get(f"/slides/{slide_id}/image_files/9/0_0.jpg").content
    sha256 = service.http.get(f"/slides/{slide_id}").json()["sha256"]
    assert any(sha256 in path for path in slides_held(service))
    with redis.Redis.from_url(cache.url) as entries:
        assert any(tile in entries.hvals(key) for key in entries.keys(f"*{slide_id}*"))

        service.http.delete(f"/slides/{slide_id}").raise_for_status()

        assert entries.keys(f"*{slide_id}*") == []
    assert service.http.get(f"/slides/{slide_id}/image_files/9/0_0.jpg").status_code == 404
    wait_until(
        lambda: not any("(deleted)" in path for path in slides_held(service)), "the decoders to let go"
    )
