import numpy as np
import pytest
import tifffile
from PIL import Image, ImageCms

from milscope.geometry import Rect
from milscope.slides import resampling
from milscope.slides.display import render_region, thumbnail
from milscope.slides.opening import open_slide
from tests.core.slides.formats import write_dicom_series, write_mirax
from tests.core.slides.reading import section
from tests.drawing import GLASS, damage_file_tile, write_svs

LABEL = np.full((250, 300, 3), (0, 255, 0), np.uint8)  # the very shape of a level


def shows_the_section(picture):
    expected = Image.fromarray(section()).resize(picture.size, Image.Resampling.BILINEAR)
    return abs(np.asarray(picture, int) - np.asarray(expected)).mean() < 3


def thumbnail_of(path, longest_px=120):
    with open_slide(path) as slide:
        return thumbnail(slide, longest_px)


def test_a_region_at_full_size_is_the_slides_own_pixels(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", section(), tile=(256, 256))
    with open_slide(tmp_path / "a.tif") as slide:
        picture = render_region(slide, Rect(201, 303, 400, 300), (400, 300))
    assert np.array_equal(picture, section()[303:603, 201:601])


@pytest.mark.parametrize("longest_px", [12, 120, 300, 600, 1500])
def test_a_slide_with_no_pixel_size_is_shown_at_any_size(tmp_path, longest_px):
    picture = thumbnail_of(write_svs(tmp_path / "a.svs", section(), None), longest_px)
    assert picture.size == (longest_px, longest_px * 5 // 6)
    assert shows_the_section(picture)


@pytest.mark.parametrize("options", [{"tile": (64, 64)}, {"rowsperstrip": 4, "compression": "zlib"}], ids=str)
def test_a_region_read_in_pieces_is_the_same_picture(tmp_path, monkeypatch, options):
    monkeypatch.setattr(resampling, "MAX_SOURCE_PIXELS", 100_000)
    tifffile.imwrite(tmp_path / "a.tif", section(), **options)
    assert shows_the_section(thumbnail_of(tmp_path / "a.tif"))


def test_a_thumbnail_shows_the_bounds(tmp_path):
    assert shows_the_section(
        thumbnail_of(write_mirax(tmp_path / "a.mrxs", section(), 1.0, origin_frames=(3, 2)))
    )


def test_damage_shows_as_background(tmp_path):
    path = write_svs(tmp_path / "a.svs", section(), downsamples=(1,))
    damage_file_tile(path, 500, 300)
    assert thumbnail_of(path).getpixel((60, 36)) == (255, 255, 255)


def test_the_icc_profile_is_applied(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"____").replace(b"bXYZ", b"rXYZ").replace(b"____", b"bXYZ")
    path = write_svs(tmp_path / "a.svs", np.full((64, 64, 3), (200, 100, 30), np.uint8), iccprofile=swapped)
    assert thumbnail_of(path).getpixel((5, 5)) == pytest.approx((30, 100, 200), abs=2)


def test_a_damaged_icc_profile_is_ignored(tmp_path):
    path = write_svs(tmp_path / "a.svs", section(), iccprofile=b"no profile")
    assert thumbnail_of(path).getpixel((0, 0)) == GLASS


@pytest.mark.parametrize("name", ["label", "macro"])
@pytest.mark.parametrize("compression", ["jpeg", 33005])
def test_a_tiled_label_in_an_svs_is_never_shown(tmp_path, name, compression):
    options = {"tile": (240, 240), "metadata": None, "compression": compression}
    options["compressionargs"] = {"codecformat": "J2K"} if compression == 33005 else {}
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(section(), description="Aperio Image Library v12\n1200x1000", **options)
        tiff.write(LABEL, description=f"Aperio Image Library v12\n{name} 300x250", subfiletype=1, **options)
    assert shows_the_section(thumbnail_of(tmp_path / "a.svs"))


def test_an_unnamed_page_of_another_shape_is_never_shown(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as tiff:
        tiff.write(section(), tile=(256, 256))
        tiff.write(LABEL[:, :200], tile=(256, 256), subfiletype=1)
    assert shows_the_section(thumbnail_of(tmp_path / "a.tif"))


def test_an_ome_macro_larger_than_the_scan_is_never_shown(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.ome.tif") as tiff:
        tiff.write(np.tile(LABEL, (5, 5, 1)), metadata={"Name": "macro image"})
        tiff.write(section(), metadata={"Name": "a.svs #1"})
    assert shows_the_section(thumbnail_of(tmp_path / "a.ome.tif"))


def test_a_dicom_label_is_never_shown(tmp_path):
    folder = write_dicom_series(tmp_path, section(), 1.0, label=LABEL[:200, :200])
    assert shows_the_section(thumbnail_of(folder / "2.dcm"))
