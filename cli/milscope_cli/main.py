"""The `milscope` command. Commands import what they need when they run, so that --help is quick."""

import importlib
import pkgutil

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

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly
        except (MilscopeError, OSError) as error:
            raise click.ClickException(with_flags(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="milscope")
def main() -> None:
    """Classify whole-slide pathology images. For research, not for diagnosis."""
