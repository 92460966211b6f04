"""The library's messages, worded for the command line."""

import re


def with_flags(message: str) -> str:
    """Write each option that the message names, such as `tile_um`, as its flag."""
    return re.sub(r"`([a-z_]+)`", lambda option: "--" + option[1].replace("_", "-"), message)
