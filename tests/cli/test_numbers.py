import click
import pytest
from click.testing import CliRunner

from milscope_cli.main import main


def number_options(command=main, words=()):
    for parameter in command.params:
        if isinstance(parameter.type, click.types.FloatParamType | click.types.IntParamType):
            yield (*words, parameter.opts[0])
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            yield from number_options(command.get_command(context, name), (*words, name))


@pytest.mark.parametrize("value", ["nan", "inf", "-inf"])
def test_no_option_takes_what_is_not_a_finite_number(value):
    options = list(number_options())
    assert ("models", "import", "--tile-um") in options

    for words in options:
        outcome = CliRunner(catch_exceptions=False).invoke(main, [*words, value])

        assert outcome.exit_code == 2
        assert f"Invalid value for '{words[-1]}'" in outcome.output, words
