"""Deleting a slide while a command uses its features."""

import hashlib
import subprocess
import sys

import numpy as np

from milscope.cohorts.feature_sources import FeatureSource
from milscope.cohorts.samples import Entry
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.progress import Reporter
from milscope.schemas.feature_options import FeatureOptions
from milscope.storage import scratch
from milscope_pipelines.studies.bags import cohort_bags
from milscope_service.resources.erasing import carry_out_removals
from tests.running_service import wait_until

SHA256 = hashlib.sha256(b"pixels").hexdigest()
HOLD_AND_DIE = """
import os, pathlib, sys
from milscope.storage.data_folder import DataFolder
from milscope.storage.scratch import holding_features

with holding_features(DataFolder(pathlib.Path(sys.argv[1])), [sys.argv[2]]):
    os._exit(0)
"""


def delete_a_slide_with_features(gateway):
    slide_id = gateway.add(b"pixels")["slide_id"]
    gateway.folder.features(SHA256).mkdir()
    (gateway.folder.features(SHA256) / "shard.npy").touch()
    gateway.http.delete(f"/slides/{slide_id}").raise_for_status()
    carry_out_removals(gateway.service)
    return [path.name for path in gateway.files("slides", "features")]


def test_a_cohorts_features_are_erased_only_once_its_work_has_ended(gateway, tmp_path_factory):
    bag = tmp_path_factory.mktemp("cohort") / "a.npy"
    np.save(bag, np.ones((3, 8), np.float32))
    entry = Entry(2, "a", FeatureSource(bag), "normal", None, None, None)
    files = CohortFiles(bag.with_name("labels.csv"), declared=FeatureOptions(encoder="drawn"))
    with cohort_bags(gateway.settings, None, files, {entry: SHA256}, Reporter()):
        assert delete_a_slide_with_features(gateway) == ["shard.npy"]
    wait_until(lambda: not gateway.files(), seconds=20)


def test_a_killed_command_holds_nothing_for_long(gateway, monkeypatch):
    monkeypatch.setattr(scratch, "_SECONDS_TO_TAKE_LOCK", 3600)
    subprocess.run([sys.executable, "-c", HOLD_AND_DIE, gateway.folder.root, SHA256], check=True)
    assert delete_a_slide_with_features(gateway) == ["shard.npy"]
    monkeypatch.setattr(scratch, "_SECONDS_TO_TAKE_LOCK", 0)
    wait_until(lambda: not gateway.files(), seconds=20)
