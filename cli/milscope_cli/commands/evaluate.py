from typing import Any

import click

import milscope
from milscope_cli.messages import echo
from milscope_cli.study_options import StudyCommand, out_option, study_keywords, truth_option


@click.command(cls=StudyCommand, options="EvaluateOptions", without=("folds",))
@truth_option
@out_option
def evaluate(**given: Any) -> None:
    """Score a model on the slides of TABLE. The task and the target are the model's.

    Where the table has a split column, its test rows are scored. Slides and patients that the model
    learned from are refused. --encoder, --pooling and the tile sizes describe feature files.
    """
    with study_keywords(given) as keywords:
        written = milscope.evaluate(**keywords)
    echo(f"{written}")
