import socket

import click


@click.command()
@click.option("--host", default="127.0.0.1", help="The address to listen on.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="0 picks a free one.")
@click.option("--fd", type=int, hidden=True, help="A socket that `up` already listens on.")
@click.option("--supervised", is_flag=True, hidden=True)
def serve(host: str, port: int, fd: int | None, supervised: bool) -> None:
    """Run the gateway alone. `milscope token` makes a token for it."""
    from milscope.background import stop_with_supervisor
    from milscope.logs import start_logging
    from milscope.settings import Settings
    from milscope_service.address import listen
    from milscope_service.app import run_gateway

    start_logging()
    if supervised:
        stop_with_supervisor()
    run_gateway(Settings(), listen(host, port) if fd is None else socket.socket(fileno=fd))
