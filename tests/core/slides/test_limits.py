import struct
import tracemalloc
import zipfile
import zlib

import numpy as np
import pytest
import simplejpeg
import tifffile

from milscope.slides.archive import unpack_slide
from milscope.slides.display import thumbnail
from milscope.slides.opening import open_slide
from milscope.tissue.tiling import plan_lattice, plan_tiles
from tests.core.slides.reading import refused
from tests.drawing import draw_texture, write_svs

SMALL = draw_texture(256, 256)


def claim_size(path, side_px, *more_tags):
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        for tag in ("ImageWidth", "ImageLength", *more_tags):
            tiff.pages.first.tags[tag].overwrite(side_px, dtype="I")
    return path


@pytest.mark.parametrize("options", [{}, {"tile": (256, 256)}, {"ome": True}], ids=str)
def test_a_tiff_that_claims_a_trillion_pixels_is_too_large(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", SMALL, **options)
    with refused("too_large"):
        open_slide(claim_size(tmp_path / "a.tif", 10**6))


def test_an_svs_that_claims_a_trillion_pixels_is_too_large(tmp_path):
    with refused("too_large"):
        open_slide(claim_size(write_svs(tmp_path / "a.svs", SMALL), 10**6))


def test_one_enormous_compressed_strip_is_too_large(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", SMALL, compression="zlib", rowsperstrip=256)
    with refused("too_large", "tiled TIFF"):
        open_slide(claim_size(tmp_path / "a.tif", 50_000, "RowsPerStrip"))


def test_a_png_that_claims_a_trillion_pixels_is_too_large(tmp_path):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 10**6, 10**6, 8, 2, 0, 0, 0)
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(b"IDAT"))
    with refused("too_large"):
        open_slide(tmp_path / "a.png")


def test_a_zip_bomb_is_refused_before_anything_is_written(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("a.svs", bytes(70 * 2**20))
    with refused("too_large"):
        unpack_slide(tmp_path / "a.zip", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_zip_of_too_many_files_is_too_large(tmp_path, monkeypatch):
    monkeypatch.setattr("milscope.limits.MAX_FILES", 1000)
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for number in range(1001):
            archive.writestr(str(number), "")
    with refused("too_large"):
        unpack_slide(tmp_path / "a.zip", tmp_path / "out")


@pytest.fixture(scope="module")
def large_flat_slide(tmp_path_factory):
    """400 million pixels, 1.2 GB decoded, and no pyramid."""
    path, chunk = (
        tmp_path_factory.mktemp("large") / "a.tif",
        simplejpeg.encode_jpeg(draw_texture(512, 512, grain_px=64), 30),
    )
    options = {"dtype": np.uint8, "tile": (512, 512), "compression": "jpeg", "photometric": "ycbcr"}
    tifffile.imwrite(path, iter([chunk] * 1600), shape=(20_480, 20_480, 3), subsampling=(1, 1), **options)
    return path


def test_a_large_slide_with_no_pyramid_is_searched_and_shown_in_bounded_memory(large_flat_slide):
    tracemalloc.start()
    with open_slide(large_flat_slide, mpp=0.25) as slide:
        tiles = plan_tiles(slide, 128, 224).tiles
        picture = thumbnail(slide, 64)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert (len(tiles), picture.size) == (1600, (64, 64))
    assert peak_bytes < 100 * 2**20


@pytest.mark.parametrize(
    ("mpp", "tile_um", "tile_px"), [(50, 400, 16), (0.02, 128, 224)], ids=["many", "huge"]
)
def test_a_pixel_size_that_makes_absurd_tiles_is_too_large(large_flat_slide, mpp, tile_um, tile_px):
    with open_slide(large_flat_slide, mpp) as slide, refused("too_large", "pixel size"):
        plan_lattice(slide, tile_um, tile_px)
