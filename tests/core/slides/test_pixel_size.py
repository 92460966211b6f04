import pytest
import tifffile
from PIL import Image

from milscope.schemas.slide import PixelSize
from milscope.slides.opening import open_slide
from milscope.tissue.tiling import plan_lattice, plan_tiles
from tests.core.slides.reading import refused, section
from tests.drawing import draw_texture, write_svs

SMALL = draw_texture(64, 64)


def stated_um(path):
    with open_slide(path) as slide:
        return slide.info.pixel_size and slide.info.pixel_size.x_um


@pytest.mark.parametrize(
    ("written", "read"),
    [
        ("0.499", 0.499),
        ("0,499", 0.499),
        *((junk, None) for junk in (None, "0", "-1", "nan", "inf", "?", "353")),
    ],
)
def test_aperios_pixel_size_is_believed_where_plausible(tmp_path, written, read):
    assert stated_um(write_svs(tmp_path / "a.svs", SMALL, written)) == read


@pytest.mark.parametrize("dpi", [1, 72, 96, 150, 300, 600, 1200])
def test_a_printing_resolution_is_no_pixel_size(tmp_path, dpi):
    tifffile.imwrite(tmp_path / "a.tif", SMALL, resolution=(dpi, dpi), resolutionunit="INCH")
    assert stated_um(tmp_path / "a.tif") is None


@pytest.mark.parametrize(
    "options",
    [
        {"resolution": (50_800, 50_800), "resolutionunit": "INCH"},
        {"resolution": (2, 2), "imagej": True, "metadata": {"unit": "micron"}},
        {"ome": True, "metadata": {"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.5}},
        {"ome": True, "metadata": {"PhysicalSizeX": 500, "PhysicalSizeXUnit": "nm"}},
    ],
    ids=str,
)
def test_a_tiffs_pixel_size_is_read_in_any_unit(tmp_path, options):
    tifffile.imwrite(tmp_path / "a.tif", SMALL, **options)
    assert stated_um(tmp_path / "a.tif") == pytest.approx(0.5)


def test_a_pictures_dpi_is_never_used(tmp_path):
    Image.fromarray(SMALL).save(tmp_path / "a.png", dpi=(50_800, 50_800))
    assert stated_um(tmp_path / "a.png") is None


def test_the_users_pixel_size_wins(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", SMALL, 0.5), mpp=0.25) as slide:
        assert slide.info.pixel_size == PixelSize(x_um=0.25, y_um=0.25, source="user")


@pytest.mark.parametrize("mpp", [0, -1, float("nan"), float("inf"), 1e-9])
def test_an_impossible_pixel_size_from_the_user_is_refused(tmp_path, mpp):
    with refused("invalid_input"):
        open_slide(write_svs(tmp_path / "a.svs", SMALL), mpp)


def test_no_tiles_are_planned_without_a_pixel_size(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", SMALL, None)) as slide, refused("mpp_unknown", "`mpp`"):
        plan_lattice(slide, 96, 96)


def test_a_slide_over_twice_as_coarse_as_the_model_is_refused(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", SMALL, 2.3)) as slide, refused("resolution_too_low"):
        plan_lattice(slide, 96, 96)


def test_a_slide_twice_as_coarse_is_analysed_with_a_warning(tmp_path):
    with open_slide(write_svs(tmp_path / "a.svs", section(), 2.0)) as slide:
        plan = plan_tiles(slide, 96, 96)
    assert plan.tiles.width_px == 48
    assert [warning.code for warning in plan.warnings] == ["low_resolution"]
