from contextlib import closing

import click


@click.command()
@click.option("--check", is_flag=True, help="Only say whether a worker on this machine is alive.")
@click.option("--supervised", is_flag=True, hidden=True)
def worker(check: bool, supervised: bool) -> None:
    """Run one worker, on the device that MILSCOPE_DEVICE names."""
    if check:
        _check_alive()
        return

    from milscope.background import stop_with_supervisor
    from milscope.gpus import working_devices
    from milscope.logs import start_logging
    from milscope.settings import Settings
    from milscope_pipelines.isolation.parent import IsolatedAnalyser

    start_logging()
    settings = Settings()
    if supervised:  # its supervisor has tried the device
        stop_with_supervisor()
    else:
        settings.device = working_devices(settings.device)[0]
    with closing(IsolatedAnalyser(settings)) as analyser:
        analyser.warm_up()  # its process loads the default model while this one loads Celery
        from milscope_worker.celery_worker import run_worker

        run_worker(settings, analyser)


def _check_alive() -> None:
    from milscope.catalog.database import Catalog
    from milscope.catalog.workers import is_worker_alive_here
    from milscope.settings import Settings

    catalog = Catalog(Settings())
    catalog.migrate()
    if not is_worker_alive_here(catalog):
        raise click.ClickException("No worker on this machine is alive.")
    click.echo("A worker on this machine is alive.")
