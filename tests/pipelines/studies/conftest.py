import pytest


@pytest.fixture(scope="package", autouse=True)
def _one_fit_at_a_time():
    """These fits are over before a child process could take one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MILSCOPE_THREADS", "1")
        yield
