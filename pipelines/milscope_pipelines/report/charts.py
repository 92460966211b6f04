"""The report's charts, each an SVG picture in a data URL."""

import base64
import io
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from sklearn.metrics import roc_curve

from milscope_models.training.descent import LearningCurve
from milscope_pipelines.report.schema import Report

NAMES = {
    "acmil": "ACMIL",
    "targetedmil": "TargetedMIL",
    "linear": "Linear model",
    "probability": "Tile probability",
    "evidence": "Tile evidence",
    "attention": "Attention",
}
INK, MUTED, RULE = "#16202a", "#566371", "#dde2e8"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
UNIT_RANGE = (-0.02, 1.02)
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "text.parse_math": False,  # class names are the user's text
    "text.color": INK,
    "axes.labelcolor": MUTED,
    "axes.edgecolor": RULE,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eef1f4",
    "xtick.color": RULE,
    "ytick.color": RULE,
    "xtick.labelcolor": MUTED,
    "ytick.labelcolor": MUTED,
    "legend.edgecolor": "none",
    "legend.fontsize": 9,
}


def draw_charts(report: Report) -> dict[str, str]:
    charts: dict[str, str] = {}
    with matplotlib.rc_context(STYLE):
        if report.scores.auc:
            with _chart(charts, "roc", "False positive rate", "Sensitivity") as axes:
                _roc(axes, report)
        with _chart(charts, "calibration", "Predicted probability", "Share that came true") as axes:
            _calibration(axes, report)
        if report.attention:
            with _chart(charts, "attention", "Entropy (1 is even)", "Attention on the top 10 tiles") as axes:
                _attention(axes, report)
        if report.localisation:
            with _chart(charts, "froc", "False positives per slide", "Share of lesions found") as axes:
                _froc(axes, report)
        for head, curve in report.training.curves.items() if report.training else ():
            with _chart(charts, f"{head}_learning", "Epoch", "Loss", size=(3.1, 2.1)) as axes:
                _learning(axes, curve)
    return charts


@contextmanager
def _chart(
    charts: dict[str, str], name: str, x_title: str, y_title: str, size: tuple[float, float] = (4.6, 3.6)
) -> Iterator[Axes]:
    figure = Figure(figsize=size)
    # Fixed margins, in inches: an automatic layout draws the chart twice.
    figure.subplots_adjust(left=0.68 / size[0], bottom=0.5 / size[1], right=0.97, top=0.97)
    axes = figure.add_subplot(xlabel=x_title, ylabel=y_title)
    yield axes
    file = io.BytesIO()
    figure.savefig(file, format="svg", metadata={"Creator": None, "Date": None, "Format": None, "Type": None})
    charts[name] = "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _unit_square(axes: Axes) -> None:
    axes.plot((0, 1), (0, 1), color="#b4bcc6", linewidth=1, linestyle=(0, (4, 4)))
    axes.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)


def _roc(axes: Axes, report: Report) -> None:
    """With two classes, a curve for each head; with more, a curve for each class against the rest."""
    _unit_square(axes)
    positive, slides = report.calibration.of_class, report.slides

    def draw(name: str, head: str | None, title: str, colour: str, width: float) -> None:
        scores = [(slide.heads[head] if head else slide.probabilities)[name] for slide in slides]
        false_rate, true_rate, _ = roc_curve([slide.label == name for slide in slides], scores)
        axes.plot(false_rate, true_rate, color=colour, linewidth=width, label=title[:40])

    if positive is None:
        for (name, scores), colour in zip(report.classes.items(), cycle(COLOURS)):
            if scores.auc:
                draw(name, None, name, colour, 1.8)
    else:
        for head, colour in zip(report.heads if len(report.heads) > 1 else (), COLOURS, strict=False):
            draw(positive, head, f"{NAMES[head]} alone", colour, 1.2)
        draw(positive, None, "The model", INK, 2.2)
    axes.legend(loc="lower right")


def _calibration(axes: Axes, report: Report) -> None:
    _unit_square(axes)
    bins = report.calibration.bins
    axes.plot(
        [one.predicted for one in bins], [one.observed for one in bins], color=COLOURS[0], clip_on=False
    )
    for one in bins:
        disc = {"boxstyle": "circle,pad=0.3", "facecolor": COLOURS[0], "edgecolor": "white"}
        axes.text(
            one.predicted,
            one.observed,
            f"{one.slides}",
            color="white",
            size=8,
            ha="center",
            va="center",
            bbox=disc,
        )
    axes.set(xlim=(-0.05, 1.05), ylim=(-0.05, 1.05))


def _attention(axes: Axes, report: Report) -> None:
    for name, colour, marker in zip(report.classes, cycle(COLOURS), cycle("o^sDv")):
        slides = [slide for slide in report.slides if slide.label == name]
        entropies = [slide.attention_entropy or 0 for slide in slides]
        masses = [slide.top_10_attention or 0 for slide in slides]
        axes.plot(entropies, masses, marker, color=colour, alpha=0.65, markersize=5, mew=0, label=name[:40])
    axes.set(xlim=UNIT_RANGE, ylim=UNIT_RANGE)
    axes.legend(loc="lower left")


def _froc(axes: Axes, report: Report) -> None:
    for (kind, found), colour in zip(report.localisation.items(), (COLOURS[1], COLOURS[0]), strict=False):
        rates = list(found.sensitivities)
        axes.semilogx(rates, list(found.sensitivities.values()), "o-", color=colour, label=NAMES[kind])
        axes.set_xticks(rates, [f"{rate:g}" for rate in rates])
    axes.minorticks_off()
    axes.set_ylim(UNIT_RANGE)
    axes.legend(loc="best")


def _learning(axes: Axes, curve: LearningCurve) -> None:
    axes.plot(curve.epochs, curve.training_loss, color=COLOURS[0], label="Training")
    axes.plot(curve.epochs, curve.validation_loss, color=COLOURS[1], label="Held out")
    axes.legend()
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
