from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.cohort_options import declared_options

if TYPE_CHECKING:
    from milscope_worker.feature_files.declared import Declared


@click.command()
@click.argument("slides", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Feature files go here."
)
@click.option("--model", help="Embed as this model does, in place of --encoder and the tile sizes.")
@declared_options
def embed(slides: tuple[Path, ...], out: Path, model: str | None, declared: "Declared") -> None:
    """Write the tile features of slides, or folders of them, in TRIDENT's layout.

    The defaults are those of `milscope train`.
    """
    from contextlib import closing

    from milscope.errors import ErrorCode, MilscopeError
    from milscope.exports.names import result_names
    from milscope.settings import Settings
    from milscope.slides.content import slides_named
    from milscope.store.folder import DataFolder
    from milscope.store.models import ModelStore
    from milscope_cli.progress import progress_bar
    from milscope_worker.cohort.defaults import spec_for_slides
    from milscope_worker.feature_files.writing import write_trident
    from milscope_worker.isolation import IsolatedAnalyser

    if model:
        declared.check_left_to_model()
    settings = Settings()
    models = ModelStore(DataFolder(settings.data_dir))
    spec = models.card(model).features if model else spec_for_slides(declared)
    paths = slides_named(slides)
    failures = 0
    with closing(IsolatedAnalyser(settings)) as embedder:
        for number, (path, name) in enumerate(zip(paths, result_names(paths), strict=True), start=1):
            try:
                with progress_bar(f"{number}/{len(paths)} {path.name}") as report:
                    bag = embedder.embed(path, spec, mpp=declared.mpp, report=report)
                click.echo(f"{write_trident(out, name, bag, spec)}: {len(bag.tiles)} tiles")
                for warning in bag.warnings:
                    click.echo(f"  {warning.code}: {warning.message}")
            except MilscopeError as error:
                if error.code == ErrorCode.ENCODER_UNAVAILABLE:
                    raise  # no other slide would fare better
                click.echo(f"{path.name}: {error}", err=True)
                failures += 1
    if failures:
        raise SystemExit(1)
