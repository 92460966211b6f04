from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.messages import echo
from milscope_cli.options import cohort_options, report_options, terminal_reporter

if TYPE_CHECKING:
    from milscope.cohorts.cohort_files import CohortFiles


@click.command()
@click.option("--model", help="The model's name.  [default: see `models list`]")
@report_options
@cohort_options
def evaluate(files: "CohortFiles", model: str | None, truth: Path | None, out: Path | None) -> None:
    """Score a model on the slides of TABLE. The task and the target are the model's.

    Where the table has a split column, its test rows are scored. Slides and patients that the model
    learned from are refused. --encoder, --pooling and the tile sizes describe feature files.
    """
    from milscope.settings import Settings
    from milscope_pipelines.studies.evaluate import evaluate_model

    with terminal_reporter() as reporter:
        written = evaluate_model(Settings(), files, model, truth, out, reporter)
    echo(f"{written}")
