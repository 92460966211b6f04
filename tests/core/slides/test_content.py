import hashlib
import shutil

import pytest

from milscope.slides.content import content_sha256, find_slides
from milscope.slides.opening import open_slide
from tests.core.slides.formats import write_dicom_series, write_mirax
from tests.core.slides.reading import refused
from tests.drawing import draw_texture, write_svs

SMALL = draw_texture(200, 200)


def test_a_files_digest_is_its_plain_sha256(tmp_path):
    path = write_svs(tmp_path / "a.svs", SMALL)
    assert content_sha256(path) == hashlib.sha256(path.read_bytes()).hexdigest()


def test_a_mirax_digest_follows_its_data_and_not_its_name(tmp_path):
    first, same = (write_mirax(tmp_path / f"{name}.mrxs", SMALL, 1.0) for name in "ab")
    other = write_mirax(tmp_path / "c.mrxs", SMALL[::-1], 1.0)
    assert content_sha256(first) == content_sha256(same) != content_sha256(other)


def test_a_dicom_digest_covers_its_own_series_only(tmp_path):
    alone = content_sha256(write_dicom_series(tmp_path, SMALL, 1.0, prefix="a"))
    write_dicom_series(tmp_path, SMALL, 1.0, prefix="b")
    assert alone == content_sha256(tmp_path / "a1.dcm") != content_sha256(tmp_path / "b1.dcm")


def test_each_slide_in_a_folder_is_found_once(tmp_path):
    write_mirax(tmp_path / "m.mrxs", SMALL, 1.0)
    write_dicom_series(tmp_path / "series", SMALL, 1.0)
    for prefix in "ab":
        write_dicom_series(tmp_path / "two", SMALL, 1.0, prefix=prefix)
    for name in ("A.SVS", "._A.SVS", "labels.csv", "README", "two/preview.jpg"):
        (tmp_path / name).touch()
    found = [str(path.relative_to(tmp_path)) for path in find_slides(tmp_path)]
    assert found == ["A.SVS", "m.mrxs", "series", "two/a0.dcm", "two/b0.dcm"]


def test_a_folder_of_several_slides_is_not_one_slide(tmp_path):
    for name in "ab":
        write_svs(tmp_path / f"{name}.svs", SMALL)
    with refused("invalid_input", "2 slides"):
        open_slide(tmp_path)


def test_a_link_that_the_user_gives_is_followed(tmp_path):
    (tmp_path / "link.mrxs").symlink_to(write_mirax(tmp_path / "far" / "a.mrxs", SMALL, 1.0))
    with open_slide(tmp_path / "link.mrxs") as slide:
        assert slide.info.format == "mirax"


@pytest.mark.parametrize(
    "line", ["FILE_0 = ../other.dat", "FILE_0=..\\other.dat", "\tINDEXFILE = {}/other.dat"]
)
def test_a_mirax_index_may_not_name_a_file_elsewhere(tmp_path, line):
    path = write_mirax(tmp_path / "a.mrxs", SMALL, 1.0)
    with (tmp_path / "a" / "Slidedat.ini").open("a") as index:
        index.write(f"\n[DATAFILE]\n{line.format(tmp_path)}\n")
    with refused("unsupported_slide", "outside"):
        open_slide(path)


@pytest.mark.parametrize("part", ["a", "a/Slidedat.ini", "a/Index.dat", "a/Data0000.dat"])
def test_no_part_of_a_mirax_slide_may_link_elsewhere(tmp_path, part):
    path = write_mirax(tmp_path / "own" / "a.mrxs", SMALL, 1.0)
    linked = tmp_path / "own" / part
    linked.symlink_to(shutil.move(linked, tmp_path / "elsewhere"))
    with refused("unsupported_slide", "outside"):
        open_slide(path)


def test_a_mirax_folder_may_not_lead_to_a_slide_elsewhere(tmp_path):
    path = write_mirax(tmp_path / "own" / "a.mrxs", SMALL, 1.0)
    path.unlink()
    path.symlink_to(write_svs(tmp_path / "elsewhere.svs", SMALL))
    with refused("unsupported_slide", "outside"):
        open_slide(tmp_path / "own" / "a")


@pytest.mark.parametrize("key", ["ImageFile", "ImageFile(1,0)", "MapFile", "MacroImage", "OptimisationFile"])
def test_a_hamamatsu_index_of_any_name_may_not_name_a_file_elsewhere(tmp_path, key):
    (tmp_path / "a.svs").write_text(f"[Virtual Microscope Specimen]\nNoLayers=1\n{key}=../other.jpg\n")
    with refused("unsupported_slide", "outside"):
        open_slide(tmp_path / "a.svs")


def test_a_dicom_sibling_may_not_link_elsewhere(tmp_path):
    level = write_dicom_series(tmp_path / "own", SMALL, 1.0) / "1.dcm"
    level.symlink_to(shutil.move(level, tmp_path / "elsewhere"))
    with refused("unsupported_slide", "outside"):
        open_slide(tmp_path / "own" / "0.dcm")


def test_a_slide_in_a_folder_may_not_link_elsewhere(tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own" / "a.svs").symlink_to(write_svs(tmp_path / "a.svs", SMALL))
    with refused("unsupported_slide", "outside"):
        open_slide(tmp_path / "own")
