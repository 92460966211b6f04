"""The `milscope` command. Commands import what they need when they run, so that --help is quick."""

import atexit
import gc
import importlib
import math
import pkgutil
from collections.abc import Iterator

import click

from milscope.errors import MilscopeError
from milscope_cli import commands
from milscope_cli.messages import with_flags


class _Commands(click.Group):
    """Each module under `commands` holds the command of its own name."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [module.name for module in pkgutil.iter_modules(commands.__path__)]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        command: click.Command = getattr(importlib.import_module(f"{commands.__name__}.{cmd_name}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        for parameter in parameters_of(command) if command else ():
            if isinstance(parameter.type, click.types.FloatParamType):
                parameter.callback = parameter.callback or _check_finite
        return name, command, rest

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except MilscopeError as error:
            raise click.ClickException(with_flags(str(error))) from error
        except OSError as error:
            raise click.ClickException(str(error)) from error


def parameters_of(command: click.Command) -> Iterator[click.Parameter]:
    """Yield the command's parameters, and those of every command under it."""
    yield from command.params
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            if subcommand := command.get_command(context, name):
                yield from parameters_of(subcommand)


def _check_finite(context: click.Context, parameter: click.Parameter, value: float | None) -> float | None:
    """Refuse nan and inf. click accepts both as floats, and nan even passes its range checks."""
    if value is not None and not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="milscope")
def main() -> None:
    """Classify whole-slide pathology images. For research, not for diagnosis."""
    # Imports make many objects that last. Searching them for garbage takes a sixth of a command's start,
    # and more time again at its exit.
    gc.set_threshold(10_000)
    atexit.register(gc.freeze)
