from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.options import cohort_options, report_options, terminal_reporter

if TYPE_CHECKING:
    from milscope.cohorts.cohort_files import CohortFiles


@click.command()
@click.option("--model", help="The model's name.  [default: lymph-node]")
@report_options
@cohort_options
def evaluate(files: "CohortFiles", model: str | None, truth: Path | None, out: Path | None) -> None:
    """Score a model on the labelled slides of the table LABELS.

    Where the table has a split column, its test rows are scored. Slides and patients that the model
    learned from are refused. --encoder, --pooling and the tile sizes describe feature files.
    """
    from milscope.settings import Settings
    from milscope_pipelines.evaluate import evaluate_model
    from milscope_pipelines.report.writing import summary

    settings = Settings()
    model = model or settings.default_model
    out = out or Path("reports") / f"{model}-on-{files.table.stem}"
    with terminal_reporter() as reporter:
        report = evaluate_model(settings, files, model, truth, out, reporter)
    click.echo(f"{summary(report)}\nReport: {out / 'report.html'}")
