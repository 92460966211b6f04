from pathlib import Path
from typing import TYPE_CHECKING

import click

from milscope_cli.options import detect_tissue_option, terminal_reporter

if TYPE_CHECKING:
    from milscope.schemas.result import Precision


@click.command()
@click.argument("slides", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--server", default="http://127.0.0.1:8000", help="The service's address or sign-in link.")
@click.option("--token", help="A read-write token.  [default: MILSCOPE_TOKEN]")
@click.option(
    "--out",
    default="milscope-results",
    type=click.Path(file_okay=False, path_type=Path),
    help="Results, and what is needed to resume, go here.",
)
@click.option("--model", help="The model's name.  [default: the service's]")
@click.option("--mpp", type=float, help="Micrometres per pixel, in place of what the files say.")
@click.option("--precision", type=click.Choice(["exact", "fast"]), default="exact")
@detect_tissue_option
@click.option("--priority", default=0, help="Higher runs first.")
@click.option("--wait/--no-wait", default=True, help="Wait for the results, or stop once all is sent.")
def submit(
    slides: tuple[Path, ...],
    server: str,
    token: str | None,
    out: Path,
    model: str | None,
    mpp: float | None,
    precision: "Precision",
    detect_tissue: bool,
    priority: int,
    wait: bool,
) -> None:
    """Send slides, or folders of them, to a service and fetch the results.

    Run the same command again to go on after an interruption: nothing is sent twice.
    """
    from milscope.client.api import Client
    from milscope.client.batch import Batch
    from milscope.slides.content import slides_named
    from milscope_cli.result_text import print_summary

    paths = slides_named(slides)
    with Client(server, token) as client, terminal_reporter() as reporter:
        batch = Batch(
            client,
            out,
            {
                "model": model,
                "mpp": mpp,
                "precision": precision,
                "priority": priority,
                "detect_tissue": detect_tissue,
            },
        )
        rows = batch.run(list(dict.fromkeys(paths)), reporter, wait=wait)
    print_summary(rows)
    click.echo(f"The table is in {out / 'summary.csv'}.", err=True)
    if any(row.error for row in rows):
        raise SystemExit(1)
