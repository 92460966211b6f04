import numpy as np
import pytest

from milscope_pipelines.isolation.parent import close_idle_analyser
from tests.drawing import draw_tissue, write_svs
from tests.pipelines.features.files.layouts import lattice, write_trident
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="package")
def _data_dir(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("library")
    save_tiny_model(folder, tiny_encoder)
    yield folder
    close_idle_analyser()


@pytest.fixture(autouse=True)
def data_dir(_data_dir, tables, monkeypatch):
    """One data folder, with the default model `tiny`, and one working folder, for one warm child."""
    monkeypatch.chdir(tables)
    monkeypatch.setenv("MILSCOPE_DATA_DIR", str(_data_dir))
    monkeypatch.setenv("MILSCOPE_DEFAULT_MODEL", "tiny")
    monkeypatch.setenv("MILSCOPE_THREADS", "1")  # these fits are over before a child could take one
    return _data_dir


@pytest.fixture(scope="package")
def slides(tmp_path_factory):
    """Four slides in one folder."""
    folder = tmp_path_factory.mktemp("slides")
    return [write_svs(folder / f"{seed}.svs", draw_tissue(500, 400, seed=seed)) for seed in range(4)]


@pytest.fixture
def no_slide(tmp_path):
    (tmp_path / "notes.svs").write_text("no slide")
    return tmp_path / "notes.svs"


@pytest.fixture(scope="package")
def tables(tmp_path_factory):
    """A folder with labels.csv and other-hospital.csv, each of 16 feature files in two classes."""
    folder, corners, random = tmp_path_factory.mktemp("tables"), lattice(), np.random.default_rng(0)
    for table in ("labels", "other-hospital"):
        rows = ["slide,label"]
        for number, label in enumerate("ab" * 8):
            features = random.normal(loc=label == "a", size=(len(corners), 8))
            write_trident(folder / f"{table}-{number}.h5", features, corners)
            rows.append(f"{table}-{number}.h5,{label}")
        (folder / f"{table}.csv").write_text("\n".join(rows))
    return folder
