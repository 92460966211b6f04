from pathlib import Path

import pytest

from milscope.errors import MilscopeError
from milscope.settings import Settings


def test_a_bad_setting_is_named_without_its_value(monkeypatch):
    monkeypatch.setenv("MILSCOPE_REDIS_URL", "user:hunter2@host")
    with pytest.raises(MilscopeError, match="MILSCOPE_REDIS_URL") as caught:
        Settings()
    assert "hunter2" not in str(caught.value)


def test_slide_folders_are_listed_as_in_path(monkeypatch):
    monkeypatch.setenv("MILSCOPE_SLIDE_FOLDERS", "/mnt/a b:/mnt/c:")
    assert Settings().slide_folders == [Path("/mnt/a b"), Path("/mnt/c")]


def test_a_setting_may_come_from_a_file(monkeypatch, tmp_path):
    (tmp_path / "milscope_token").write_text("secret\n")
    monkeypatch.setenv("MILSCOPE_SECRETS_DIR", str(tmp_path))
    assert Settings().token.get_secret_value() == "secret"
