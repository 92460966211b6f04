import shutil

import pytest

from milscope.settings import Settings
from milscope_pipelines.analyse.analyser import Analyser
from tests.drawing import draw_tissue, write_svs
from tests.tiny_model import save_tiny_model


@pytest.fixture(scope="package")
def _settings(tmp_path_factory, tiny_encoder):
    settings = Settings(data_dir=tmp_path_factory.mktemp("data"), device="cpu")
    save_tiny_model(settings.data_dir, tiny_encoder)
    return settings


@pytest.fixture
def settings(_settings):
    """A data folder with the model `tiny`, its compiled encoder once a test has made it, and no features."""
    shutil.rmtree(_settings.data_dir / "features", ignore_errors=True)
    return _settings


@pytest.fixture
def analyser(settings):
    return Analyser(settings)


@pytest.fixture(scope="package")
def slide(tmp_path_factory):
    """Some 600 tiles of the model `tiny`."""
    pixels = draw_tissue(1900, 1700, tissue=(64, 64, 1700, 1500), lesion=(400, 400, 400, 400))
    return write_svs(tmp_path_factory.mktemp("slides") / "drawn.svs", pixels)
