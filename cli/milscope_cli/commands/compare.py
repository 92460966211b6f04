from pathlib import Path

import click

import milscope
from milscope_cli.messages import echo
from milscope_cli.options import EXISTING


@click.command()
@click.argument("reports", metavar="REPORT REPORT", nargs=2, type=EXISTING)
def compare(reports: tuple[Path, Path]) -> None:
    """Test whether two runs differ, on the patients that both held out.

    Each REPORT is a folder that train, evaluate or distil wrote.
    """
    from milscope.reports.wording import paired_summary

    echo(paired_summary(milscope.compare(*reports)))
