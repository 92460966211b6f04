from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.messages import with_flags
from milscope_cli.options import feature_options, terminal_reporter

if TYPE_CHECKING:
    from milscope.schemas.feature_options import FeatureOptions


@click.command()
@click.argument("slides", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Feature files go here."
)
@click.option("--model", help="Embed as this model does, in place of --encoder and the tile sizes.")
@feature_options
def embed(slides: tuple[Path, ...], out: Path, model: str | None, declared: "FeatureOptions") -> None:
    """Write the tile features of slides, or folders of them, in TRIDENT's layout.

    The defaults are those of `milscope train`.
    """
    from contextlib import closing

    from milscope_cli.result_text import warning_lines
    from milscope_pipelines.embed import embed_each

    has_failures = False
    with (
        terminal_reporter() as reporter,
        closing(embed_each(slides, model, declared, out, reporter)) as outcomes,
    ):
        for outcome in outcomes:
            reporter.clear_bars()
            if done := outcome.embedding:
                click.echo(
                    "\n".join([f"{done.file}: {len(done.corners_px)} tiles", *warning_lines(done.warnings)])
                )
            else:
                click.echo(f"{outcome.name}: {with_flags(str(outcome.error))}", err=True)
                has_failures = True
    if has_failures:
        raise SystemExit(1)
