import contextlib

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from milscope.errors import MilscopeError
from milscope.slides.damage import check_damage
from milscope.slides.display import thumbnail
from milscope.slides.opening import open_slide
from milscope.tissue.tiling import plan_tiles
from tests.core.slides.formats import write_dicom_series, write_mirax
from tests.core.slides.reading import (
    SECTION_TILES,
    assert_holds_the_section,
    block,
    refused,
    section,
    tiles_of,
)
from tests.drawing import damage_file_tile, draw_texture, write_svs

ON_THE_DAMAGE = block(5, 2, 8, 5)  # the file tile from (480, 240) to (720, 480)


def unreadable(tiles):
    return {place for place, pixels in tiles.items() if pixels is None}


@pytest.mark.parametrize("keep", [0, 0.5, 0.95])
@pytest.mark.parametrize("downsamples", [(1, 4), (1,)], ids=["pyramid", "flat"])
def test_only_the_tiles_on_a_damaged_chunk_are_unreadable(tmp_path, keep, downsamples):
    path = write_svs(tmp_path / "a.svs", section(), downsamples=downsamples)
    damage_file_tile(path, 500, 300, keep=keep)
    tiles = tiles_of(path)
    assert set(tiles) == SECTION_TILES
    assert unreadable(tiles) == ON_THE_DAMAGE


def test_openslide_reads_on_after_a_damaged_chunk(tmp_path):
    options = {"compression": 33005, "compressionargs": {"codecformat": "J2K"}}
    path = write_svs(tmp_path / "a.svs", section(), **options)
    damage_file_tile(path, 500, 300)
    assert unreadable(tiles_of(path)) == ON_THE_DAMAGE


def test_a_damaged_deflate_chunk_is_unreadable(tmp_path):
    path = write_svs(tmp_path / "a.svs", section(), compression="zlib", compressionargs={})
    damage_file_tile(path, 500, 300, keep=0.5)
    assert unreadable(tiles_of(path)) == ON_THE_DAMAGE


def test_damage_to_the_level_searched_for_tissue_costs_nothing(tmp_path):
    path = write_svs(tmp_path / "a.svs", section())
    damage_file_tile(path, 0, 0, level=1, keep=0.5)
    assert_holds_the_section(path)


def test_a_tile_damaged_at_a_coarse_level_is_read_from_the_full_one(tmp_path):
    path = write_svs(tmp_path / "a.svs", section().repeat(2, 0).repeat(2, 1), 0.5, downsamples=(1, 2))
    damage_file_tile(path, 500, 300, level=1)
    assert_holds_the_section(path)


def test_damage_away_from_the_tissue_is_warned_of(tmp_path):
    path = write_svs(
        tmp_path / "a.svs", np.pad(section(), ((0, 0), (0, 600), (0, 0)), "edge"), downsamples=(1,)
    )
    damage_file_tile(path, 1500, 300)
    with open_slide(path) as slide:
        assert [warning.code for warning in plan_tiles(slide, 96, 96).warnings] == ["unreadable_background"]


def test_a_slide_damaged_all_over_is_corrupt_and_not_blank(tmp_path):
    path = write_svs(tmp_path / "a.svs", section(), downsamples=(1,))
    for row, column in np.ndindex(4, 5):
        damage_file_tile(path, 240 * column, 240 * row)
    with refused("corrupt_slide"):
        tiles_of(path)


WRITERS = {
    "svs": lambda path: write_svs(path, section()),
    "strips": lambda path: tifffile.imwrite(path, section()),
    "index last": lambda path: Image.fromarray(section()).save(path, "TIFF", compression="tiff_lzw"),
    "ome": lambda path: tifffile.imwrite(path, section(), ome=True, tile=(256, 256), compression="zlib"),
    "png": lambda path: Image.fromarray(section()).save(path, "PNG", compress_level=1),
    "jpeg": lambda path: Image.fromarray(section()).save(path, "JPEG"),
    "dicom": lambda path: (write_dicom_series(path.parent / "series", section(), 1) / "0.dcm").rename(path),
}


@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_that_is_cut_off_is_corrupt(tmp_path, kind):
    WRITERS[kind](tmp_path / "a")
    whole = (tmp_path / "a").read_bytes()
    for length in (140, len(whole) // 10, len(whole) // 2):
        (tmp_path / "a").write_bytes(whole[:length])
        with refused("corrupt_slide"):
            tiles = tiles_of(tmp_path / "a", mpp=1.0)
            check_damage(len(unreadable(tiles)), len(tiles))


def test_a_mirax_slide_that_lacks_a_file_is_corrupt(tmp_path):
    path = write_mirax(tmp_path / "a.mrxs", section(), 1.0)
    (tmp_path / "a" / "Data0000.dat").unlink()
    with refused("corrupt_slide"):
        tiles_of(path)


@pytest.fixture(scope="module")
def small_svs(tmp_path_factory):
    return write_svs(tmp_path_factory.mktemp("garbled") / "a.svs", draw_texture(300, 300))


@given(changes=st.dictionaries(st.integers(4, 420), st.integers(0, 255), min_size=1, max_size=4))
def test_a_garbled_header_raises_nothing_but_our_own_errors(small_svs, changes):
    garbled = bytearray(small_svs.read_bytes())
    for position, value in changes.items():
        garbled[position] = value
    path = small_svs.with_name("garbled.svs")
    path.write_bytes(garbled)
    with contextlib.suppress(MilscopeError), open_slide(path) as slide:
        assert max(thumbnail(slide, 32).size) == 32


def test_no_damage_gives_no_warning():
    assert check_damage(0, 100) is None


@pytest.mark.parametrize(("count", "total"), [(100, 1000), (9, 40)])
def test_a_little_damage_is_counted_in_a_warning(count, total):
    assert f"{count} of {total:,} tiles" in check_damage(count, total).message


@pytest.mark.parametrize(("count", "total"), [(101, 1000), (17, 40), (6, 10), (1, 1)])
def test_much_damage_fails_the_slide(count, total):
    with refused("corrupt_slide"):
        check_damage(count, total)
