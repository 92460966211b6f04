"""One result, or a table of them, as the terminal shows it."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import click

from milscope.errors import ErrorCode
from milscope.progress import Reporter
from milscope.results.summary_csv import SummaryRow
from milscope.results.wording import describe_figures, describe_lesions, describe_scope
from milscope.schemas.base import Notice
from milscope.schemas.result import Result
from milscope_cli.messages import with_flags

if TYPE_CHECKING:
    from milscope_pipelines.outcomes import EmbedOutcome, PredictOutcome, SlideOutcome


def print_outcomes(
    outcomes: Generator["SlideOutcome"], describe: Callable[["SlideOutcome"], str], reporter: Reporter
) -> None:
    """Print each slide's outcome as it comes, and exit with status 1 if any slide failed."""
    has_failures = False
    with closing(outcomes):
        for outcome in outcomes:
            reporter.clear_bars()
            if outcome.error is None:
                click.echo(describe(outcome))
            elif outcome.error.code == ErrorCode.ENCODER_UNAVAILABLE:
                raise outcome.error  # it ends the batch, and is printed once
            else:
                click.echo(f"{outcome.name}: {with_flags(str(outcome.error))}", err=True)
                has_failures = True
    if has_failures:
        raise SystemExit(1)


def describe_prediction(outcome: "PredictOutcome") -> str:
    assert outcome.result
    return f"{outcome.name}: {describe_result(outcome.result)}"


def describe_embedding(outcome: "EmbedOutcome") -> str:
    assert outcome.embedding
    headline = f"{outcome.embedding.file}: {outcome.embedding.tile_count} tiles"
    return "\n".join([headline, *_warning_lines(outcome.embedding.warnings)])


def describe_result(result: Result) -> str:
    figures = f" ({describe_figures(result)})" if result.figures else ""
    headline = f"{result.prediction or 'no call'}{figures}; {result.tile_count} tiles"
    scope = [f"  {sentence}" for sentence in (*describe_lesions(result), *describe_scope(result))]
    return "\n".join([headline, *_warning_lines(result.warnings), *scope])


def _warning_lines(warnings: Sequence[Notice]) -> list[str]:
    return [f"  {warning.code}: {with_flags(warning.message)}" for warning in warnings]


def print_summary(rows: Sequence[SummaryRow]) -> None:
    from rich.console import Console  # slow to import, and `predict` prints no table
    from rich.table import Column, Table
    from rich.text import Text

    headers = (Column(title, overflow="fold") for title in ("Slide", "Outcome", "Probabilities", "Notes"))
    table = Table(*headers, box=None, pad_edge=False)
    for row in rows:
        table.add_row(*map(Text, (row.slide, *_cells(row))))  # Text, so that brackets in a name are no markup
    console = Console()
    console.width = console.width if console.is_terminal else 10_000  # a log gets one line a slide
    with console.capture() as capture:
        console.print(table)
    for line in capture.get().splitlines():
        click.echo(line.rstrip())


def _cells(row: SummaryRow) -> tuple[str, str, str]:
    if row.error:
        return row.error.code, "", with_flags(row.error.message)
    if not row.result:
        return row.status, "", f"job {row.job_id}"
    return (
        row.result.prediction or "no call",
        describe_figures(row.result),
        " ".join([*(warning.code for warning in row.result.warnings), *_lesion_notes(row.result)]),
    )


def _lesion_notes(result: Result) -> list[str]:
    lengths_mm = [lesion.length_mm for lesion in result.lesions or () if lesion.is_likely]
    found = f"{len(lengths_mm)} lesion(s), up to {max(lengths_mm):.2f} mm long." if lengths_mm else None
    return [note for note in (found, result.cannot_rule_out) if note]
