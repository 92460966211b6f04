from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from milscope_cli.messages import echo
from milscope_cli.options import EXISTING, cohort_options, report_options, terminal_reporter

if TYPE_CHECKING:
    from milscope.cohorts.cohort_files import CohortFiles

COUNT = click.IntRange(min=1)
RATE = click.FloatRange(0, 1, min_open=True)


class Tuning(click.Option):
    """An option that takes its default from the field of the same name in TrainingOptions."""

    def get_default(self, ctx: click.Context, call: bool = True) -> Any:
        from milscope.schemas.training import TrainingOptions

        return TrainingOptions.model_fields[str(self.name)].default


@click.command()
@click.option("--name", required=True, help="The new model's name.")
@click.option("--negative-class", help="The class with no lesion. It adds TargetedMIL's tile probabilities.")
@click.option(
    "--classes", default="", show_default=False, help="The classes in order, as in benign,atypical,malignant."
)
@click.option(
    "--description", default="", show_default=False, help="A description to put on the model's card."
)
@click.option("--replace", is_flag=True, help="Replace a model of that name.")
@click.option("--folds", metavar="K|COLUMN", help="Cross-validate in K folds, or in those that COLUMN gives.")
@click.option(
    "--heads",
    default="",
    show_default=False,
    help="Any of acmil, targetedmil, abmil, clam, dsmil, transmil, max, mean and linear, with commas.",
)
@click.option(
    "--annotations", type=EXISTING, help="A folder of outlines, or a table of tile labels, to learn from too."
)
@report_options
@cohort_options
@click.option(
    "--seed",
    cls=Tuning,
    type=click.IntRange(0, 2**31),
    help="The random seed of the splits and the training.",
)
@click.option(
    "--recipe", cls=Tuning, type=click.Choice(["default", "paper"]), help="paper trains as the papers do."
)
@click.option(
    "--epochs", cls=Tuning, type=COUNT, help="How many epochs each head trains for.  [default: the recipe's]"
)
@click.option(
    "--attention", cls=Tuning, type=click.Choice(["gated", "multihead"]), help="ACMIL's kind of attention."
)
@click.option("--branches", cls=Tuning, type=click.IntRange(1, 64), help="ACMIL's attention branches.")
@click.option(
    "--top-k", cls=Tuning, type=click.IntRange(min=0), help="How many top tiles of a branch may be masked."
)
@click.option(
    "--mask-probability",
    cls=Tuning,
    type=click.FloatRange(0, 1),
    help="The chance that each of those tiles is masked.",
)
@click.option(
    "--diversity-weight",
    cls=Tuning,
    type=click.FloatRange(0, 1000),
    help="The weight of the loss that makes ACMIL's branches differ.",
)
@click.option("--acmil-epochs", cls=Tuning, type=COUNT, help="Overrides --epochs for ACMIL.")
@click.option("--acmil-learning-rate", cls=Tuning, type=RATE)
@click.option(
    "--members", cls=Tuning, type=click.IntRange(1, 64), help="TargetedMIL's scorers in each network."
)
@click.option("--targetedmil-epochs", cls=Tuning, type=COUNT, help="Overrides --epochs for TargetedMIL.")
@click.option("--targetedmil-learning-rate", cls=Tuning, type=RATE)
def train(
    files: "CohortFiles",
    name: str,
    negative_class: str | None,
    classes: str,
    description: str,
    replace: bool,
    heads: str,
    truth: Path | None,
    annotations: Path | None,
    out: Path | None,
    **tuning: Any,
) -> None:
    """Train a model on the slides of TABLE, and report how good it is.

    The table has the columns slide and label, and may have patient, split, site and mpp; the options pick
    others. By default tiles are 128 µm wide, and the encoder lunit-dino sees them at 224 px.
    Its licence rules out commercial use: for that, choose midnight on a GPU, or resnet18.
    """
    from milscope.schemas.training import TrainingOptions
    from milscope.settings import Settings
    from milscope_pipelines.arguments import checked
    from milscope_pipelines.studies.keywords import as_names
    from milscope_pipelines.studies.train import train_model
    from milscope_pipelines.studies.training_plan import TrainingRequest

    settings = Settings()
    request = TrainingRequest(
        files=files,
        name=name,
        options=checked(TrainingOptions, device=settings.device, heads=as_names(heads), **tuning),
        out=out,
        description=description,
        classes=as_names(classes),
        negative_class=negative_class,
        truth=truth,
        annotations=annotations,
        replace=replace,
    )
    with terminal_reporter() as reporter:
        written = train_model(settings, request, reporter)
    echo(f"{written}\nUse it: milscope predict SLIDE --model {name} --out results")
