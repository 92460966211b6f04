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
@click.option(
    "--dicom",
    is_flag=True,
    help="Write a DICOM segmentation and parametric maps instead. Needs a DICOM --slide.",
)
def export(folders: tuple[Path, ...], slide: Path | None, dicom: bool) -> None:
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
    if dicom:
        if slide is None:
            raise click.UsageError("A DICOM export refers to its slide. Give that with --slide.")
        from milscope.dicom_export.writing import write_dicom_exports

        click.echo(write_dicom_exports(results[0], slide))
        return
    for result in results:
        write_exports(result, slide)
        click.echo(result / "report.html")
