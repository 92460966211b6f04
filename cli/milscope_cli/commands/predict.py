from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.messages import with_flags
from milscope_cli.options import EXISTING, feature_options

if TYPE_CHECKING:
    from milscope.schemas.feature_options import FeatureOptions
    from milscope.schemas.result import Precision


@click.command()
@click.argument("paths", metavar="SLIDE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Results go here."
)
@click.option("--model", help="The model's name.  [default: lymph-node]")
@click.option("--precision", type=click.Choice(["exact", "fast"]), default="exact")
@click.option(
    "--outline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="GeoJSON regions to include or exclude.",
)
@click.option(
    "--slides", multiple=True, type=EXISTING, help="The slide of a feature file, or a folder of them."
)
@feature_options
def predict(
    paths: tuple[Path, ...],
    out: Path,
    model: str | None,
    precision: "Precision",
    outline: Path | None,
    slides: tuple[Path, ...],
    declared: "FeatureOptions",
) -> None:
    """Analyse slides or feature files, or folders of them, with no server.

    --encoder, --pooling and the tile sizes declare what a feature file does not record.
    """
    from contextlib import closing

    from milscope.annotations.outline import Outline
    from milscope.cohorts.input_paths import attached_slide, expand
    from milscope.errors import ErrorCode, MilscopeError
    from milscope.results.file_names import result_names
    from milscope.results.previous_output import set_earlier_result_aside
    from milscope.results.summary_csv import SummaryRow, write_summary
    from milscope.schemas.base import Notice
    from milscope.settings import Settings
    from milscope.storage.data_folder import DataFolder
    from milscope.storage.model_store import ModelStore
    from milscope_cli.progress import progress_bar
    from milscope_cli.result_text import describe_result
    from milscope_pipelines.analyse.isolation import IsolatedAnalyser
    from milscope_pipelines.analyse.requests import AnalysisRequest

    settings = Settings()
    models = ModelStore(DataFolder(settings.data_dir))
    card = models.card(model or settings.default_model)
    regions = Outline.from_geojson(outline.read_bytes()) if outline else None
    sources = expand(paths)
    if all(isinstance(source, Path) for source in sources):
        declared.check_left_to_model()
    elif outline:
        raise click.UsageError("--outline needs slides: a feature file's tiles are chosen already.")
    files = [one if isinstance(one, Path) else one.as_path() for one in sources]
    names = result_names(files)
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    with closing(IsolatedAnalyser(settings)) as analyser:
        for number, (source, file, name) in enumerate(zip(sources, files, names, strict=True), start=1):
            try:
                if isinstance(source, Path):
                    request = AnalysisRequest(source, card.name, declared.mpp, precision, regions)
                    with progress_bar(f"{number}/{len(sources)} {source.name}") as report:
                        result = analyser.analyse(request, report, out / name).result
                else:
                    # Imported here, since for slides only the child process pays for torch.
                    from milscope_pipelines.analyse.feature_file import analyse_features

                    slide = attached_slide(source, slides, is_only_source=len(sources) == 1)
                    result = analyse_features(
                        models.path(card.name), source, declared, slide, out / name
                    ).result
            except MilscopeError as error:
                click.echo(f"{source.name}: {with_flags(str(error))}", err=True)
                notice = Notice(code=error.code, message=error.message)
                rows.append(SummaryRow(file.name, error=notice, path=file))
                set_earlier_result_aside(out / name)
                if error.code == ErrorCode.ENCODER_UNAVAILABLE:
                    break  # no other slide would fare better
            else:
                click.echo(f"{source.name}: {describe_result(result)}")
                rows.append(SummaryRow(file.name, result, path=file))
    write_summary(rows, out / "summary.csv")
    if any(row.error for row in rows):
        raise SystemExit(1)
