from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.options import feature_options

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

    from milscope.errors import ErrorCode, MilscopeError
    from milscope.results.file_names import result_names
    from milscope.settings import Settings
    from milscope.slides.content import slides_named
    from milscope.storage.data_folder import DataFolder
    from milscope.storage.model_store import ModelStore
    from milscope_cli.progress import progress_bar
    from milscope_pipelines.analyse.isolation import IsolatedAnalyser
    from milscope_pipelines.features.defaults import spec_for_slides
    from milscope_pipelines.features.files.writing import write_trident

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
