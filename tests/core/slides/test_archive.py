import shutil
import stat
import zipfile
from pathlib import Path

import pytest

from milscope.slides.archive import is_zip, unpack_slide
from milscope.slides.content import content_sha256
from tests.core.slides.formats import write_dicom_series, write_mirax
from tests.core.slides.reading import assert_holds_the_section, refused, section
from tests.drawing import write_svs

WRITERS = {
    "mirax": lambda folder: write_mirax(folder / "a.mrxs", section(), 1.0),
    "dicom": lambda folder: write_dicom_series(folder / "study" / "series", section(), 1.0),
    "svs": lambda folder: write_svs(folder / "a.svs", section()),
}


def zip_of(tmp_path, members, method=zipfile.ZIP_STORED):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return tmp_path / "a.zip"


@pytest.mark.parametrize("kind", WRITERS)
def test_a_zipped_slide_is_the_same_slide(tmp_path, kind):
    (tmp_path / "case" / "__MACOSX").mkdir(parents=True)
    for clutter in ("__MACOSX/._a.svs", "preview.jpg", "notes.txt"):
        (tmp_path / "case" / clutter).touch()
    original = WRITERS[kind](tmp_path / "case")
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "case"))
    assert is_zip(archive)
    unpacked = unpack_slide(archive, tmp_path / "out")
    assert_holds_the_section(unpacked)
    assert content_sha256(unpacked) == content_sha256(original)


def test_backslashes_separate_folders(tmp_path):
    archive = zip_of(tmp_path, {"case\\": "", "case\\a.svs": "x"})
    assert unpack_slide(archive, tmp_path / "out") == tmp_path / "out" / "case" / "a.svs"


@pytest.mark.parametrize("name", ["../a.svs", "x/../../a.svs", "..\\a.svs", "{}/a.svs"])
def test_no_member_is_written_outside_the_folder(tmp_path, name):
    with refused("unsupported_slide", "outside"):
        unpack_slide(zip_of(tmp_path, {name.format(tmp_path): "x"}), tmp_path / "out")
    assert not (tmp_path / "a.svs").exists()


def test_a_link_is_refused(tmp_path):
    link = zipfile.ZipInfo("a.svs")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    with refused("unsupported_slide", "outside"):
        unpack_slide(zip_of(tmp_path, {link: "../other.svs"}), tmp_path / "out")


def test_a_zip_with_no_slide_says_so(tmp_path):
    with refused("unsupported_slide", "no slide"):
        unpack_slide(zip_of(tmp_path, {"notes.txt": "x"}), tmp_path / "out")


def test_a_cut_off_zip_is_corrupt(tmp_path):
    archive = zip_of(tmp_path, {"a.svs": bytes(1000)})
    archive.write_bytes(archive.read_bytes()[:500])
    with refused("corrupt_slide"):
        unpack_slide(archive, tmp_path / "out")


def test_a_file_and_a_folder_of_one_name_are_corrupt(tmp_path):
    with refused("corrupt_slide"):
        unpack_slide(zip_of(tmp_path, {"a": "x", "a/b.svs": "x"}), tmp_path / "out")


def test_a_method_that_inflates_without_bound_is_refused(tmp_path):
    with refused("unsupported_slide", "Deflate"):
        unpack_slide(zip_of(tmp_path, {"a.svs": "x"}, zipfile.ZIP_BZIP2), tmp_path / "out")


def test_a_zip_that_lost_its_middle_is_corrupt(tmp_path):
    archive = zip_of(tmp_path, {"a.svs": bytes(1000)})
    archive.write_bytes(archive.read_bytes().replace(bytes(500), b"", 1))
    with refused("corrupt_slide"):
        unpack_slide(archive, tmp_path / "out")
