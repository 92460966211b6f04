"""Real files from scanners and their software."""

import numpy as np
import pytest
import tifffile

from milscope.slides.opening import open_slide
from milscope.slides.tile_reader import TileReader
from milscope.tissue.tiling import plan_tiles
from tests.core.slides.reading import refused


def test_the_skin_section_is_found_with_little_glass(shared_data):
    with open_slide(shared_data / "scanner" / "CMU-1-Small-Region.svs") as slide:
        tiles = plan_tiles(slide, 127.744, 224).tiles
    found = set(map(tuple, tiles.corners_px.tolist()))
    assert set(map(tuple, np.load(shared_data / "acmil" / "expected.npz")["coords"].tolist())) <= found
    bounds = slide.info.bounds
    whole = {(x, y) for x, y in found if x + 256 <= bounds.width and y + 256 <= bounds.height}
    assert len(whole) < 60
    assert 0 < len(found - whole) <= 8  # the section runs off the picture's edge


def test_an_ome_tiff_from_bio_formats_is_read(shared_data):
    path = shared_data / "scanner" / "OS-1-detail.ome.tif"
    with open_slide(path) as slide:
        assert slide.info.pixel_size.x_um == pytest.approx(0.2271, abs=1e-4)
        pixels = TileReader(slide, plan_tiles(slide, 128, 224).tiles, 224).read(0)
    assert np.array_equal(pixels, tifffile.imread(path)[:564, :564])


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("camelyon-overview.dcm", "resolution_too_low", "29 µm"),
        ("test3-TRITC 2 (560).ndpi", "unsupported_slide", "fluorescence"),
    ],
)
def test_a_file_that_cannot_be_analysed_names_the_true_cause(shared_data, name, code, words):
    with refused(code, words), open_slide(shared_data / "scanner" / name) as slide:
        plan_tiles(slide, 128, 224)


@pytest.mark.parametrize("share", [0.3, 0.7])
@pytest.mark.parametrize(
    "name", ["CMU-1-Small-Region.svs", "OS-1-detail.ome.tif", "test3-TRITC 2 (560).ndpi"]
)
def test_a_real_file_that_is_cut_off_is_corrupt(shared_data, tmp_path, name, share):
    whole = (shared_data / "scanner" / name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(share * len(whole))])
    with refused("corrupt_slide"):
        open_slide(tmp_path / name)
