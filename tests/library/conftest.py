import pytest

from milscope_pipelines.analyse.warm_child import close_idle_analyser
from tests.drawing import draw_tissue, write_svs
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="package")
def _data_dir(tmp_path_factory, tiny_encoder):
    folder = tmp_path_factory.mktemp("library")
    save_tiny_model(folder, tiny_encoder)
    yield folder
    close_idle_analyser()


@pytest.fixture(autouse=True)
def data_dir(_data_dir, monkeypatch):
    """One data folder, whose default model is `tiny`, so that the tests share a warm child."""
    monkeypatch.setenv("MILSCOPE_DATA_DIR", str(_data_dir))
    monkeypatch.setenv("MILSCOPE_DEFAULT_MODEL", "tiny")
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
