from pathlib import Path

import click


@click.command()
@click.argument("result", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.argument("slide", type=click.Path(exists=True, path_type=Path))
def view(result: Path, slide: Path) -> None:
    """Add a result of `predict`, with its slide, to the viewer of `milscope up` on this machine.

    RESULT is one slide's folder. SLIDE is copied into the data folder, and nothing is computed again.
    """
    import asyncio

    from milscope.catalog.worklist import summarise
    from milscope.results.analysis import Analysis
    from milscope.settings import Settings
    from milscope_service.ingest.new_slides import add_local_result
    from milscope_service.service import Service

    if not (result / "tiles.npz").is_file():
        raise click.UsageError(f"{result} is not one slide's folder as `milscope predict` wrote it.")
    analysis = Analysis.load(result)
    analysis.check_slide(slide)
    service = Service(Settings())
    try:
        accepted = add_local_result(service, slide, analysis, summarise(analysis.result))
    finally:
        asyncio.run(service.close())
    click.echo(f"{slide.name} is in the list of `milscope up`, at /#/slides/{accepted.slide_id}")
