import click


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--workers", type=click.IntRange(0), help="By default one for each GPU, or one for the CPU.")
def up(host: str, port: int, workers: int | None) -> None:
    """Run the gateway and the workers on this machine, until Ctrl-C."""
    from milscope.catalog.database import Catalog
    from milscope.catalog.tokens import Tokens
    from milscope.logs import start_logging
    from milscope.settings import Settings
    from milscope_service.address import listen, local_url, sign_in_link
    from milscope_service.supervisor import Supervisor, worker_devices

    start_logging()
    settings = Settings()
    catalog = Catalog(settings)
    listener = listen(host, port)
    catalog.migrate()
    url = local_url(listener)
    devices = worker_devices(settings, workers)
    # Never MILSCOPE_TOKEN: what is printed may end up in a log, so it holds for this run only.
    with (
        Tokens(catalog, settings).temporary(f"up-{listener.getsockname()[1]}") as token,
        Supervisor(listener, devices) as supervisor,
    ):
        click.echo(
            f"milscope is at {url} with its data in {settings.data_dir}. Ctrl-C stops it.\n\n"
            f"  Sign in:  {sign_in_link(settings, url, token)}\n"
            f'  Or send:  curl -H "Authorization: Bearer {token}" -F file=@slide.svs {url}/slides\n\n'
            "This token ends when milscope stops; `milscope token` makes one that lasts."
        )
        supervisor.run_until_stopped()
