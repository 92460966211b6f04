import io
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from openslide import OpenSlide
from PIL import Image

from milscope.geometry import Lattice, Tiles
from milscope.slides.formats.tiff import TiffSlide
from milscope.slides.opening import open_slide
from milscope.slides.tile_reader import TileReader
from tests.core.slides.reading import section
from tests.drawing import damage_file_tile, draw_texture, write_svs


def every_tile(slide, side_px):
    lattice = Lattice(slide.info.bounds, side_px, side_px).whole_tiles()
    return lattice.tiles(np.ones((lattice.rows, lattice.columns), bool))


def assert_reads_as_openslide(path, side_px=200):
    with open_slide(path) as slide, OpenSlide(path) as reference:
        assert isinstance(slide, TiffSlide)
        tiles = every_tile(slide, side_px)
        reader = TileReader(slide, tiles, side_px)
        for index, corner in enumerate(tiles.corners_px.tolist()):
            expected = reference.read_region(corner, 0, (side_px, side_px)).convert("RGB")
            assert np.array_equal(reader.read(index), expected)


@pytest.fixture(scope="module")
def textured(tmp_path_factory):
    path = tmp_path_factory.mktemp("reader") / "a.svs"
    return write_svs(path, draw_texture(2001, 1503, grain_px=16), downsamples=(1, 4))


@pytest.mark.parametrize("subsampling", [(1, 1), (2, 1), (2, 2)], ids=str)
def test_ycbcr_jpeg_gives_openslides_very_pixels(tmp_path, subsampling):
    assert_reads_as_openslide(write_svs(tmp_path / "a.svs", section(), subsampling=subsampling))


def test_rgb_jpeg_gives_openslides_very_pixels(tmp_path):
    options = {"compressionargs": {"outcolorspace": "rgb"}, "photometric": "rgb"}
    assert_reads_as_openslide(write_svs(tmp_path / "a.svs", section(), **options))


def test_a_generic_tiled_tiff_gives_openslides_very_pixels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", section(), tile=(256, 512), compression="jpeg")
    assert_reads_as_openslide(tmp_path / "a.tif")


def test_a_real_aperio_slide_gives_openslides_very_pixels(shared_data):
    assert_reads_as_openslide(shared_data / "scanner" / "CMU-1-Small-Region.svs", 257)


def test_strips_with_shared_jpeg_tables_give_libtiffs_very_pixels(tmp_path):
    Image.fromarray(section()).convert("YCbCr").save(tmp_path / "a.tif", compression="jpeg")
    with tifffile.TiffFile(tmp_path / "a.tif") as tiff:
        assert tiff.pages.first.jpegtables
    with open_slide(tmp_path / "a.tif") as slide, Image.open(tmp_path / "a.tif") as reference:
        pixels = TileReader(slide, every_tile(slide, 1000), 1000).read(0)
        assert np.array_equal(pixels, np.asarray(reference.convert("RGB"))[:, :1000])


@given(
    x=st.integers(-300, 2100),
    y=st.integers(-300, 1600),
    width=st.integers(1, 500),
    height=st.integers(1, 500),
)
def test_any_rectangle_matches_openslide_and_is_white_beyond_the_edge(textured, x, y, width, height):
    with open_slide(textured) as slide, OpenSlide(textured) as reference:
        pixels = TileReader(slide, Tiles(np.array([[x, y]]), width, height), 500).read(0)
        expected = np.array(reference.read_region((x, y), 0, (width, height)))
    expected[expected[..., 3] == 0] = 255
    assert np.array_equal(pixels, expected[..., :3])


def test_threads_decode_each_chunk_once(textured, monkeypatch):
    with open_slide(textured) as slide:
        decoded, read_chunk = [], slide.read_chunk
        monkeypatch.setattr(slide, "read_chunk", lambda *chunk: decoded.append(chunk) or read_chunk(*chunk))
        tiles = every_tile(slide, 100)
        with ThreadPoolExecutor(4) as threads:
            list(threads.map(TileReader(slide, tiles, 100).read, range(len(tiles))))
    assert Counter(Counter(decoded).values()) == {1: 9 * 7}


def test_about_one_row_of_chunks_is_held_and_none_at_the_end(textured):
    with open_slide(textured) as slide:
        tiles = every_tile(slide, 250)
        reader, held = TileReader(slide, tiles, 250), []
        for index in range(len(tiles)):
            reader.read(index)
            held.append(reader.cache.size_bytes)
    assert max(held) < 12 * 240 * 240 * 3
    assert held[-1] == 0


@pytest.mark.parametrize(("side_px", "tile_px", "read_px"), [(512, 224, 512), (384, 96, 96), (380, 100, 380)])
def test_a_tile_is_read_no_coarser_than_the_model_needs(textured, side_px, tile_px, read_px):
    with open_slide(textured) as slide:
        reader = TileReader(slide, every_tile(slide, side_px), tile_px)
        assert reader.read(0).shape == (read_px, read_px, 3)


@pytest.mark.parametrize("options", [{}, {"compressionargs": {"outcolorspace": "rgb"}, "photometric": "rgb"}])
def test_a_chunk_is_handed_out_as_a_jpeg_file_with_the_same_pixels(tmp_path, options):
    with open_slide(write_svs(tmp_path / "a.svs", section(), **options)) as slide:
        level = slide.levels[0]
        decoded = Image.open(io.BytesIO(slide.jpeg_stream(level, 1, 1)))
        assert np.array_equal(decoded, slide.read_chunk(level, 1, 1, 1))


def test_no_jpeg_file_is_handed_out_for_a_cut_off_chunk(tmp_path):
    damage_file_tile(write_svs(tmp_path / "cut.svs", section()), 0, 0, keep=0.5)
    with open_slide(tmp_path / "cut.svs") as slide:
        assert slide.jpeg_stream(slide.levels[0], 0, 0) is None


@pytest.mark.parametrize(("footprint_px", "read_px"), [(373, 93), (187, 94), (340, 170), (96, 96)])
def test_the_fewest_pixels_show_the_same_tissue_nearly_as_finely(textured, footprint_px, read_px):
    with open_slide(textured) as slide:
        tiles = every_tile(slide, footprint_px)[-3:]
        quick, full = TileReader(slide, tiles, 96, fewest_pixels=True), TileReader(slide, tiles, footprint_px)
        for index in range(len(tiles)):
            pixels = quick.read(index)
            expected = Image.fromarray(full.read(index)).resize((read_px, read_px), Image.Resampling.BOX)
            assert pixels.shape == (read_px, read_px, 3)
            assert np.corrcoef(pixels[..., 1].ravel(), np.asarray(expected)[..., 1].ravel())[0, 1] > 0.9
