"""Runs milscope in this process, which spares each test the import of torch."""

from click.testing import CliRunner

from milscope_cli.main import main


def milscope(data_dir, *arguments, succeeds=True):
    """All that the command printed."""
    runner = CliRunner(env={"MILSCOPE_DATA_DIR": str(data_dir)}, catch_exceptions=False)
    outcome = runner.invoke(main, list(map(str, arguments)))
    assert (outcome.exit_code == 0) == succeeds, outcome.output
    return outcome.output
