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


def test_buckets_are_listed_with_commas_and_none_by_default(monkeypatch):
    assert Settings().slide_buckets == []
    monkeypatch.setenv("MILSCOPE_SLIDE_BUCKETS", "s3://archive, s3://lab/he stains/")
    assert Settings().slide_buckets == ["s3://archive", "s3://lab/he stains"]


@pytest.mark.parametrize("place", ["archive", "s3://", "s3://*", "s3://key:secret@archive"])
def test_a_bucket_must_be_a_plain_address(monkeypatch, place):
    monkeypatch.setenv("MILSCOPE_SLIDE_BUCKETS", place)
    with pytest.raises(MilscopeError, match="MILSCOPE_SLIDE_BUCKETS") as raised:
        Settings()
    assert "secret" not in raised.value.message
