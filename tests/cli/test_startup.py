"""Imports are most of a small slide's `predict` command, so neither of its processes may gain a slow one."""

import subprocess

from tests.drawing import draw_tissue, write_svs
from tests.running_service import MILSCOPE, environment

SLOW_LIBRARIES = {"h5py", "huggingface_hub", "jinja2", "matplotlib", "pandas", "scipy", "sklearn", "timm"}


def test_predict_imports_torch_once_and_no_other_slow_library(tmp_path):
    slide = write_svs(tmp_path / "drawn.svs", draw_tissue())
    done = subprocess.run(
        [*MILSCOPE, "predict", slide, "--out", tmp_path / "out"],
        env=environment(tmp_path / "data") | {"PYTHONPROFILEIMPORTTIME": "1"},
        capture_output=True,
        text=True,
        check=True,
    )
    imported = [line.rpartition("|")[2].strip() for line in done.stderr.splitlines()]
    assert imported.count("torch") == 1
    assert SLOW_LIBRARIES.intersection(imported) == set()
