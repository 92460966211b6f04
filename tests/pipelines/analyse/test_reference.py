"""The whole path against the ACMIL authors' code, on a real slide."""

import numpy as np
import openslide
import pytest
import torch
from PIL import Image

from milscope.geometry import Tiles
from milscope.schemas.features import FeatureSpec
from milscope.slides.opening import open_slide
from milscope_pipelines.features.embedding.batches import cpu_batches
from milscope_pipelines.features.engines.cpu import CpuEngine


@pytest.fixture
def expected(shared_data):
    with np.load(shared_data / "acmil" / "expected.npz") as arrays:
        return dict(arrays)


def read_tiles(shared_data, corners_px, spec):
    with open_slide(shared_data / "scanner" / "CMU-1-Small-Region.svs") as slide:
        tiles = Tiles(corners_px.astype(np.int64), 256, 256)
        return cpu_batches(slide, tiles, spec)(range(len(tiles)))[1]


@pytest.mark.parametrize("resize_filter", ["bilinear", "bicubic"])
def test_tiles_have_the_pixels_of_openslide_and_pil(shared_data, expected, resnet18, resize_filter):
    encoder = resnet18.model_copy(update={"resize_filter": resize_filter})
    ours = read_tiles(shared_data, expected["coords"], FeatureSpec(encoder=encoder, tile_um=128, tile_px=224))
    with openslide.OpenSlide(shared_data / "scanner" / "CMU-1-Small-Region.svs") as slide:
        regions = [slide.read_region(corner, 0, (256, 256)) for corner in expected["coords"].tolist()]
    resample = Image.Resampling[resize_filter.upper()]
    reference = np.stack([region.convert("RGB").resize((224, 224), resample) for region in regions])
    np.testing.assert_array_equal(ours, reference)


def test_features_reach_a_cosine_of_0_9999_on_every_tile(shared_data, expected, resnet18, tmp_path):
    spec = FeatureSpec(encoder=resnet18, tile_um=127.744, tile_px=224)
    engine = CpuEngine(spec, "fp32", tmp_path, threads=1)
    batches = read_tiles(shared_data, expected["coords"], spec).split(engine.batch_size)
    features = np.concatenate([engine.encode(batch) for batch in batches])
    cosines = torch.cosine_similarity(torch.from_numpy(features), torch.from_numpy(expected["features"]))
    assert cosines.min() >= 0.9999
    np.testing.assert_allclose(features, expected["features"], atol=1e-4)
