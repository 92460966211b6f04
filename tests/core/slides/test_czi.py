"""Zeiss CZI files that OpenSlide refuses."""

import sys

import numpy as np
import openslide
import pytest
from pylibCZIrw import czi

from milscope.geometry import Rect
from milscope.slides.display import render_region, thumbnail
from milscope.slides.formats.czi import CziSlide
from milscope.slides.opening import open_slide
from tests.core.slides.czi import JPEG, UNCOMPRESSED, write_czi
from tests.core.slides.reading import (
    SECTION_TILES,
    assert_holds_the_section,
    refused,
    section,
    tiles_of,
    tissue_of,
)

SMALL = section()[:400, :400]


def level_pixels(slide, level):
    scale = int(level.downsample_x)
    size_px = slide.info.bounds.width // scale, slide.info.bounds.height // scale
    return np.asarray(render_region(slide, Rect(0, 0, *(side * scale for side in size_px)), size_px), int)


@pytest.mark.parametrize("scales", [(), (2, 4), (3, 9)], ids=str)
def test_every_level_of_a_jpeg_xr_scan_shows_the_section(tmp_path, scales):
    pixels = section()[:997, :1199]
    path = write_czi(tmp_path / "a.czi", pixels, 1.0, scales=scales)
    assert_holds_the_section(path)
    with open_slide(path) as slide:
        assert isinstance(slide, CziSlide)
        assert slide.info.bounds == Rect(0, 0, 1199, 997)
        assert (slide.info.pixel_size.x_um, slide.info.pixel_size.y_um) == (1, 1)
        assert [level.downsample_x for level in slide.levels] == [1, *scales]
        for level, scale in zip(slide.levels, (1, *scales), strict=True):
            read = level_pixels(slide, level)
            rows, columns, _ = read.shape
            squares = pixels[: rows * scale, : columns * scale].reshape(rows, scale, columns, scale, 3)
            assert abs(read - squares.mean(axis=(1, 3))).mean() < 3


def test_pixels_and_positions_are_those_that_openslide_reads_without_compression(tmp_path):
    scenes = [[(0, 100, 500, 600)], [(700, 0, 500, 1000)]]
    plain = write_czi(tmp_path / "plain.czi", section(), scenes=scenes, compression=UNCOMPRESSED)
    with openslide.OpenSlide(plain) as reference:
        expected = np.asarray(reference.read_region((0, 0), 0, reference.dimensions))
    with open_slide(write_czi(tmp_path / "a.czi", section(), scenes=scenes, quality=100)) as slide:
        read = level_pixels(slide, slide.levels[0])
    assert np.array_equal(read, np.where(expected[..., 3:], expected[..., :3], 255))


def test_a_file_from_zeiss_own_writer_is_read(tmp_path):
    with czi.create_czi(str(tmp_path / "a.czi")) as writer:
        for focus, pixels in enumerate([section(), np.zeros_like(section())]):
            writer.write(pixels[..., ::-1], (-500, 70), {"Z": focus}, compression_options="zstd1:")
        writer.write_metadata(scale_x=1e-6, scale_y=1e-6)
    assert_holds_the_section(tmp_path / "a.czi")


def test_unscanned_areas_are_white_at_every_level_and_hide_no_other_scene(tmp_path):
    within_the_corner = [(192, 192, 768, 576)]
    corner = [(0, 0, 1200, 120), (0, 0, 120, 1000)]
    path = write_czi(tmp_path / "a.czi", section(), scenes=[within_the_corner, corner])
    assert_holds_the_section(path)
    with open_slide(path) as slide:
        for level in slide.levels:
            read, scale = level_pixels(slide, level), int(level.downsample_x)
            assert (read[800 // scale :, 150 // scale :] == 255).all()
            assert read.max(axis=2).min() > 100


@pytest.mark.parametrize(("shift", "stated_bits"), [(8, 16), (4, 12), (6, 0)])
def test_deep_colour_is_scaled_by_the_cameras_bits(tmp_path, shift, stated_bits):
    pixels = section().astype(np.uint16) << shift
    assert_holds_the_section(
        write_czi(tmp_path / "a.czi", pixels, bits=stated_bits, scales=(4,), quality=100)
    )


def test_the_colour_channel_is_found_among_others(tmp_path):
    assert_holds_the_section(write_czi(tmp_path / "a.czi", [section()[..., 0], section()], scales=(4,)))


def test_fluorescence_channels_are_refused_by_name(tmp_path):
    glow = [SMALL[..., channel].astype(np.uint16) for channel in range(3)]
    with refused("unsupported_slide", "fluorescence"):
        open_slide(write_czi(tmp_path / "a.czi", glow))


def test_an_unknown_compression_is_refused_with_how_to_export(tmp_path):
    with refused("unsupported_slide", "Zeiss CZI.*Export it"):
        open_slide(write_czi(tmp_path / "a.czi", [SMALL, SMALL], compression=JPEG))


@pytest.mark.parametrize("kept", [0.001, 0.5, 0.999])
def test_a_file_that_is_cut_off_is_damaged(tmp_path, kept):
    content = write_czi(tmp_path / "a.czi", SMALL).read_bytes()
    (tmp_path / "a.czi").write_bytes(content[: max(40, int(kept * len(content)))])
    with refused("corrupt_slide"):
        open_slide(tmp_path / "a.czi")


def test_a_damaged_frame_loses_only_the_tiles_near_it(tmp_path):
    wide = np.concatenate([section(), section()], axis=1)
    content = write_czi(tmp_path / "a.czi", wide).read_bytes()
    (tmp_path / "a.czi").write_bytes(content.replace(b"II\xbc\x01", bytes(4), 1))
    tiles = tiles_of(tmp_path / "a.czi")
    assert {place for place, pixels in tiles.items() if pixels is None} == SECTION_TILES
    assert len(tiles) > 2 * len(SECTION_TILES)


def test_a_missing_library_is_named_and_uncompressed_files_need_none(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pylibCZIrw", None)
    with refused("unsupported_slide", "pip install pylibCZIrw$"):
        open_slide(write_czi(tmp_path / "a.czi", SMALL))
    assert (2, 2) in tissue_of(write_czi(tmp_path / "b.czi", SMALL, compression=UNCOMPRESSED))


def test_a_scan_with_no_pixel_size_can_still_be_shown(tmp_path):
    with open_slide(write_czi(tmp_path / "a.czi", SMALL, mpp=0)) as slide:
        assert slide.info.pixel_size is None
        assert thumbnail(slide, 50).getpixel((5, 5)) == pytest.approx((243, 243, 243), abs=3)
