from pathlib import Path
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from milscope.schemas.result import Precision, Result


@click.command()
@click.argument("slides", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option(
    "--out", required=True, type=click.Path(file_okay=False, path_type=Path), help="Results go here."
)
@click.option("--model", help="The model's name.  [default: lymph-node]")
@click.option("--mpp", type=float, help="Micrometres per pixel, in place of what the files say.")
@click.option("--precision", type=click.Choice(["exact", "fast"]), default="exact")
@click.option(
    "--outline",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="GeoJSON regions to include or exclude.",
)
def predict(
    slides: tuple[Path, ...],
    out: Path,
    model: str | None,
    mpp: float | None,
    precision: "Precision",
    outline: Path | None,
) -> None:
    """Analyse slides, or folders of them, with no server."""
    from contextlib import closing

    from milscope.errors import ErrorCode, MilscopeError
    from milscope.exports.names import result_names
    from milscope.exports.summary import SummaryRow, write_summary
    from milscope.schemas.base import Notice
    from milscope.settings import Settings
    from milscope.slides.content import find_slides
    from milscope.slides.outline import Outline
    from milscope.store.folder import DataFolder
    from milscope.store.models import ModelStore
    from milscope_cli.progress import progress_bar
    from milscope_worker.isolation import IsolatedAnalyser
    from milscope_worker.request import AnalysisRequest

    settings = Settings()
    card = ModelStore(DataFolder(settings.data_dir)).card(model or settings.default_model)
    regions = Outline.from_geojson(outline.read_bytes()) if outline else None
    paths = [found for path in slides for found in ((path.is_dir() and find_slides(path)) or [path])]
    out.mkdir(parents=True, exist_ok=True)
    rows = []
    with closing(IsolatedAnalyser(settings)) as analyser:
        for number, (path, name) in enumerate(zip(paths, result_names(paths), strict=True), start=1):
            request = AnalysisRequest(path, card.name, mpp, precision, regions)
            try:
                with progress_bar(f"{number}/{len(paths)} {path.name}") as report:
                    result = analyser.analyse(request, report, out / name).result
            except MilscopeError as error:
                click.echo(f"{path.name}: {error}", err=True)
                rows.append(SummaryRow(path.name, error=Notice(code=error.code, message=error.message)))
                if error.code == ErrorCode.ENCODER_UNAVAILABLE:
                    break  # no other slide would fare better
            else:
                click.echo(f"{path.name}: {_describe(result)}")
                rows.append(SummaryRow(path.name, result))
    write_summary(rows, out / "summary.csv")
    if any(row.error for row in rows):
        raise SystemExit(1)


def _describe(result: "Result") -> str:
    chances = ", ".join(f"{name} {chance:.2f}" for name, chance in result.probabilities.items())
    headline = f"{result.prediction or 'no call'} ({chances}); {result.tile_count} tiles"
    return "\n".join([headline, *(f"  {warning.code}: {warning.message}" for warning in result.warnings)])
