"""The library's messages, worded for the command line."""

import re

import click

# Matches quoted text, which is the user's and stays as it is, or an option in backticks that stands as a
# separate word.
_QUOTED_OR_OPTION = re.compile(
    r"""(?<!\w)'[^'\n]*'(?!\w) | "[^"\n]*" | (?<![^\s(])`(?P<option>[a-z_]+)`(?=[.,;:)]*(?:\s|$))""",
    re.VERBOSE,
)


def with_flags(message: str) -> str:
    """Write each option that a message names, such as `tile_um`, as its flag."""
    if "`" not in message:
        return message
    from milscope_cli.main import main, parameters_of

    # Use the flags of every command, since one command's message may say how to run another.
    flags = {flag for parameter in parameters_of(main) for flag in parameter.opts}

    def reword(found: re.Match[str]) -> str:
        flag = "--" + (found["option"] or "").replace("_", "-")
        return flag if flag in flags else found[0]

    return _QUOTED_OR_OPTION.sub(reword, message)


def echo(message: str, *, err: bool = False) -> None:
    """Print one of the library's messages."""
    click.echo(with_flags(message), err=err)
