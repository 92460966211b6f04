import json

import numpy as np
import pytest
from PIL import Image
from torchvision import transforms

from milscope.cohorts.feature_sources import sources_in
from milscope.errors import MilscopeError
from milscope.geometry import Tiles
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope.schemas.model_card import ModelCard
from milscope.slides.opening import open_slide
from milscope_models.encoders.known import KNOWN_ENCODERS
from milscope_models.encoders.loading import describe_encoder
from milscope_pipelines.features.embedding.batches import cpu_batches
from milscope_pipelines.features.files.reading import FeatureFile
from tests.pipelines.features.files.layouts import lattice, write_acmil, write_stamp, write_trident

FEATURES = np.ones((30, 8))


def opened(path, **declared):
    return FeatureFile(sources_in(path)[0], FeatureOptions(**declared))


@pytest.mark.parametrize("side_px", [256, 512])
@pytest.mark.parametrize("tool", ["TRIDENT", "STAMP"])
def test_slides_are_cropped_as_other_tools_crop_gigapaths_tiles(tmp_path, tool, side_px):
    write, option = (write_trident, "encoder") if tool == "TRIDENT" else (write_stamp, "extractor")
    spec = opened(write(tmp_path / "a.h5", FEATURES, lattice(), **{option: "gigapath"})).spec
    tile = Image.fromarray(np.random.default_rng(0).integers(256, size=(side_px, side_px, 3), dtype=np.uint8))
    tile.save(tmp_path / "tile.png")
    with open_slide(tmp_path / "tile.png", 0.5) as slide:
        _, pixels = cpu_batches(slide, Tiles(np.zeros((1, 2), int), side_px, side_px), spec)(range(1))
    resized = transforms.Resize(256, transforms.InterpolationMode.BICUBIC)(tile)
    assert np.array_equal(pixels[0], transforms.CenterCrop(224)(resized))


def stored_crop(name, format_version=1, **changes):
    """As read from a card that records no crop."""
    encoder = describe_encoder(name).model_copy(update=changes)
    spec = json.loads(FeatureSpec(encoder=encoder, tile_um=128, tile_px=224).model_dump_json())
    assert "crop" not in spec["encoder"]
    return ModelCard.model_validate(
        {"format_version": format_version, "name": "a", "classes": ["a", "b"], "features": spec}
    ).features.encoder.crop


def test_only_a_stored_model_of_other_tools_gigapath_features_gains_the_crop():
    assert [name for name in [*KNOWN_ENCODERS, "hipt"] if stored_crop(name)] == ["gigapath"]
    assert stored_crop("gigapath", weights_sha256="f" * 64) is None  # trained on slides
    assert stored_crop("hipt", format_version=2, resize_filter="bicubic") is None


def test_cropped_and_whole_tiles_are_not_mixed(tmp_path):
    cropped = opened(write_trident(tmp_path / "a.h5", FEATURES, lattice(), encoder="gigapath"))
    path = write_acmil(tmp_path / "b.h5", {"b": (FEATURES, lattice())})
    with pytest.raises(MilscopeError, match=r"saw the middle 87\.5% of each tile, not all"):
        cropped.check_like(opened(path, encoder="gigapath", tile_um=128))
