import inspect
import pickle
from typing import get_args, get_type_hints

import click
import pytest
from click.testing import CliRunner

import milscope
from milscope.progress import Reporter
from milscope.schemas import studies
from milscope.storage.data_folder import DataFolder
from milscope.storage.model_store import ModelStore
from milscope_cli.commands.models import models
from milscope_cli.main import main


@pytest.mark.parametrize("name", ["predict", "embed", "train", "evaluate", "distil"])
def test_every_option_of_a_command_is_a_keyword_of_its_function(name):
    group = models if name == "distil" else main
    function, command = getattr(milscope, name), group.get_command(click.Context(group), name)
    *named, rest = inspect.signature(function).parameters
    if name in ("predict", "embed"):
        further = get_type_hints(*get_args(get_type_hints(function)[rest]))
    else:
        further = [
            *getattr(studies, f"{name.title()}Options").model_fields,
            "slide_table",
            "slides",
            "features",
        ]

    flags = {option.opts[0] for option in command.params if isinstance(option, click.Option)}

    assert flags <= {"--" + keyword.replace("_", "-") for keyword in (*named, *further)}


def test_train_reports_to_a_log_and_evaluate_keeps_a_model_that_is_removed(tables, data_dir, tmp_path):
    options = ["--name", "passing", "--heads", "linear", "--folds", "2", "--out", str(tmp_path / "training")]
    logged = (
        CliRunner(catch_exceptions=False).invoke(main, ["train", str(tables / "labels.csv"), *options]).stderr
    )
    assert "opening feature files 0/16\n" in logged
    assert "training linear" in logged
    store = ModelStore(DataFolder(data_dir))
    weights_sha256, removals = store.card("passing").weights_sha256, [lambda: store.remove("passing")]

    evaluated = milscope.evaluate(
        tables / "other-hospital.csv",
        model="passing",
        out=tmp_path / "test",
        progress=Reporter(lambda *_: removals and removals.pop()()),
    )

    assert "passing" not in store.names()
    assert evaluated.report.model.weights_sha256 == weights_sha256
    assert evaluated.predictions.prediction.tolist() == list("ab" * 8)


def test_a_refused_tables_problems_are_items_with_their_rows(slides, no_slide, tmp_path):
    table = tmp_path / "labels.csv"
    table.write_text(f"slide,label\n{slides[0]},normal\nabsent.svs,tumour\nnotes.svs,tumour\n")

    with pytest.raises(milscope.MilscopeError) as refusal:
        milscope.evaluate(table, out=tmp_path / "report")

    problems = pickle.loads(pickle.dumps(refusal.value)).problems
    assert [(problem.code, problem.subject.row, problem.subject.slide) for problem in problems] == [
        ("not_found", 3, "absent.svs"),
        ("unsupported_slide", 4, "notes.svs"),
    ]
    assert f"absent.svs (row 3): not_found: {problems[0].message}" in refusal.value.message
