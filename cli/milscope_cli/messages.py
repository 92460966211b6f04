"""The library's messages, worded for the command line."""

import re
from collections.abc import Iterator

import click

# Messages quote users' own text, which is passed over. An option stands as a word of its own.
_QUOTED_OR_OPTION = re.compile(
    r"""(?<!\w)'[^'\n]*'(?!\w) | "[^"\n]*" | (?<![^\s(])`(?P<option>[a-z_]+)`(?=[.,;:)]*(?:\s|$))""",
    re.VERBOSE,
)


def with_flags(message: str) -> str:
    """Write each option that a message names, such as `tile_um`, as its flag."""
    if "`" not in message:
        return message
    context = click.get_current_context().find_root()
    flags = set(_flags(context.command, context))

    def reword(found: re.Match[str]) -> str:
        flag = "--" + (found["option"] or "").replace("_", "-")
        return flag if flag in flags else found[0]

    return _QUOTED_OR_OPTION.sub(reword, message)


def echo(message: str, *, err: bool = False) -> None:
    """Print one of the library's messages."""
    click.echo(with_flags(message), err=err)


def _flags(command: click.Command, context: click.Context) -> Iterator[str]:
    """Those of every command, since one command's message may say how to run another."""
    for parameter in command.params:
        yield from parameter.opts
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            if subcommand := command.get_command(context, name):
                yield from _flags(subcommand, context)
