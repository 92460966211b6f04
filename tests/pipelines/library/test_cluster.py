"""The commands of docs/cluster.md, with shell scripts in place of Slurm and Apptainer."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd

import milscope
from milscope.results.analysis import Analysis
from milscope.slides.content import content_sha256
from tests.drawing import draw_tissue, write_svs

PAGE = Path(__file__).parents[3] / "docs" / "cluster.md"
STAND_INS = {
    "apptainer": """shift
while [ "$1" = --env ]; do export "$2"; shift 2; done
shift; exec "$@"
""",
    "sbatch": """export SLURM_ARRAY_TASK_MAX="${1#--array=1-}" SLURM_CPUS_PER_TASK=1; shift
for task in $(seq "$SLURM_ARRAY_TASK_MAX"); do SLURM_ARRAY_TASK_ID=$task sh "$@" & tasks="$tasks $!"; done
for task in $tasks; do wait "$task"; done
""",
}


def test_the_tasks_of_an_array_job_fill_one_folder(tmp_path, monkeypatch):
    monkeypatch.delenv("MILSCOPE_DEFAULT_MODEL")
    slides = [tmp_path / "slides" / name for name in ("a/case 1.svs", "b/case 1.svs", "b/two.svs", "b/z.svs")]
    for seed, slide in enumerate(slides):
        slide.parent.mkdir(parents=True, exist_ok=True)
        write_svs(slide, draw_tissue(500, 400, seed=seed), mpp=0.972)
    (tmp_path / "bin").mkdir()
    for name, script in STAND_INS.items():
        (tmp_path / "bin" / name).write_text(f"#!/bin/sh -e\n{script}")
        (tmp_path / "bin" / name).chmod(0o755)
    prepare, job, submit = re.findall(r"```sh\n(.*?)```", PAGE.read_text(), re.DOTALL)
    (tmp_path / "job.sh").write_text(job)
    path = os.pathsep.join([str(tmp_path / "bin"), str(Path(sys.executable).parent), os.environ["PATH"]])
    commands = prepare + submit.replace("1-20", "1-2")
    subprocess.run(["sh", "-ec", commands], cwd=tmp_path, env=os.environ | {"PATH": path}, check=True)

    summary = pd.read_csv(tmp_path / "results" / "summary.csv").sort_values("path")
    assert summary.path.tolist() == list(map(str, slides))
    assert summary.folder.tolist() == ["case 1", "case 1-2", "two", "z"]
    for slide, row in zip(slides, summary.itertuples(), strict=True):
        result = Analysis.load(tmp_path / "results" / row.folder).result
        assert (result.provenance.slide_sha256, result.tile_count) == (content_sha256(slide), row.tile_count)
    assert sorted(file.stem for file in tmp_path.glob("features/features_*/*")) == summary.folder.tolist()


def test_a_later_run_replaces_only_the_rows_of_its_own_slides(tmp_path, no_slide):
    out = tmp_path / "out"
    milscope.predict([no_slide], out=out, progress=False)
    first = (out / "summary.csv").read_text()
    moved = no_slide.rename(tmp_path / "notes.tif")
    milscope.predict([tmp_path / "=other.svs"], out=out, progress=False)
    assert (out / "summary.csv").read_text().startswith(first)
    milscope.predict([moved, tmp_path / "=other.svs"], out=out, progress=False)
    summary = pd.read_csv(out / "summary.csv")
    assert summary[["slide", "folder"]].values.tolist() == [
        ["notes.tif", "notes"],
        ["'=other.svs", "'=other"],
    ]
