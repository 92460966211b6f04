"""A .dzi file with its folder of pictures."""

import shutil

import numpy as np
import pytest
from PIL import Image

from milscope.cohorts.patch_folders import slides_and_patches
from milscope.schemas.feature_options import FeatureOptions
from milscope.slides.content import content_sha256
from milscope.slides.opening import open_slide
from tests.core.slides.formats import write_deep_zoom
from tests.core.slides.reading import TILE, assert_holds_the_section, block, refused, section, tiles_of

SMALL = section()[:300, :400]
ONE_UM = {"openslide.mpp-x": 1, "openslide.mpp-y": 1}


@pytest.fixture
def index(tmp_path):
    return write_deep_zoom(tmp_path / "HE.dzi", section(), ONE_UM)


def test_it_opens_by_its_file_its_folder_or_the_folder_round_them(index, tmp_path):
    for path in (index, tmp_path / "HE_files", tmp_path):
        assert_holds_the_section(path)


@pytest.mark.parametrize(("tile_px", "overlap_px"), [(256, 0), (199, 4), (2000, 1)])
def test_overlaps_are_cut_off_to_the_pixel(tmp_path, tile_px, overlap_px):
    index = write_deep_zoom(tmp_path / "a.dzi", section(), None, "png", tile_px, overlap_px)
    for place, pixels in tiles_of(index, 1.0).items():
        x, y = (int(each) * TILE for each in place)
        np.testing.assert_array_equal(pixels, section()[y : y + TILE, x : x + TILE])


@pytest.mark.parametrize(
    ("properties", "expected_um"),
    [
        (None, None),
        ({"xres": "4000,0", "yres": "4000,0"}, 0.25),
        ({"xres": 2.83, "yres": 2.83}, None),
        (ONE_UM | {"openslide.level[0].width": 900, "openslide.level[0].height": 300}, 1),
        (ONE_UM | {"openslide.level[0].width": 1600, "openslide.level[0].height": 1200}, None),
    ],
    ids=["none", "resolution", "72 dpi", "cropped", "reduced"],
)
def test_the_pixel_size_is_the_one_that_libvips_recorded_if_it_still_holds(tmp_path, properties, expected_um):
    size = open_slide(write_deep_zoom(tmp_path / "a.dzi", SMALL, properties)).info.pixel_size
    assert (size and size.x_um) == expected_um


def test_a_shallow_pyramid_is_numbered_from_its_coarsest_level(index, tmp_path):
    for level in range(9):
        shutil.rmtree(tmp_path / f"HE_files/{level}")
    for level in range(9, 12):
        (tmp_path / f"HE_files/{level}").rename(tmp_path / f"HE_files/{level - 9}")
    assert_holds_the_section(index)


def test_a_coarser_level_never_stands_in_for_a_missing_one(index, tmp_path):
    shutil.rmtree(tmp_path / "HE_files/11")
    with refused("corrupt_slide", "finest level"):
        open_slide(index)
    shutil.rmtree(tmp_path / "HE_files")
    with refused("unsupported_slide", "holds no pixels"):
        open_slide(index)


@pytest.mark.parametrize("damage", ["missing", "cut off", "another size"])
def test_a_damaged_picture_loses_only_its_tiles(index, tmp_path, damage):
    picture = tmp_path / "HE_files/11/1_1.jpeg"
    picture.write_bytes(picture.read_bytes()[:2000])
    if damage == "missing":
        picture.unlink()
    elif damage == "another size":
        Image.fromarray(SMALL).save(picture)
    assert {place for place, pixels in tiles_of(index).items() if pixels is None} == block(2, 2, 6, 6)


@pytest.mark.parametrize(
    ("old", "new", "code"),
    [
        ('"jpeg"', '"/../../x"', "unsupported_slide"),
        ('"254"', '"0"', "unsupported_slide"),
        ('"1200"', '"9000000"', "too_large"),
        ("<Size", "<", "corrupt_slide"),
    ],
)
def test_a_bad_index_is_refused(tmp_path, index, old, new, code):
    index.write_text(index.read_text().replace(old, new))
    with refused(code):
        open_slide(index)


def test_a_link_out_of_its_folder_is_refused(index, tmp_path):
    (tmp_path / "HE_files/11/9_9.jpeg").symlink_to(index)
    with refused("unsupported_slide", "outside its own folder"):
        open_slide(index)


def test_its_digest_follows_where_its_pictures_lie_and_not_its_name(index, tmp_path):
    before, folder = content_sha256(index), (tmp_path / "HE_files").rename(tmp_path / "b_files")
    assert content_sha256(index.rename(tmp_path / "b.dzi")) == before
    (folder / "11/1_1.jpeg").rename(folder / "11/7_7.jpeg")
    assert content_sha256(tmp_path / "b.dzi") != before


def test_a_published_case_is_one_slide_without_its_pages_icons(index, tmp_path):
    (tmp_path / "HE.html").touch()
    (tmp_path / "viewer").mkdir()
    for name in ("screenshot.png", "viewer/in.png", "viewer/out.png"):
        Image.fromarray(SMALL[:64, :64]).save(tmp_path / name)
    assert slides_and_patches(tmp_path, FeatureOptions(), None) == [index]
