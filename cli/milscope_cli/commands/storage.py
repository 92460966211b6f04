from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from milscope.schemas.projects import Unneeded


@click.command()
@click.option("--prune", is_flag=True, help="Remove what nothing needs.")
def storage(prune: bool) -> None:
    """Show what each project holds in the data folder, and what nothing needs.

    That is the features and bucket copies of slides that no project has, and compiled encoders that no
    model uses. It includes the features that `predict` and `train` have stored, which they compute again.
    """
    from rich.console import Console
    from rich.filesize import decimal
    from rich.table import Column, Table

    from milscope.catalog.database import Catalog
    from milscope.settings import Settings
    from milscope_service.resources import storage

    catalog = Catalog(Settings())
    catalog.migrate()
    if prune:
        click.echo(f"Removed {_describe(storage.prune(catalog))}.")
    found = storage.measure_storage(catalog)
    headings = ("Slides", "Features", "Results", "Models")
    table = Table(
        Column("Project", overflow="fold"),
        *(Column(it, justify="right") for it in headings),
        box=None,
        pad_edge=False,
    )
    for project in found.projects:
        table.add_row(
            project.name,
            f"{project.slides:,} in {decimal(project.slide_bytes)}",
            decimal(project.feature_bytes),
            decimal(project.result_bytes),
            f"{project.models:,} in {decimal(project.model_bytes)}",
        )
    Console().print(table)
    if any(dict(found.unneeded).values()):
        click.echo(f"Nothing needs {_describe(found.unneeded)}. --prune removes them.")
    click.echo(f"{decimal(found.free_bytes)} is free.")


def _describe(unneeded: "Unneeded") -> str:
    from rich.filesize import decimal

    features, compiled, copies = map(decimal, dict(unneeded).values())
    return f"{features} of features, {compiled} of compiled encoders and {copies} of bucket copies"
