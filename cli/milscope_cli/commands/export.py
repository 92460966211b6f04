from pathlib import Path

import click


@click.command()
@click.argument(
    "folders", nargs=-1, required=True, type=click.Path(exists=True, file_okay=False, path_type=Path)
)
@click.option(
    "--slide",
    type=click.Path(exists=True, path_type=Path),
    help="The slide of a single result: puts its highest tiles in the report.",
)
def export(folders: tuple[Path, ...], slide: Path | None) -> None:
    """Add QuPath GeoJSON, a printable report and a picture of every layer to results.

    Each of FOLDERS is one slide's folder as `predict` wrote it, or the --out folder that holds them.
    """
    from milscope.results.output_folder import write_exports

    results = [
        result
        for folder in folders
        for result in sorted(path.parent for path in folder.glob("*/tiles.npz")) or [folder]
    ]
    if slide and len(results) > 1:
        raise click.UsageError("--slide belongs to one result. Name that result's folder alone.")
    for result in results:
        write_exports(result, slide)
        click.echo(result / "report.html")
