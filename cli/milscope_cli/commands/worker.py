import click


@click.command()
@click.option("--check", is_flag=True, help="Only say whether a worker on this machine is alive.")
@click.option("--supervised", is_flag=True, hidden=True)
def worker(check: bool, supervised: bool) -> None:
    """Run one worker, on the device that MILSCOPE_DEVICE names."""
    from milscope.background import stop_with_supervisor
    from milscope.catalog.database import Catalog
    from milscope.catalog.workers import is_worker_alive_here
    from milscope.gpus import working_devices
    from milscope.logs import start_logging
    from milscope.settings import Settings

    if check:
        catalog = Catalog(Settings())
        catalog.migrate()
        if not is_worker_alive_here(catalog):
            raise click.ClickException("No worker on this machine is alive.")
        click.echo("A worker on this machine is alive.")
        return

    from milscope_worker.celery_worker import run_worker

    start_logging()
    settings = Settings()
    if supervised:  # its supervisor has tried the device
        stop_with_supervisor()
    else:
        settings.device = working_devices(settings.device)[0]
    run_worker(settings)
