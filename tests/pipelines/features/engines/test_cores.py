import joblib
import psutil
import pytest

from milscope_pipelines.features.engines.cores import CoreShare


@pytest.fixture
def twelve_cores(monkeypatch):
    monkeypatch.setattr(psutil, "cpu_count", lambda: 12)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 12)


def test_busy_workers_divide_the_machine_and_an_idle_one_takes_nothing(tmp_path, twelve_cores):
    first, second, third = (CoreShare(tmp_path, threads=None) for _ in range(3))
    with first.working():
        with second.working(), third.working():
            assert first.threads() == third.threads() == 4
        assert first.threads() == 12


def test_a_containers_quota_caps_its_share(tmp_path, twelve_cores, monkeypatch):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 2)
    first, second = CoreShare(tmp_path, threads=None), CoreShare(tmp_path, threads=None)
    with first.working(), second.working():
        assert first.threads() == 2


def test_the_operators_thread_count_wins(tmp_path, twelve_cores):
    first, second = CoreShare(tmp_path, threads=9), CoreShare(tmp_path, threads=None)
    with first.working(), second.working():
        assert first.threads() == 9
