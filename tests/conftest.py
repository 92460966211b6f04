import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.tiny_encoder import save_tiny_encoder

SHARED_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

# Tests share the cores, and torch's threads would otherwise spin while they wait for each other.
os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _away_from_the_users_own_service(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("MILSCOPE_", "AWS_"))]:
            patch.delenv(name)
        # No test may find the user's AWS credentials, or ask a cloud machine for its own.
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("BOTO_CONFIG", os.devnull)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("MILSCOPE_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        yield


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("needs the real slides and checkpoints in ../shared/data; see docs/contributing.md")
    return SHARED_DATA


@pytest.fixture(scope="session")
def tiny_encoder(tmp_path_factory):
    """The folder of a small ResNet with seeded random weights."""
    return save_tiny_encoder(tmp_path_factory.mktemp("tiny-encoder"))


@pytest.fixture(scope="session")
def resnet18():
    """The real encoder's spec. Its weights are downloaded once, into the hub's cache."""
    from milscope.errors import MilscopeError
    from milscope_models.encoders.loading import resolve_encoder

    try:
        return resolve_encoder("resnet18")
    except MilscopeError as error:
        pytest.skip(error.message)


def pytest_addoption(parser):
    parser.addoption("--requests", type=int, default=4, help="how many to generate for each route and mode")
    parser.addoption("--no-skips", action="store_true", help="fail a test that would skip")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", report.longrepr[-1]
    return report
