import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from milscope.geometry import Rect
from milscope.slides.opening import open_slide
from milscope.tissue.tiling import plan_tiles
from tests.core.slides.formats import write_dicom_series, write_mirax
from tests.core.slides.reading import TILE, assert_holds_the_section, refused, section, tiles_of, tissue_of
from tests.drawing import write_svs

ONE_UM = {"resolution": (1e4, 1e4), "resolutionunit": "CENTIMETER"}
OME_ONE_UM = {"PhysicalSizeX": 1.0, "PhysicalSizeY": 1.0}


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rowsperstrip": 7},
        {"rowsperstrip": 64, "compression": "lzw", "predictor": True},
        {"rowsperstrip": 48, "compression": "jpeg"},
        {"tile": (256, 128), "compression": "zlib", "bigtiff": True, "byteorder": ">"},
        {"tile": (256, 256), "compression": "jpeg2000"},
        {"tile": (256, 256), "compression": "webp", "compressionargs": {"level": 95}},
    ],
    ids=str,
)
def test_a_tiff_reads_the_same_however_it_is_stored(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", section(), **ONE_UM, **options)
    assert_holds_the_section(tmp_path / "a.tif")


@pytest.mark.parametrize("options", [{}, {"tile": (256, 256), "compression": "zlib"}], ids=str)
def test_colours_in_separate_planes_are_put_together(tmp_path, options):
    planes = section().transpose(2, 0, 1)
    tifffile.imwrite(
        tmp_path / "a.tif", planes, photometric="rgb", planarconfig="separate", **ONE_UM, **options
    )
    assert_holds_the_section(tmp_path / "a.tif")


def test_sixteen_bit_colour_is_scaled(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", section().astype(np.uint16) * 257, byteorder=">", **ONE_UM)
    assert_holds_the_section(tmp_path / "a.tif")


def test_an_ome_tiff_with_a_page_for_each_colour_is_put_together(tmp_path):
    planes, metadata = section().transpose(2, 0, 1), {"axes": "CYX", **OME_ONE_UM}
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata=metadata)
    assert_holds_the_section(tmp_path / "a.ome.tif")


def test_an_ome_pyramid_is_found(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(section(), tile=(256, 256), subifds=1, metadata=OME_ONE_UM)
        tiff.write(section()[::2, ::2], tile=(256, 256), subfiletype=1)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert [level.downsample_x for level in slide.levels] == [1, 2]


def test_further_scans_in_an_ome_tiff_are_warned_of(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(section()[:500], metadata=OME_ONE_UM)
        tiff.write(section(), metadata=OME_ONE_UM)
    with open_slide(tmp_path / "a.ome.tif") as slide:
        assert slide.info.bounds.height == 1000
        assert [warning.code for warning in plan_tiles(slide, TILE, TILE).warnings] == ["other_images"]


def test_aperio_jpeg_2000_is_read(tmp_path):
    options = {"compression": 33005, "compressionargs": {"codecformat": "J2K"}}
    assert_holds_the_section(write_svs(tmp_path / "a.svs", section(), **options))


@pytest.mark.parametrize("kind", ["PNG", "JPEG"])
def test_a_picture_is_read_with_a_given_pixel_size(tmp_path, kind):
    Image.fromarray(section()).save(tmp_path / "a", kind, quality=95)
    assert_holds_the_section(tmp_path / "a", mpp=1.0)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_transparent_pixels_become_background(tmp_path, kind):
    rgba = np.dstack([section(), np.full((1000, 1200), 255, np.uint8)])
    rgba[:, : 2 * TILE + 10] = 0
    Image.fromarray(rgba).save(tmp_path / "a", kind)
    assert (tiles_of(tmp_path / "a", mpp=1.0)[2, 2][:, :10] == 255).all()


def test_a_sparse_tiff_is_background_where_it_has_no_tile(tmp_path):
    pixels = np.pad(section(), ((0, 200), (0, 0), (0, 0)), mode="edge")
    tiles = (
        pixels[row * 240 : row * 240 + 240, column * 240 : column * 240 + 240] if row < 4 else None
        for row, column in np.ndindex(5, 5)
    )
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=pixels.shape, dtype="u1", tile=(240, 240), **ONE_UM)
    assert_holds_the_section(tmp_path / "a.tif")


@pytest.mark.parametrize("name", ["slide", "slide.ndpi", "slide.PNG", "slide.zip", "ü 1.svs"])
def test_the_name_of_a_file_does_not_matter(tmp_path, name):
    assert_holds_the_section(write_svs(tmp_path / "a.svs", section()).rename(tmp_path / name))


@pytest.mark.parametrize("downsamples", [(1,), (1, 2, 4), (1, 3, 9), (1, 4), (1, 16)], ids=str)
def test_any_pyramid_gives_the_same_tiles(tmp_path, downsamples):
    fine = np.asarray(Image.fromarray(section()).resize((3600, 3000)))[:2500, :3101]
    assert_holds_the_section(write_svs(tmp_path / "a.svs", fine, 1 / 3, downsamples=downsamples))


def test_pixels_that_are_not_square_give_square_tiles(tmp_path):
    tall = section().repeat(2, axis=0)
    tifffile.imwrite(tmp_path / "a.tif", tall, resolution=(1e4, 2e4), resolutionunit="CENTIMETER")
    assert_holds_the_section(tmp_path / "a.tif")


@pytest.mark.parametrize("suffix", [".dcm", ".DCM", ""])
def test_a_dicom_series_gives_the_tiles_of_the_plain_slide(tmp_path, suffix):
    assert_holds_the_section(write_dicom_series(tmp_path / "series", section(), 1.0, suffix=suffix))


def test_any_file_of_a_dicom_series_opens_all_of_it(tmp_path):
    folder = write_dicom_series(tmp_path, section(), 1.0, label=np.zeros((200, 200, 3), np.uint8))
    assert_holds_the_section(folder / "2.dcm")


def test_bounds_and_transparent_areas_give_the_tiles_of_the_plain_slide(tmp_path):
    path = write_mirax(tmp_path / "a.mrxs", section(), 1.0, origin_frames=(2, 1), leave_out=[(2, 4), (5, 1)])
    with open_slide(path) as slide:
        assert slide.info.bounds == Rect(400, 200, 1200, 1000)
    assert_holds_the_section(path)


@pytest.mark.parametrize("folder", [".", "a"])
def test_a_mirax_slide_opens_by_its_folder(tmp_path, folder):
    write_mirax(tmp_path / "a.mrxs", section(), 1.0)
    assert_holds_the_section(tmp_path / folder)


def test_a_lone_mrxs_file_is_not_taken_for_the_slide(tmp_path):
    write_mirax(tmp_path / "a.mrxs", section(), 1.0)
    shutil.rmtree(tmp_path / "a")
    with refused("unsupported_slide", "folder of the same name"):
        open_slide(tmp_path / "a.mrxs")


@pytest.mark.parametrize("content", [b"", b"slide,label\n", bytes(5000)])
def test_a_file_that_is_no_slide_is_unsupported(tmp_path, content):
    (tmp_path / "a.svs").write_bytes(content)
    with refused("unsupported_slide"):
        open_slide(tmp_path / "a.svs")


def test_a_missing_file_is_not_found(tmp_path):
    with refused("not_found"):
        open_slide(tmp_path / "a.svs")


@pytest.mark.parametrize("shape", [(500, 500), (3, 500, 500), (5, 500, 500)], ids=str)
def test_fluorescence_channels_are_refused_by_name(tmp_path, shape):
    glow = np.random.default_rng(0).integers(0, 9000, shape, np.uint16)
    tifffile.imwrite(tmp_path / "a.ome.tif", glow, photometric="minisblack", metadata=OME_ONE_UM)
    with refused("unsupported_slide", "fluorescence"):
        tissue_of(tmp_path / "a.ome.tif")


def test_a_fluorescence_scan_in_colour_is_refused_by_name(tmp_path):
    with refused("unsupported_slide", "fluorescence"):
        tissue_of(write_svs(tmp_path / "a.svs", 243 - section()))


def test_a_zip_is_to_be_unpacked_first(tmp_path):
    (tmp_path / "case").mkdir()
    with refused("unsupported_slide", "Unpack"):
        open_slide(Path(shutil.make_archive(tmp_path / "a", "zip", tmp_path / "case")))


def test_colour_with_a_channel_missing_is_unsupported(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", section())
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages.first.tags["SamplesPerPixel"].overwrite(2)
    with refused("unsupported_slide", "8-bit RGB"):
        open_slide(tmp_path / "a.tif")


@pytest.mark.parametrize(
    ("kind", "largest"), [("B", bytes([255] * 3)), ("d", (255.0, 255.0, float("inf"))), ("s", "ab")], ids=repr
)
def test_a_range_of_samples_may_be_stated_in_any_type(tmp_path, kind, largest):
    tifffile.imwrite(tmp_path / "a.qptiff", section(), extratags=[(341, kind, 3, largest, True)], **ONE_UM)
    assert_holds_the_section(tmp_path / "a.qptiff")
