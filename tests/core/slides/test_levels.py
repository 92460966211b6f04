"""A level's scale comes from its file's metadata, since its size can count padding."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from milscope.geometry import Rect
from milscope.slides.display import render_region
from milscope.slides.opening import open_slide
from milscope.slides.slide import Level, at_stated_scale, downsample, is_any_rescaled
from tests.core.slides.formats import write_dicom_series, write_padded_tiff, write_philips, write_ventana
from tests.core.slides.reading import assert_holds_the_section, decoding_revision, section
from tests.drawing import write_svs


def with_resolution(number, scale):
    return {"resolution": (1e4 / scale,) * 2, "resolutionunit": "CENTIMETER"}


def with_magnification(number, scale):
    return {"description": f"level={number} mag={10 / scale}", **with_resolution(0, 1)}


PADDED = {
    "dicom": lambda path, pixels: write_dicom_series(path, pixels, 1.0, scales=(2, 4, 8), count_padding=True),
    "ventana": write_ventana,
    "philips": write_philips,
    "tiff with resolutions": lambda path, pixels: write_padded_tiff(path, pixels, with_resolution),
    "tiff with magnifications": lambda path, pixels: write_padded_tiff(path, pixels, with_magnification),
}


@pytest.mark.parametrize("kind", PADDED)
def test_each_padded_level_shows_the_section_in_its_place(tmp_path, kind):
    square = np.pad(section(), ((0, 200), (0, 0), (0, 0)), mode="edge")
    path = PADDED[kind](tmp_path / "a", square)
    with open_slide(path) as slide:
        assert [(level.downsample_x, level.downsample_y) for level in slide.levels] == [
            (1, 1),
            (2, 2),
            (4, 4),
            (8, 8),
        ]
        for scale in (2, 4, 8):
            shown = render_region(slide, Rect(0, 0, 1200, 1200), (1200 // scale,) * 2)
            assert abs(np.asarray(shown, int) - Image.fromarray(square).reduce(scale)).mean() < 5
        assert slide.decoding_revision == (kind != "philips")  # OpenSlide itself cuts Philips' padding off
    assert_holds_the_section(path)


def test_dicom_levels_padded_to_one_size_are_told_apart(tmp_path):
    folder = write_dicom_series(tmp_path, section(), 1.0, scales=(16, 8, 2), count_padding=True)
    with open_slide(folder) as slide:
        assert [level.downsample_x for level in slide.levels] == [1, 2, 8]
    assert_holds_the_section(folder)


def test_files_without_padding_keep_their_stored_features(tmp_path):
    assert decoding_revision(write_svs(tmp_path / "a.svs", section())) == 0
    assert decoding_revision(write_dicom_series(tmp_path / "b", section(), 1.0, scales=(3, 7, 64))) == 0


def level_of(full_px, size_px):
    return Level(0, *size_px, *map(downsample, full_px, size_px), 512, 512)


SIZES = st.tuples(st.integers(20_000, 200_000), st.integers(20_000, 200_000))
SCALES = st.sampled_from([2, 3, 4, 8, 16, 32, 256])
ROUNDING = st.floats(0.997, 1.003)


@given(SIZES, SCALES, ROUNDING)
def test_a_padded_level_is_placed_to_within_a_pixel(full_px, scale, rounding):
    padded = level_of(full_px, [-(-side // (512 * scale)) * 512 for side in full_px])
    level = at_stated_scale(padded, level_of(full_px, full_px), (scale * rounding,) * 2)
    assert full_px[0] / level.downsample_x == pytest.approx(full_px[0] / scale, abs=2)
    assert full_px[1] / level.downsample_y == pytest.approx(full_px[1] / scale, abs=2)


@given(SIZES, SCALES, ROUNDING)
def test_a_level_whose_size_is_only_rounded_is_unchanged(full_px, scale, rounding):
    full, level = level_of(full_px, full_px), level_of(full_px, [side // scale for side in full_px])
    assert not is_any_rescaled([full, level], [full, at_stated_scale(level, full, (scale * rounding,) * 2)])


@pytest.mark.parametrize("stated", [1, 0.25, 4.1, 2, 400, float("nan")])
def test_a_careless_stated_scale_is_passed_over(stated):
    full, level = (level_of((80_000, 60_000), size) for size in ((80_000, 60_000), (20_000, 15_000)))
    assert at_stated_scale(level, full, (stated, stated)) == level
