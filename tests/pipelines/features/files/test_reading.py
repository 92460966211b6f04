import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.cohorts.feature_sources import sources_in
from milscope.errors import ErrorCode, MilscopeError
from milscope.geometry import Rect, commonest_step
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.model_card import ModelCard
from milscope.schemas.slide import PixelSize, SlideInfo
from milscope_models.encoders.known import KNOWN_ENCODERS
from milscope_models.encoders.loading import describe_encoder
from milscope_pipelines.features.files.reading import FeatureFile
from tests.pipelines.features.files.layouts import (
    lattice,
    write_acmil,
    write_clam,
    write_stamp,
    write_stamp_1,
    write_trident,
)

CORNERS = lattice(origin=(512, 768))
# Exact in float16, which STAMP and ACMIL store.
FEATURES = np.random.default_rng(0).integers(-99, 99, (len(CORNERS), 8)).astype(np.float32) / 8
UNI = {"encoder": "uni", "tile_um": 128}
HASHED = "mahmood-uni-0a1b2c3d"
WRITERS = {
    "CLAM": (lambda path: write_clam(path, FEATURES, CORNERS), UNI),
    "TRIDENT": (lambda path: write_trident(path, FEATURES, CORNERS), {}),
    "STAMP": (lambda path: write_stamp(path, FEATURES, CORNERS / 2), {"mpp": 0.5}),
    "STAMP 2.0": (lambda path: write_stamp(path, FEATURES, CORNERS / 2, size_name="tile_size"), {"mpp": 0.5}),
    "STAMP 2.1": (lambda path: write_stamp(path, FEATURES, CORNERS / 2, extractor=HASHED), {"mpp": 0.5}),
    "STAMP 1": (lambda path: write_stamp_1(path, FEATURES, CORNERS / 256), {"mpp": 0.5, "tile_um": 128}),
    "ACMIL": (lambda path: write_acmil(path, {"one": (FEATURES, CORNERS)}), UNI),
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "slide.h5"


def opened(path, **declared):
    return FeatureFile(sources_in(path)[0], FeatureOptions(**declared))


def slide_of(width, height, mpp):
    pixel_size = PixelSize(x_um=mpp, y_um=mpp, source="file")
    return SlideInfo(format="aperio", bounds=Rect(0, 0, width, height), pixel_size=pixel_size)


@pytest.mark.parametrize("tool", WRITERS)
def test_each_layout_gives_back_what_was_written(path, tool):
    write, declared = WRITERS[tool]
    file = opened(write(path), **declared)
    bag = file.bag()
    assert np.array_equal(np.asarray(bag.features), FEATURES)
    assert np.array_equal(bag.tiles.corners_px, CORNERS)
    assert (bag.tiles.width_px, bag.slide.pixel_size.x_um) == (256, 0.5)
    assert (file.spec.encoder.name, file.spec.tile_um) == ("MahmoodLab/UNI", 128)


def test_the_same_features_have_one_digest_in_every_layout(path):
    digests = {opened(write(path), **declared).bag().content_sha256 for write, declared in WRITERS.values()}
    assert len(digests) == 1


def test_an_acmil_file_holds_many_slides(path):
    write_acmil(path, {"a.1": (FEATURES, CORNERS), "b": (FEATURES, CORNERS)})
    assert [source.name for source in sources_in(path)] == ["a.1", "b"]


def test_what_a_file_does_not_record_must_be_declared(path):
    with pytest.raises(MilscopeError, match="Declare `encoder` and `tile_um`"):
        opened(write_clam(path, FEATURES, CORNERS))


@pytest.mark.parametrize("declared", [{"encoder": "phikon"}, {"tile_um": 256}, {"pooling": "class_and_mean"}])
def test_a_declaration_cannot_overrule_the_file(path, declared):
    with pytest.raises(MilscopeError, match="Leave out"):
        opened(write_trident(path, FEATURES, CORNERS), **declared)


def test_a_recorded_encoder_counts_beside_clams_coordinates(path):
    with h5py.File(write_clam(path, FEATURES, CORNERS), "r+") as file:
        file["features"].attrs["encoder"] = "gigapath"
    assert opened(path, tile_um=128).spec.encoder.name == "prov-gigapath/prov-gigapath"
    with pytest.raises(MilscopeError, match="features_mismatch: The file records gigapath"):
        opened(path, **UNI)


@pytest.mark.parametrize(
    ("written", "typed", "name", "pooling"),
    [
        ("mahmood-uni", "uni_v1", "MahmoodLab/UNI", "final"),
        ("uni2-0a1b2c3d", "UNI_v2", "MahmoodLab/UNI2-h", "final"),
        ("h_optimus_0-0a1b2c3d", "hoptimus0", "bioptimus/H-optimus-0", "final"),
        ("virchow2-0a1b2c3d", "virchow2-cls", "paige-ai/Virchow2", "final"),
        ("virchow_full", "virchow-full", "paige-ai/Virchow", "class_and_mean"),
        ("mahmood-conch1_5-0a1b2c3d", "conch_v15", "conch_v15", "final"),
        ("STAMP-extract-001_01-10-2023_xiyuewang-ctranspath-7c998680", "ctranspath", "ctranspath", "final"),
    ],
)
def test_other_tools_names_mean_the_same_encoder_recorded_or_typed(tmp_path, written, typed, name, pooling):
    stamp = write_stamp(tmp_path / "stamp.h5", FEATURES, CORNERS, extractor=written)
    clam = opened(write_clam(tmp_path / "clam.h5", FEATURES, CORNERS), encoder=typed, tile_um=128)
    assert (clam.spec.encoder.name, clam.spec.encoder.pooling) == (name, pooling)
    for encoder in (None, typed, written):
        assert opened(stamp, encoder=encoder).spec == clam.spec


def test_stamp_positions_need_the_pixel_size(path):
    with pytest.raises(MilscopeError, match="mpp_unknown"):
        opened(write_stamp(path, FEATURES, CORNERS / 2)).bag()


def test_an_attached_slide_gives_the_pixel_size_and_the_bounds(path):
    bag = opened(write_stamp(path, FEATURES, CORNERS / 2)).bag(slide_of(9000, 8000, mpp=0.25))
    assert np.array_equal(bag.tiles.corners_px, CORNERS * 2)
    assert (bag.tiles.width_px, bag.slide.bounds.width, bag.warnings) == (512, 9000, [])


@pytest.mark.parametrize("tool", ["CLAM", "TRIDENT"])
def test_another_slide_cannot_be_attached(path, tool):
    write, declared = WRITERS[tool]
    with pytest.raises(MilscopeError, match="Attach its own slide"):
        opened(write(path), **declared).bag(slide_of(1000, 1000, mpp=0.5))


@pytest.mark.parametrize("mpp", [0.01, 250, float("nan")])
def test_a_declared_pixel_size_has_the_limits_of_a_slides(mpp):
    with pytest.raises(MilscopeError, match=r"from 0\.02 to 100:"):
        FeatureOptions(mpp=mpp)


def test_tiles_cut_at_40x_cannot_pass_for_20x(path):
    with pytest.raises(MilscopeError, match="lie 64 µm apart, not 128"):
        opened(write_clam(path, FEATURES, CORNERS), **UNI, mpp=0.25).bag()


@pytest.mark.parametrize("mpp", [0.25, None])
def test_overlapping_tiles_keep_their_full_size(path, mpp):
    bag = opened(write_clam(path, FEATURES, CORNERS), **UNI, step_um=64, mpp=mpp).bag()
    assert (bag.tiles.width_px, bag.slide.pixel_size.x_um) == (512, 0.25)


@given(st.integers(16, 2000), st.lists(st.tuples(st.integers(0, 999), st.integers(0, 999)), min_size=1))
def test_the_step_is_found_among_several_lattices(step, shifts):
    pieces = [lattice(4, 3, step, (x + 20_000 * number, y)) for number, (x, y) in enumerate(shifts)]
    assert commonest_step(np.concatenate(pieces)).length == step


@pytest.mark.parametrize(
    ("write", "difference"),
    [
        (lambda path: write_trident(path, FEATURES, CORNERS, encoder="phikon"), "their encoder is"),
        (lambda path: write_trident(path, FEATURES, CORNERS, encoder="virchow2", patch_size=224), "112 µm"),
        (lambda path: write_trident(path, FEATURES[:, :4], CORNERS, encoder="virchow2"), "4 values a tile"),
        (lambda path: write_stamp(path, FEATURES, CORNERS, extractor="virchow2"), "pooling is final"),
    ],
)
def test_features_of_another_kind_are_refused(path, tmp_path, write, difference):
    expected = opened(write_trident(tmp_path / "first.h5", FEATURES, CORNERS, encoder="virchow2"))
    with pytest.raises(MilscopeError, match=f"features_mismatch.*{difference}"):
        opened(write(path)).check_like(expected)


@pytest.mark.parametrize(
    ("written", "width", "pooling"),
    [
        ("midnight12k", 1536, "final"),
        ("midnight12k", 3072, "class_and_mean"),
        ("h0-mini", 1536, "class_and_mean"),
        ("phikon_v2", 1024, "final"),
        ("kaiko-vitb8", 768, "final"),
    ],
)
def test_a_model_that_holds_only_a_label_still_takes_its_features(path, written, width, pooling):
    file = opened(write_trident(path, np.ones((len(CORNERS), width)), CORNERS, encoder=written))
    assert ("/" in file.spec.encoder.name, file.spec.encoder.pooling) == (True, pooling)
    label = describe_encoder("unknown").model_copy(update={"name": written})
    features = file.spec.model_copy(update={"encoder": label})
    file.check_fits(ModelCard(name="old", classes=["a", "b"], features=features, feature_width=width))


def test_another_tools_ctranspath_is_not_taken_for_the_same_weights(path):
    file = opened(write_trident(path, FEATURES, CORNERS, encoder="ctranspath"))
    features = file.spec.model_copy(
        update={"encoder": describe_encoder(KNOWN_ENCODERS["ctranspath"].repository)}
    )
    with pytest.raises(MilscopeError, match="their encoder is ctranspath"):
        file.check_fits(ModelCard(name="own", classes=["a", "b"], features=features, feature_width=8))


def test_acmil_features_are_known_to_be_normalised_as_for_imagenet(path):
    file = opened(write_acmil(path, {"one": (FEATURES, CORNERS)}), encoder="lunit-dino", tile_um=128)
    assert file.spec.encoder.mean == (0.485, 0.456, 0.406)


@pytest.mark.parametrize(
    ("features", "corners", "reason"),
    [
        (FEATURES[0], CORNERS, "not the slide's"),
        (FEATURES, CORNERS[1:], "an x and y for each tile"),
        (FEATURES[:0], CORNERS[:0], "no_tissue"),
        (FEATURES * np.nan, CORNERS, "not numbers"),
    ],
)
def test_a_malformed_file_is_refused_with_the_reason(path, features, corners, reason):
    with pytest.raises(MilscopeError, match=reason):
        opened(write_clam(path, features, corners), **UNI).bag()


def test_a_file_past_the_limit_is_refused_unread(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", (10**9, 1024), "f4", chunks=True)
        file.create_dataset("coords", (10**9, 2), "i4", chunks=True)
    with pytest.raises(MilscopeError) as refusal:
        opened(path, **UNI)
    assert refusal.value.code == ErrorCode.TOO_LARGE
