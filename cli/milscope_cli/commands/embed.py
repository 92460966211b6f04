from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.options import feature_options, terminal_reporter
from milscope_pipelines.isolation.process import EMBEDDING_MODULES, child_started_early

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
    with child_started_early(() if model else EMBEDDING_MODULES):  # choosing an encoder takes torch here too
        from milscope_cli.result_text import describe_embedding, print_outcomes
        from milscope_pipelines.embed import embed_each

        with terminal_reporter() as reporter:
            print_outcomes(embed_each(slides, model, declared, out, reporter), describe_embedding, reporter)
