"""The gateway's socket and address."""

import errno
import socket
from urllib.parse import quote

from milscope.errors import ErrorCode, MilscopeError
from milscope.settings import Settings

_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            message = f"Port {port} is taken, perhaps by another milscope. Stop that, or give another `port`."
        else:
            message = f"Cannot listen on {host} port {port}: {error.strerror}. Check `host` and `port`."
        raise MilscopeError(ErrorCode.UNAVAILABLE, message) from error
    # Connections inherit this. asyncio sets it only on sockets of its own; without it, answers wait 40 ms.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def local_url(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def sign_in_link(settings: Settings, url: str, token: str) -> str:
    """Return a link that signs in. The token follows the #, so it reaches no server log and no referrer."""
    return f"{(settings.public_url or url).rstrip('/')}/#token={quote(token, safe='')}"
