"""Running the gateway."""

import logging
import socket
from contextlib import suppress

import uvicorn
from fastapi import FastAPI

from milscope.settings import Settings
from milscope_service.address import local_url
from milscope_service.app import create_app

_MAX_HEADER_BYTES = 2**20  # a tus client sends the outline in a header
_STOP_SECONDS = 2


def run_gateway(settings: Settings, listener: socket.socket) -> None:
    server = http_server(create_app(settings))
    logging.getLogger("milscope.http").info("listening", extra={"url": local_url(listener)})
    with suppress(KeyboardInterrupt):  # uvicorn raises the signal again once it has stopped
        server.run([listener])


def http_server(app: FastAPI) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http="h11",
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_keep_alive=75,  # longer than that of clients and proxies, so that they close first
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
    server = uvicorn.Server(config)
    app.state.service.is_stopping = lambda: server.should_exit
    return server
