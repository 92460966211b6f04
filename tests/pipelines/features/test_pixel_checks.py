"""Which tiles are found to be out of focus or under ink."""

import numpy as np
import pytest
import torch
from imagecodecs import jpeg8_decode, jpeg8_encode
from PIL import Image, ImageDraw

from milscope.geometry import Tiles
from milscope.schemas.assessment import Flaw
from milscope.slides.opening import open_slide
from milscope.slides.tile_reader import TileReader
from milscope.tissue.tiling import plan_tiles
from milscope_pipelines.features.embedding.pixel_checks import find_flaws, find_staining, measure_tiles
from tests.drawing import EOSIN, GLASS, blurred, draw_texture

SIDE = 96
PENS = {
    "red": (0.9, 0.25, 0.3),
    "green": (0.15, 0.6, 0.35),
    "blue": (0.2, 0.35, 0.85),
    "purple": (0.6, 0.3, 0.75),
    "yellow": (0.95, 0.9, 0.2),
    "brown": (0.6, 0.4, 0.25),
    "grey": (0.5, 0.5, 0.5),
    "pale green": (0.6, 0.9, 0.7),
}


def tissue(seed=0, **texture):
    return draw_texture(SIDE, SIDE, seed=seed, grain_px=4, **texture)


def flaws_of(tiles, pixel_um=1.0, scan_pixel_um=1.0, **options):
    measures = measure_tiles(torch.from_numpy(np.stack(tiles).astype(np.uint8)), pixel_um, scan_pixel_um)
    in_a_row = Tiles(np.array([(at, 0) for at in range(len(tiles))]), 1, 1)
    return find_flaws(measures, in_a_row, **options)


def flaw_of(tile, **options):
    """On a slide whose other tiles are sound."""
    return flaws_of([tile, *map(tissue, range(1, 6))], **options)[0]


@pytest.mark.parametrize(("sigma_um", "flaw"), [(0.7, Flaw.NONE), (2.5, Flaw.FOCUS), (4, Flaw.FOCUS)])
def test_a_blur_is_found_through_noise_but_a_slight_one_is_sound(sigma_um, flaw):
    noise = np.random.default_rng(0).normal(0, 0.7, (SIDE, SIDE, 1))
    assert flaw_of(blurred(tissue(), sigma_um) + noise) == flaw


def test_blur_is_found_in_a_tile_that_is_padded_at_the_slides_edge():
    tile = blurred(tissue(), 3).copy()
    tile[:, 70:] = 255
    assert flaw_of(tile) == Flaw.FOCUS


def test_tissue_that_is_smooth_by_nature_is_in_focus():
    fat, mucin, edge = (Image.new("RGB", (SIDE, SIDE), colour) for colour in (GLASS, (200, 195, 225), GLASS))
    ImageDraw.Draw(fat).ellipse((-30, 10, 60, 120), outline=(220, 150, 195), width=2)
    shaded = np.asarray(mucin) + np.linspace(-12, 12, SIDE)[:, None, None]
    edge.paste(Image.fromarray(tissue()[:20, :30]))
    faded = GLASS - (GLASS - tissue().astype(int)) * 0.15
    assert [flaw_of(np.asarray(tile)) for tile in (fat, shaded, edge, faded)] == [Flaw.NONE] * 4


def test_a_coarse_scan_that_was_enlarged_is_in_focus():
    enlarged = [
        np.asarray(Image.fromarray(blurred(tissue(), 1)).resize((2 * SIDE,) * 2, Image.Resampling.BILINEAR))
    ]
    assert flaws_of(enlarged, 1, 2) == Flaw.NONE
    assert flaws_of(enlarged, 1, 1) == Flaw.FOCUS


@pytest.mark.parametrize("pen", PENS)
def test_half_a_tile_under_a_pen_of_any_colour_is_inked(pen):
    tile = tissue()
    tile[:, : SIDE // 2] = tile[:, : SIDE // 2] * PENS[pen]
    assert flaw_of(jpeg8_decode(jpeg8_encode(tile, level=80))) == Flaw.INK


@pytest.mark.parametrize(
    ("stroma", "nucleus"),
    [((225, 80, 100), (165, 25, 45)), ((165, 115, 75), (75, 40, 20))],
    ids=["blood", "DAB"],
)
def test_blood_and_pigment_with_gaps_between_cells_are_not_ink(stroma, nucleus):
    tile = tissue(stroma=stroma, nucleus=nucleus)
    tile[20::40, 20::40] = EOSIN
    assert flaw_of(tile) == Flaw.NONE


def test_a_tile_beside_a_flaw_needs_less_sign_of_it():
    inked, corner_inked, soft = (tissue() * PENS["red"]), tissue(), blurred(tissue(), 1.5)
    corner_inked[:50, :50] = inked[:50, :50]
    sound, blur = [*map(tissue, range(6))], blurred(tissue(), 3)
    assert flaws_of([inked, corner_inked, *sound, corner_inked])[[1, -1]].tolist() == [Flaw.INK, Flaw.NONE]
    assert flaws_of([blur, soft, blur, *sound, soft])[[1, -1]].tolist() == [Flaw.FOCUS, Flaw.NONE]


def test_a_stain_that_covers_the_slide_is_not_ink():
    assert not flaws_of(
        [tissue(seed, stroma=(150, 185, 225), nucleus=(45, 95, 180)) for seed in range(4)]
    ).any()


def test_a_blank_tile_is_glass_only_if_no_tissue_was_looked_for():
    blank = np.full((SIDE, SIDE, 3), GLASS)
    assert [flaw_of(blank), flaw_of(blank, may_be_glass=True)] == [Flaw.NONE, Flaw.GLASS]


def test_tiles_too_small_to_judge_are_sound():
    assert not flaws_of([blurred(tissue(), 3)[:16, :16]] * 2).any()


@pytest.mark.parametrize(("tile_um", "tile_px"), [(64, 256), (93.312, 96), (128, 224), (256, 224)])
def test_real_skin_is_sound_until_it_is_blurred(shared_data, tile_um, tile_px):
    with open_slide(shared_data / "scanner" / "CMU-1-Small-Region.svs") as slide:
        tiles = plan_tiles(slide, tile_um, tile_px).tiles
        read = map(TileReader(slide, tiles, tile_px).read, range(len(tiles)))
        sharp = [
            np.asarray(Image.fromarray(tile).resize((tile_px, tile_px), Image.Resampling.BILINEAR))
            for tile in read
        ]
    pixel_um = tile_um / tile_px
    assert not flaws_of(sharp, pixel_um, 0.499).any()
    soft = [blurred(tile, 3 / pixel_um) for tile in sharp[::4]]
    assert (flaws_of(soft, pixel_um, 0.499) != Flaw.NONE).mean() > 0.85


def staining_of(tiles, flaws):
    return find_staining(
        measure_tiles(torch.from_numpy(np.stack(tiles).astype(np.uint8)), 1, 1), np.uint8(flaws)
    )


def test_fat_is_little_tissue():
    fat = np.full((SIDE, SIDE, 3), GLASS)
    fat[:, ::32] = EOSIN
    amounts = staining_of([tissue(0), tissue(1), fat, fat], [0, 0, Flaw.FOCUS, Flaw.FOCUS]).tissue
    assert amounts[Flaw.NONE] == 2
    assert 0 < amounts[Flaw.FOCUS] < 0.3


def test_the_tint_tells_eosin_from_an_immunostain_and_ignores_fading_and_ink():
    sound, inked = [tissue(0), tissue(1)], tissue(2) * PENS["green"]
    tint = staining_of(sound, [0, 0]).eosin
    assert tint > 0.1
    assert staining_of([*sound, inked], [0, 0, Flaw.INK]).eosin == pytest.approx(tint, abs=0.01)
    assert staining_of([(each / 2 + np.divide(GLASS, 2)) for each in sound], [0, 0]).eosin > 0.1
    density = -np.log(sound[0].mean(axis=2, keepdims=True) / 255)
    haematoxylin, brown = (255 * np.exp(-density * each) for each in ((1.0, 0.95, 0.6), (0.6, 0.9, 1.2)))
    assert staining_of([haematoxylin, brown], [0, 0]).eosin < 0.04
