"""Options that several commands share. Each group reaches its command as one object."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, get_args

import click

from milscope.schemas.pooling import Pooling
from milscope_cli.messages import with_flags

if TYPE_CHECKING:
    from milscope.progress import Reporter

Command = Callable[..., None]
EXISTING = click.Path(exists=True, path_type=Path)
detect_tissue_option = click.option(
    "--detect-tissue/--no-detect-tissue", default=True, help="Look for the tissue, or analyse every tile."
)
quality_checks_option = click.option(
    "--quality-checks/--no-quality-checks",
    default=True,
    help="Leave out tissue that is out of focus or under ink, or assess it all.",
)
TABLE = click.Path(exists=True, dir_okay=False, path_type=Path)


def feature_options(command: Command) -> Command:
    """Gives the command `declared`: what features were, or are to be, computed with."""

    @click.option("--encoder", help="A short name, a hub name or a folder.")
    @click.option(
        "--pooling",
        type=click.Choice(get_args(Pooling)),
        help="Which of the encoder's outputs make a tile's features.",
    )
    @click.option("--tile-um", type=float, help="A tile's side in micrometres: 256 px at 20x is 128.")
    @click.option("--tile-px", type=click.IntRange(16, 2048), help="The side of the encoder's input.")
    @click.option("--step-um", type=float, help="From tile to tile, in feature files whose tiles overlap.")
    @click.option("--mpp", type=float, help="Micrometres per pixel, in place of what the files say.")
    @functools.wraps(command)
    def with_declared(**given: Any) -> None:
        from milscope.schemas.feature_options import FeatureOptions

        names = ("encoder", "pooling", "tile_um", "tile_px", "step_um", "mpp")
        declared = FeatureOptions(**{name: given.pop(name) for name in names})
        command(declared=declared, **given)

    return with_declared


def cohort_options(command: Command) -> Command:
    """Gives the command `files`: the tables, how to read them, and where the slides or feature files are."""

    @click.argument("table", type=TABLE)
    @click.option("--slide-table", type=TABLE, help="Each patient's slides, if TABLE has one row a patient.")
    @click.option(
        "--slides", multiple=True, type=EXISTING, help="A folder of slides, besides the table's own."
    )
    @click.option(
        "--features",
        multiple=True,
        type=EXISTING,
        help="A folder of feature files, or one ACMIL file, to use in place of slides.",
    )
    @click.option("--target", metavar="COLUMN", help="What to predict.  [default: label, or the model's]")
    @click.option("--task", type=click.Choice(["classes", "number", "survival"]), help="The kind of target.")
    @click.option(
        "--event",
        metavar="COLUMN[=VALUE]",
        help="For survival: who had the event. The target is then the time.",
    )
    @click.option(
        "--per", type=click.Choice(["slide", "patient"]), help="Whether a patient's slides make one bag."
    )
    @click.option("--group-by", metavar="COLUMN", help="Slides that stay together in every split.")
    @click.option("--slide-column", metavar="COLUMN", help="If its heading is not recognised.")
    @click.option("--patient-column", metavar="COLUMN", help="If its heading is not recognised.")
    @click.option("--site-column", metavar="COLUMN", help="The hospital or laboratory, or none.")
    @click.option("--split-column", metavar="COLUMN", help="The column of train and test, or none.")
    @feature_options
    @functools.wraps(command)
    def with_files(table: Path, slides: tuple[Path, ...], features: tuple[Path, ...], **given: Any) -> None:
        from milscope.cohorts.cohort_files import CohortFiles
        from milscope.schemas.table_options import TableOptions
        from milscope_pipelines.arguments import checked
        from milscope_pipelines.isolation.process import child_started_early

        options = checked(TableOptions, **{name: given.pop(name, None) for name in TableOptions.model_fields})
        files = CohortFiles(table, slides, features, given.pop("declared"), given.pop("slide_table"), options)
        with nullcontext() if features else child_started_early(loads_torch=True):
            command(files=files, **given)

    return with_files


def report_options(command: Command) -> Command:
    truth = click.option(
        "--truth", type=EXISTING, help="A table of tile labels, or a folder of outlines, to score tiles by."
    )
    out = click.option(
        "--out",
        type=click.Path(file_okay=False, path_type=Path),
        help="The report's folder.  [default: one under reports/]",
    )
    return truth(out(command))


@contextmanager
def terminal_reporter() -> Iterator["Reporter"]:
    """Yield the library's usual reporter, but one whose messages show options as flags."""
    from milscope.progress import reporting

    with reporting(True) as reporter:
        yield replace(reporter, say=lambda text: reporter.say(with_flags(text)))
