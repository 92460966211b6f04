"""Fits that share this machine's cores."""

import numpy as np
import psutil
import pytest

import milscope
from milscope.progress import Reporter
from milscope_models.devices import torch_threads
from milscope_pipelines.isolation.parent import close_idle_analyser
from tests.running_service import wait_until


@pytest.fixture
def train(tmp_path, monkeypatch):
    """The bags are large enough for torch to divide its sums among threads."""
    random, rows = np.random.default_rng(0), ["slide,label"]
    for number in range(12):
        np.save(
            tmp_path / f"{number}.npy", random.normal(number % 2 / 10, size=(5000, 16)).astype(np.float32)
        )
        rows.append(f"{number}.npy,{'ab'[number % 2]}")
    (tmp_path / "labels.csv").write_text("\n".join(rows))
    monkeypatch.setenv("MILSCOPE_DATA_DIR", str(tmp_path / "data"))

    def on_cores(count, progress=False):
        monkeypatch.setenv("MILSCOPE_THREADS", str(count))
        options = {"encoder": "drawn", "folds": 3, "epochs": 1, "replace": True, "out": tmp_path / "out"}
        with torch_threads(count):
            written = milscope.train(tmp_path / "labels.csv", name="m", progress=progress, **options)
        return written.report.model.weights_sha256, (written.folder / "predictions.csv").read_text()

    yield on_cores
    close_idle_analyser()


def test_the_predictions_are_the_same_on_one_core_and_on_two_even_if_a_child_dies(train, tmp_path):
    made_here = []

    def let_the_child_score_a_slide_and_die(text):
        if text.startswith("The model:"):
            wait_until(lambda: len(list(tmp_path.glob("out/.*/*/tiles.npz"))) > 4)  # of its second fold
            for child in psutil.Process().children():
                if "isolation.child" in str(child.cmdline()):
                    child.kill()
        made_here.append(text)

    assert train(2, Reporter(say=let_the_child_score_a_slide_and_die)) == train(1)
    assert not [text for text in made_here if text.startswith("Fold 1")]
