"""The Python examples of the README and the manual, as they stand there."""

import re
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def python_blocks(page):
    return re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


@pytest.fixture(scope="module")
def work(tmp_path_factory, slides, tables):
    folder = shutil.copytree(tables, tmp_path_factory.mktemp("manual") / "work")
    (folder / "slides").mkdir()
    shutil.copy(slides[0], folder / "slide.svs")
    shutil.copy(slides[0], folder / "slides" / "case-1.svs")
    return folder


def test_the_readmes_first_example_and_the_manual_run(work, monkeypatch, capsys):
    monkeypatch.chdir(work)
    first = python_blocks("README.md")[0]
    exec(first, {})
    assert len([line for line in first.splitlines() if line]) == 4
    assert re.search(r"(?s)\{'normal': 0\.\d+, 'tumour': 0\.\d+\}.*prob_tumour", capsys.readouterr().out)

    exec("".join(python_blocks("docs/python.md")).replace('"lymph-node"', '"tiny"'), {})

    printed = capsys.readouterr().out
    assert all(
        part in printed
        for part in ("case-1.h5", "AUC", "other-hospital-0.h5", "not_found", "analysing slides 1 1")
    )
    assert (work / "results" / "summary.csv").is_file()
