"""Deleting a slide while a command uses its features."""

import hashlib
import subprocess
import sys
from contextlib import closing

from milscope.catalog.removals import carry_out_removals
from milscope.progress import Reporter
from milscope.schemas.feature_options import FeatureOptions
from milscope.storage import scratch
from milscope_pipelines.cohort.bags import CohortBags
from tests.running_service import wait_until

SHA256 = hashlib.sha256(b"pixels").hexdigest()
HOLD_AND_DIE = """
import os, pathlib, sys
from milscope.storage.data_folder import DataFolder
from milscope.storage.feature_holds import holding_features

with holding_features(DataFolder(pathlib.Path(sys.argv[1])), [sys.argv[2]]):
    os._exit(0)
"""


def delete_a_slide_with_features(gateway):
    slide_id = gateway.add(b"pixels")["slide_id"]
    gateway.folder.features(SHA256).mkdir()
    (gateway.folder.features(SHA256) / "shard.npy").touch()
    gateway.http.delete(f"/slides/{slide_id}").raise_for_status()
    carry_out_removals(gateway.catalog, gateway.service.cache)
    return [path.name for path in gateway.files("slides", "features")]


def test_a_cohorts_features_are_erased_only_once_its_work_has_ended(gateway):
    with closing(CohortBags(gateway.settings, None, FeatureOptions(), {"a.svs": SHA256}, Reporter())):
        assert delete_a_slide_with_features(gateway) == ["shard.npy"]
    wait_until(lambda: not gateway.files(), seconds=20)


def test_a_killed_command_holds_nothing_for_long(gateway, monkeypatch):
    monkeypatch.setattr(scratch, "_SECONDS_TO_TAKE_LOCK", 3600)
    subprocess.run([sys.executable, "-c", HOLD_AND_DIE, gateway.folder.root, SHA256], check=True)
    assert delete_a_slide_with_features(gateway) == ["shard.npy"]
    monkeypatch.setattr(scratch, "_SECONDS_TO_TAKE_LOCK", 0)
    wait_until(lambda: not gateway.files(), seconds=20)
