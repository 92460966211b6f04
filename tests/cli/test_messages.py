import ast
import re
from pathlib import Path

import pytest

from milscope_cli.messages import with_flags
from tests.pipelines.studies.commands import milscope

ROOT = Path(__file__).parents[2]
FLAG = re.compile(r"(?<![\w-])--[a-z][a-z-]+")
# Python callers have these too, so no message sends them to a shell for one.
LIBRARY_COMMAND = re.compile(r"([Rr]un|with|or) `milscope (predict|embed|train|evaluate)\b")
OTHER_PROGRAMS_COMMAND = re.compile(r"`(?!milscope)\w+ [^`]*`")


def messages_outside_the_command_line():
    """Every string of several words that is no docstring, with its place."""
    for folder in ("core", "models", "pipelines", "service", "worker"):
        for path in (ROOT / folder).rglob("*.py"):
            nodes = list(ast.walk(ast.parse(path.read_bytes())))
            docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
            for node in nodes:
                is_text = isinstance(node, ast.Constant) and isinstance(node.value, str)
                if is_text and " " in node.value and node not in docstrings:
                    yield f"{path.relative_to(ROOT)}:{node.lineno}", node.value


def test_no_message_outside_the_command_line_holds_a_flag_or_needs_a_shell():
    messages = list(messages_outside_the_command_line())

    assert len(messages) > 100
    assert [place for place, text in messages if FLAG.search(OTHER_PROGRAMS_COMMAND.sub("", text))] == []
    assert [place for place, text in messages if LIBRARY_COMMAND.search(text)] == []


def test_options_become_flags():
    assert with_flags("`tile_um`, or the model's `mpp` (`replace`). It's `out`.") == (
        "--tile-um, or the model's --mpp (--replace). It's --out."
    )


@pytest.mark.parametrize(
    "message",
    [
        "It needs `coords`.",
        "Run `milscope up`.",
        "There is no file `mpp`.svs or a`mpp` or slides/`out`/a.svs.",
        "There is no model named 'my `model` 2'.",
        'The label "a `name` here" is unknown.',
    ],
)
def test_other_words_and_users_own_text_stay(message):
    assert with_flags(message) == message


def test_a_command_shows_flags_in_what_stops_it(tmp_path):
    printed = milscope(tmp_path, "predict", "a.svs", "--out", tmp_path, "--encoder", "uni", succeeds=False)

    assert "Leave out --encoder, --pooling and" in printed
