import os

import h5py
import numpy as np
import pytest
import torch

from milscope.cohorts.feature_sources import FeatureSource, find_feature_files
from milscope.cohorts.slide_lookup import FeatureFinder, SlideFinder
from milscope.errors import MilscopeError
from milscope.schemas.feature_options import FeatureOptions
from milscope.schemas.features import FeatureSpec
from milscope_pipelines.features.files import reading
from milscope_pipelines.features.files.reading import FeatureFile
from tests.pipelines.features.files.layouts import lattice

# Exact in every floating-point type.
FEATURES = np.random.default_rng(0).integers(-99, 99, (30, 8)).astype(np.float32) / 8
TENSOR = torch.from_numpy(FEATURES)


def write_hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


WRITERS = {
    "plain.pt": lambda path: torch.save(TENSOR, path),
    "half.pt": lambda path: torch.save(TENSOR.half(), path),
    "bfloat.pth": lambda path: torch.save(TENSOR.bfloat16(), path),
    "batch.pt": lambda path: torch.save(TENSOR[None], path),
    "unflattened.pt": lambda path: torch.save(TENSOR[:, :, None, None], path),
    "gradient.pt": lambda path: torch.save(TENSOR.T.contiguous().T.requires_grad_(), path),
    "old.pt": lambda path: torch.save(TENSOR, path, _use_new_zipfile_serialization=False),
    "dict.pt": lambda path: torch.save({"features": TENSOR, "coords": lattice(), "slide": "a"}, path),
    "array.pt": lambda path: torch.save({"embeddings": FEATURES, "label": np.int64(1)}, path),
    "rows.pt": lambda path: torch.save(list(TENSOR), path),
    "batches.pt": lambda path: torch.save([FEATURES[:20], FEATURES[20:]], path),
    "pair.pt": lambda path: torch.save((TENSOR, torch.zeros(30, 2)), path),
    "plain.npy": lambda path: np.save(path, FEATURES),
    "half.npy": lambda path: np.save(path, FEATURES.astype(np.float16)[None]),
    "big-endian.npy": lambda path: np.save(path, np.asfortranarray(FEATURES, ">f8")),
    "named.npz": lambda path: np.savez_compressed(path, FEATURES),
    "plain.h5": lambda path: write_hdf5(path, features=FEATURES),
    "half.h5": lambda path: write_hdf5(path, feats=FEATURES.astype(np.float16)[None]),
}


@pytest.fixture(params=["small", "large"])
def size(request, monkeypatch):
    """A large bag stays in its file, and is read a block at a time."""
    if request.param == "large":
        monkeypatch.setattr(reading, "_MOST_VALUES_KEPT", 0)
        monkeypatch.setattr(reading, "_VALUES_AT_A_TIME", 56)


def opened(path, encoder="hipt", **declared):
    return FeatureFile(FeatureSource(path), FeatureOptions(encoder=encoder, **declared))


@pytest.mark.parametrize("name", WRITERS)
def test_each_format_gives_back_what_was_written(tmp_path, name, size):
    WRITERS[name](tmp_path / name)
    WRITERS["plain.npy"](tmp_path / "reference.npy")
    bag, rows = opened(tmp_path / name).bag(), np.array([29, 0, 7, 7, 6])
    assert np.array_equal(np.asarray(bag.features), FEATURES)
    assert np.array_equal(bag.features[rows], FEATURES[rows])
    assert (len(bag.tiles), bag.tiles.has_positions, bag.slide.pixel_size) == (30, False, None)
    assert bag.content_sha256 == opened(tmp_path / "reference.npy").bag().content_sha256


def test_a_dictionarys_coordinates_are_used_once_the_tile_size_is_declared(tmp_path):
    WRITERS["dict.pt"](tmp_path / "a.pt")
    assert np.array_equal(opened(tmp_path / "a.pt", tile_um=128).bag().tiles.corners_px, lattice())


@pytest.mark.parametrize(
    ("label", "cause"),
    [("hipt", "cannot run their encoder"), ("uni", "size is not known"), ("lab/own", "size is not known")],
)
def test_no_tile_size_is_claimed_and_slides_are_refused(tmp_path, label, cause):
    WRITERS["plain.pt"](tmp_path / "a.pt")
    stored = opened(tmp_path / "a.pt", label).spec.model_dump_json()
    assert "tile_" not in stored
    with pytest.raises(MilscopeError, match=cause):
        FeatureSpec.model_validate_json(stored).slide_tile_um()


def test_a_known_encoder_and_a_declared_size_allow_slides(tmp_path):
    WRITERS["plain.pt"](tmp_path / "a.pt")
    assert opened(tmp_path / "a.pt", "uni_v1", tile_um=128).spec.slide_tile_um() == 128


@pytest.mark.parametrize("name", ["a.pt", "a.npy", "a.npz"])
def test_pickled_code_is_refused_and_not_run(tmp_path, name):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    save = {"a.pt": lambda path, held: torch.save(held, path), "a.npy": np.save, "a.npz": np.savez}[name]
    save(tmp_path / name, np.array([MakesAFolder()]))
    with pytest.raises(MilscopeError, match="could run code"):
        opened(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["plain.pt", "old.pt", "plain.npy", "named.npz", "plain.h5"])
def test_a_file_cut_anywhere_is_refused(tmp_path, name):
    WRITERS[name](tmp_path / name)
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole), 23):
        (tmp_path / name).write_bytes(whole[:length])
        with pytest.raises(MilscopeError, match="Copy it again"):
            opened(tmp_path / name).bag()


@pytest.mark.parametrize("held", [TENSOR[0], TENSOR.long(), [1, 2], {"a": TENSOR, "b": TENSOR}])
def test_what_is_no_bag_is_refused(tmp_path, held):
    torch.save(held, tmp_path / "a.pt")
    with pytest.raises(MilscopeError, match="It needs"):
        opened(tmp_path / "a.pt")


@pytest.mark.parametrize("name", ["plain.pt", "plain.npy", "plain.h5"])
def test_a_file_that_changes_after_its_digest_is_an_error(tmp_path, name, size):
    WRITERS[name](tmp_path / name)
    source, declared = FeatureSource(tmp_path / name), FeatureOptions(encoder="hipt")
    bag = FeatureFile(source, declared).bag()
    os.utime(source.path, (0, 0))
    with pytest.raises(MilscopeError, match="changed while it was in use"):
        np.asarray(bag.features)
    with pytest.raises(MilscopeError, match="changed while it was in use"):
        FeatureFile(source, declared)


def test_a_small_file_is_opened_once(tmp_path, monkeypatch):
    WRITERS["plain.pt"](tmp_path / "a.pt")
    source, declared = FeatureSource(tmp_path / "a.pt"), FeatureOptions(encoder="hipt")
    FeatureFile(source, declared)
    monkeypatch.delattr(reading, "open_members")
    assert np.array_equal(np.asarray(FeatureFile(source, declared).bag().features), FEATURES)


def test_a_slide_saved_twice_is_found_once(tmp_path):
    wanted = ["h5_files/a.1.h5", "other/c.npy", "pt_files/b.pt"]
    for name in (*wanted, "pt_files/a.1.pt", "patches/a.1.h5", "coords/c.npy"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert find_feature_files(tmp_path) == [tmp_path / name for name in wanted]
    found = [FeatureFinder([tmp_path]).find(name).path for name in ("a.1.pt", "C.svs", "b.pt")]
    assert found == [tmp_path / name for name in wanted]


@pytest.mark.parametrize("name", ["a.1", "a.1.pt"])
def test_a_table_may_name_a_bag_beside_it(tmp_path, name):
    WRITERS["plain.pt"](tmp_path / "a.1.pt")
    assert SlideFinder([tmp_path]).find(name) == FeatureSource(tmp_path / "a.1.pt")


@pytest.mark.parametrize("filler", [0, -1])
@pytest.mark.usefixtures("size")
def test_rows_of_padding_are_no_tiles(tmp_path, filler):
    places = [0, 7, *[30] * 50]
    padded = {
        "features": np.insert(FEATURES, places, filler, 0),
        "coords": np.insert(lattice(), places, 0, 0),
    }
    np.savez(tmp_path / "a.npz", **padded)
    bag = FeatureFile(FeatureSource(tmp_path / "a.npz"), FeatureOptions(encoder="x", tile_um=128)).bag()
    assert np.array_equal(bag.features, FEATURES)
    assert np.array_equal(bag.features[np.array([29, 3])], FEATURES[[29, 3]])
    assert np.array_equal(bag.tiles.corners_px, lattice())
    assert bag.warnings[0].message.startswith("52 rows")


@pytest.mark.parametrize(
    ("held", "message"),
    [
        ([TENSOR, "a", 1], r"a list of 3, of which the first is an array of shape \(30, 8\)"),
        ({"features": {"a": TENSOR}}, "holds features: a group"),
        (TENSOR * 0, "All its features are 0"),
    ],
)
def test_a_file_that_is_no_bag_is_described(tmp_path, held, message):
    torch.save(held, tmp_path / "a.pt")
    with pytest.raises(MilscopeError, match=message):
        FeatureFile(FeatureSource(tmp_path / "a.pt"), FeatureOptions(encoder="x")).bag()
