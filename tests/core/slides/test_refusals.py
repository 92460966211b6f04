"""A file that is not read is refused for its true reason."""

import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile

from milscope.slides.archive import unpack_slide
from milscope.slides.content import find_slides
from milscope.slides.opening import open_slide
from tests.core.slides.formats import write_dicom_series, write_philips, write_ventana
from tests.core.slides.reading import refused, section, tissue_of
from tests.drawing import write_svs

PIXELS = section()[:400, :400]
OLYMPUS = {"extratags": [(271, "s", 0, "Olympus Soft Imaging Solutions", True)], "metadata": None}


def write_leica_without_a_scan(path, pixels):
    xml = '<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
    xml += '<collection sizeX="9" sizeY="9"/></scn>'
    tifffile.imwrite(path, pixels, tile=(256, 256), description=xml, metadata=None)
    return path


UNREAD_VARIANTS = {
    "Ventana": lambda path, pixels: write_ventana(path, pixels, joint="LEFT"),
    "Philips": lambda path, pixels: write_philips(path, pixels, scans=2),
    "Leica": write_leica_without_a_scan,
}


@pytest.mark.parametrize("vendor", UNREAD_VARIANTS)
def test_a_sound_file_that_openslide_refuses_is_unsupported_until_it_is_cut(tmp_path, vendor):
    path = UNREAD_VARIANTS[vendor](tmp_path / "unsupported", PIXELS)
    with refused("unsupported_slide", f"{vendor}.*Export it"):
        open_slide(path)
    path.write_bytes(path.read_bytes()[:-100])
    with refused("corrupt_slide"):
        open_slide(path)


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": None},
        {"TotalPixelMatrixFocalPlanes": 3},
        {"BitsAllocated": 16},
        {"PlanarConfiguration": 1},
    ],
    ids=str,
)
def test_a_sound_dicom_series_that_openslide_refuses_is_unsupported(tmp_path, tags):
    with refused("unsupported_slide", "DICOM.*Export it"):
        open_slide(write_dicom_series(tmp_path, PIXELS, 1.0, **tags))


def test_a_tiff_of_floating_point_samples_is_unsupported(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", PIXELS.astype(np.float32), photometric="rgb", tile=(256, 256))
    with refused("unsupported_slide", "8-bit RGB"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.isyntax", b"?", "Philips iSyntax"),
        ("a", b'<DataObject ObjectType="DPUfsImport">', "Philips iSyntax"),
        ("a.KFB", b"?", "KFBio"),
        ("a.svs", b"\xf1\x01\xee\xeeKFB\0", "KFBio"),
        ("a.sdpc", b"\xff\xd8\xff", "SDPC"),
    ],
)
def test_an_unread_format_is_refused_by_name(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with refused("unsupported_slide", f"{words}.*Export it"):
        open_slide(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "tags"), [("a.VSI", {}), ("a.vsi", OLYMPUS), ("a.tif", OLYMPUS), ("a", OLYMPUS)]
)
def test_a_vsi_preview_is_never_the_slide(tmp_path, name, tags):
    tifffile.imwrite(tmp_path / name, PIXELS, **tags)
    with refused("unsupported_slide", "Olympus VSI.*data folder, which is missing"):
        open_slide(tmp_path / name, mpp=1.0)


def test_a_zipped_vsi_slide_is_refused_by_name(tmp_path):
    (tmp_path / "case/_a_/stack1").mkdir(parents=True)
    for name in ("a.vsi", "_a_/stack1/frame.tif"):
        tifffile.imwrite(tmp_path / "case" / name, PIXELS)
    archive = Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "case"))
    with refused("unsupported_slide", "Olympus VSI.*data folder, and"):
        open_slide(unpack_slide(archive, tmp_path / "unpacked"))


def test_a_tiff_that_olympus_software_exported_is_read(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", PIXELS, resolution=(1e4, 1e4), resolutionunit="CENTIMETER", **OLYMPUS
    )
    assert (2, 2) in tissue_of(tmp_path / "a.tif")


def test_a_search_finds_an_unread_slide_only_until_it_is_exported(tmp_path):
    for name in ("a.kfb", "b.vsi", "b.ome.tif"):
        (tmp_path / name).touch()
    assert [path.name for path in find_slides(tmp_path)] == ["a.kfb", "b.ome.tif"]


@pytest.mark.parametrize(("stated", "given"), [(0.025, None), (0.0499, None), (1.0, 0.025)])
def test_an_absurd_pixel_size_is_doubted(tmp_path, stated, given):
    with refused("mpp_unknown", f"pixel size of {given or stated} µm is probably wrong"):
        tissue_of(write_svs(tmp_path / "a.svs", PIXELS, stated), given)
