"""Classify whole-slide pathology images. For research, not for diagnosis."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from milscope.client.api import Client

__all__ = ["Client"]


def __getattr__(name: str) -> "type[Client]":
    # On first use, because every command and process imports this package.
    if name == "Client":
        from milscope.client.api import Client

        return Client
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
