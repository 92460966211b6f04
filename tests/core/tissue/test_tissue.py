import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter
from scipy.ndimage import label

from milscope.slides.opening import open_slide
from milscope.tissue.overview import pieces_of
from milscope.tissue.tiling import plan_tiles
from tests.core.slides.reading import SECTION_TILES, TILE, block, places, refused, section, tissue_of
from tests.drawing import GLASS, draw_texture, draw_tissue, write_svs

PENS = {"green": (20, 120, 70), "blue": (25, 60, 170), "red": (200, 30, 40), "black": (25, 25, 28)}
STAINS = {
    "dense haematoxylin": {"stroma": (95, 60, 150), "nucleus": (35, 15, 85)},
    "counterstain": {"stroma": (215, 220, 235), "nucleus": (70, 85, 165)},
    "blood": {"stroma": (225, 80, 100), "nucleus": (165, 25, 45)},
    "DAB": {"stroma": (165, 115, 75), "nucleus": (75, 40, 20)},
    "melanin": {"stroma": (95, 65, 45), "nucleus": (30, 20, 15)},
    "trichrome": {"stroma": (150, 185, 225), "nucleus": (45, 95, 180)},
}


@pytest.fixture
def found(tmp_path):
    return lambda pixels: tissue_of(write_svs(tmp_path / "a.svs", np.asarray(pixels).astype(np.uint8)))


def widened():
    """The section with bare glass to its right, to be drawn on."""
    image = Image.fromarray(np.pad(section(), ((0, 1000), (0, 800), (0, 0)), mode="edge"))
    return image, ImageDraw.Draw(image)


@pytest.mark.parametrize("strength", [1, 0.3, 0.15])
def test_tissue_is_found_however_faded(found, strength):
    assert found(GLASS - (GLASS - section().astype(int)) * strength) == SECTION_TILES


@pytest.mark.parametrize(
    "tint", [(0.8, 0.8, 0.8), (1, 0.96, 0.85), (1, 0.92, 0.96), (0.88, 0.93, 1)], ids=str
)
def test_tinted_or_grey_glass_is_not_tissue(found, tint):
    assert found(section() * tint) == SECTION_TILES


def test_tinted_glass_beside_an_unscanned_white_area_is_not_tissue(found):
    pixels = np.pad(section() * (0.97, 0.92, 0.96), ((0, 0), (0, 1500), (0, 0)), constant_values=255)
    assert found(pixels) == SECTION_TILES


def test_tissue_out_of_focus_is_found(found):
    assert found(Image.fromarray(section()).filter(ImageFilter.GaussianBlur(5))) == SECTION_TILES


def test_a_slide_that_is_all_tissue_keeps_the_partial_tiles_at_its_edges(found):
    assert found(draw_texture(530, 430)) == block(0, 0, 6, 5)


@pytest.mark.parametrize("stain", STAINS)
def test_a_section_of_any_stain_is_tissue(found, stain):
    assert (
        found(draw_tissue(tissue=(2 * TILE, 2 * TILE, 8 * TILE, 6 * TILE), **STAINS[stain])) == SECTION_TILES
    )


@pytest.mark.parametrize("stain", STAINS)
def test_a_deeply_coloured_part_of_a_section_is_not_ink(found, stain):
    pixels = section()
    pixels[300:600, 300:700] = draw_texture(400, 300, grain_px=4, **STAINS[stain])
    assert found(pixels) == SECTION_TILES


def test_fat_is_tissue(found):
    image = Image.new("RGB", (1200, 1000), GLASS)
    for column, row in np.ndindex(10, 7):
        x, y = 200 + 75 * column, 205 + 78 * row
        ImageDraw.Draw(image).ellipse((x, y, x + 76, y + 79), outline=(220, 150, 195), width=2)
    assert found(image) == SECTION_TILES


@pytest.mark.parametrize("colour", [(120, 80, 160), (110, 180, 180), (235, 150, 110)], ids=str)
def test_scattered_cells_are_tissue(found, colour):
    image, cells = (
        Image.new("RGB", (1200, 1000), GLASS),
        {(column, row) for column, row in block(1, 1, 11, 9) if (column + 2 * row) % 3 == 0},
    )
    for column, row in cells:
        ImageDraw.Draw(image).circle((column * TILE + 40, row * TILE + 50), 10, colour)
    assert found(image) == cells


def test_a_small_fragment_far_from_the_section_is_kept(found):
    image, _ = widened()
    image.paste(Image.fromarray(draw_texture(60, 60)), (19 * TILE + 18, 19 * TILE + 18))
    assert found(image) == SECTION_TILES | {(19, 19)}


def test_dust_and_a_lone_speck_are_not_tissue(found):
    image, draw = widened()
    for x, y in np.random.default_rng(0).integers(1200, 1950, (30, 2)).tolist():
        draw.circle((x, y), 12, (70, 70, 70))
    draw.circle((1950, 1970), 10, (150, 90, 160))
    assert found(image) == SECTION_TILES


@pytest.mark.parametrize(
    ("colour", "radius_px", "blur_px", "count"),
    [((220, 216, 230), 16, 4, 150), ((232, 222, 200), 22, 8, 100), ((215, 110, 180), 14, 0, 25)],
    ids=["dried mountant", "smudges", "shed skin"],
)
def test_dirty_glass_round_a_section_is_not_tissue(found, colour, radius_px, blur_px, count):
    dirty = Image.new("RGB", (2000, 2000), GLASS)
    for x, y in np.random.default_rng(0).integers(0, 2000, (count, 2)).tolist():
        ImageDraw.Draw(dirty).circle((x, y), radius_px, colour)
    pixels, inside = np.array(dirty.filter(ImageFilter.GaussianBlur(blur_px))), np.s_[192:768, 192:960]
    pixels[inside] = section()[inside]
    assert found(pixels) >= SECTION_TILES
    assert len(found(pixels) - SECTION_TILES) <= 3


def test_a_faded_section_beside_a_strong_one_is_tissue(found):
    pixels = section()[:, : 12 * TILE]
    faded = GLASS - (GLASS - pixels.astype(int)) * 0.15
    assert found(np.hstack([pixels, faded])) == SECTION_TILES | block(14, 2, 22, 8)


def test_the_shadow_of_a_coverslips_edge_hides_no_tissue_on_bare_glass(tmp_path):
    pixels = np.tile(draw_tissue(3000, 1000, tissue=(2 * TILE, 0, 6 * TILE, 8 * TILE)), (1, 2, 1))
    pixels[:400] = pixels[:400] * np.linspace(0.3, 1, 400)[:, None, None]
    with open_slide(write_svs(tmp_path / "a.svs", pixels)) as slide:
        inked = places(slide, plan_tiles(slide, TILE, TILE).inked)
    assert {column for column, _ in inked} <= {*range(1, 9), *range(32, 41)}


def test_carbon_and_blood_in_real_nodes_are_tissue_and_the_specks_round_them_are_not(shared_data):
    with open_slide(shared_data / "atlas" / "nodes-benign.tif") as slide:
        plan = plan_tiles(slide, 93.312, 96)
    assert (len(plan.inked), plan.warnings) == (0, [])
    assert 9000 < len(plan.tiles) < 9300


@pytest.mark.parametrize("colour", [*PENS.values(), (110, 30, 150), (240, 140, 30), (130, 195, 160)], ids=str)
def test_ink_on_glass_is_not_tissue(found, colour):
    image, draw = widened()
    draw.arc((1250, 100, 1950, 1400), 90, 330, colour, 130)
    assert found(image) == SECTION_TILES


@pytest.mark.parametrize("pen", PENS)
@pytest.mark.parametrize("is_filter", [True, False], ids=["clear", "covering"])
def test_only_the_tiles_under_a_stroke_are_left_out(found, pen, is_filter):
    pixels, colour = section(), np.array(PENS[pen])
    under = pixels[:, 4 * TILE : 6 * TILE]
    under[:] = under * colour / 243 if is_filter else 0.3 * under + 0.7 * colour
    assert found(pixels) == SECTION_TILES - block(4, 0, 6, 10)


@pytest.mark.parametrize("glass_px", range(100, 420, 32))
def test_a_red_stroke_is_found_however_little_of_it_lies_on_glass(found, glass_px):
    pixels = draw_tissue(960, 480 + glass_px, tissue=(0, 0, 960, 480))
    pixels[:, 4 * TILE : 6 * TILE] = pixels[:, 4 * TILE : 6 * TILE] * np.array([0.85, 0.15, 0.2])
    assert found(pixels) == block(0, 0, 10, 5) - block(4, 0, 6, 5)


@pytest.mark.parametrize("pen", ["green", "blue", "black"])
def test_a_dot_that_lies_wholly_on_tissue_is_left_out(found, pen):
    pixels = section()
    under = pixels[4 * TILE : 6 * TILE, 4 * TILE : 6 * TILE]
    under[:] = under * np.array(PENS[pen]) / 243
    assert found(pixels) == SECTION_TILES - block(4, 4, 6, 6)


def test_ink_on_tissue_is_warned_of(tmp_path):
    pixels = section()
    pixels[:, 400:600] = pixels[:, 400:600] * np.array([0.15, 0.6, 0.35])
    with open_slide(write_svs(tmp_path / "a.svs", pixels)) as slide:
        assert [warning.code for warning in plan_tiles(slide, TILE, TILE).warnings] == ["ink_on_tissue"]


@pytest.mark.parametrize(
    ("stroke", "hidden"),
    [
        (block(4, 3, 7, 6), block(4, 3, 7, 6)),
        (block(2, 2, 5, 5), block(2, 2, 5, 5)),
        (block(11, 0, 13, 10), set()),
    ],
    ids=["inside", "on a corner", "on glass"],
)
def test_opaque_ink_hides_tissue_unless_it_lies_on_glass(tmp_path, stroke, hidden):
    pixels = section()
    for column, row in stroke:
        pixels[row * TILE : (row + 1) * TILE, column * TILE : (column + 1) * TILE] = PENS["black"]
    with open_slide(write_svs(tmp_path / "a.svs", pixels)) as slide:
        assert set(places(slide, plan_tiles(slide, TILE, TILE).inked)) == hidden


def test_no_tile_touches_a_black_margin(found):
    pixels = section()
    pixels[:, 8 * TILE + 40 :] = 0
    assert found(pixels) == block(2, 2, 8, 8)


@pytest.mark.parametrize("colour", [(90, 90, 95), (170, 175, 195), (200, 185, 140)], ids=str)
def test_a_coverslips_edge_is_not_tissue(found, colour):
    image, draw = widened()
    draw.line([(0, 1800), (1800, 1820), (1820, 0)], colour, 24)
    assert found(image) == SECTION_TILES


@pytest.mark.parametrize("ink", [None, PENS["blue"], PENS["red"]], ids=str)
def test_glass_and_ink_alone_give_no_tissue(found, ink):
    pixels = np.random.default_rng(0).normal(238, 3, (1000, 1200, 3))
    if ink:
        pixels[100:900, 500:700] = ink
    with refused("no_tissue"):
        found(pixels)


def test_an_image_smaller_than_a_tile_says_so(found):
    with refused("no_tissue", "smaller than one tile"):
        found(draw_texture(90, 400))


@pytest.mark.parametrize("filled", [0, 0.3, 0.6, 1])
def test_pieces_are_those_that_scipy_finds(filled):
    mask = np.random.default_rng(0).random((40, 57)) < filled
    expected, count = label(mask)
    found = pieces_of(mask)
    assert not found[~mask].any()
    assert len(set(zip(expected[mask], found[mask], strict=True))) == len(set(found[mask]) - {0}) == count
