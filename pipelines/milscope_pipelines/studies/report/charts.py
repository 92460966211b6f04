"""The report's charts."""

import io
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.manifold import TSNE
from sklearn.metrics import roc_curve
from sklearn.preprocessing import scale

from milscope.reports.answers import BASELINE, MODEL
from milscope.reports.schema import CalibrationBin, Report, RiskGroups
from milscope.reports.wording import TITLES
from milscope.schemas.training import LearningCurve
from milscope_models.heads import HEADS
from milscope_pipelines.studies.scoring import Scored

INK, MUTED, RULE = "#16202a", "#566371", "#dde2e8"
# Okabe and Ito's colours, which stay apart for colour-blind readers.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
MARKERS = "o^sDv"
UNIT_RANGE = (-0.02, 1.02)
STYLE: dict[Any, Any] = {
    "font.size": 10,
    "svg.hashsalt": "milscope",  # the same figures give the same file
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
    "legend.edgecolor": RULE,  # a frame, so that its marks are not read as data
    "legend.fontsize": 9,
}
CHARTS = ("roc", "calibration", "scatter", "kaplan_meier", "slide_features", "attention", "froc")
CHART_FILES = [f"{name}.svg" for name in (*CHARTS, *(f"learning_{head}" for head in HEADS))]
FEWEST_MAPPED, MOST_MAPPED = 8, 1000  # samples in the map of slide features
GUIDE: dict[str, Any] = {"color": "#b4bcc6", "linewidth": 1, "linestyle": (0, (4, 4))}


def as_svg(draw: Callable[[Axes], None], size_inches: tuple[float, float] = (4.6, 3.6)) -> str:
    with matplotlib.rc_context(STYLE):
        figure = Figure(figsize=size_inches)
        # Fixed margins, in inches: an automatic layout draws the chart twice.
        figure.subplots_adjust(left=0.68 / size_inches[0], bottom=0.5 / size_inches[1], right=0.97, top=0.97)
        draw(figure.add_subplot())
        file = io.StringIO()
        figure.savefig(file, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return file.getvalue()


def short(text: str) -> str:
    """Shorten a user's text for a label. Pad a leading underscore, or matplotlib drops it from the legend."""
    return (" " if text.startswith("_") else "") + text[:40]


def draw_charts(report: Report, scored: Sequence[Scored]) -> dict[str, str]:
    """Draw each chart that the report has figures for, and return its SVG text by name."""
    drawings: dict[str, Callable[[Axes], None]] = {}
    if report.scores.auc:
        drawings["roc"] = partial(_roc, report=report, scored=scored)
    if report.calibration:
        drawings["calibration"] = partial(_calibration, bins=report.calibration.bins)
    if report.model.task == "number":
        drawings["scatter"] = partial(_scatter, target=report.model.target or "value", scored=scored)
    if report.risk_groups:
        drawings["kaplan_meier"] = partial(_kaplan_meier, groups=report.risk_groups, unit=report.model.target)
    if len(scored) >= FEWEST_MAPPED:
        drawings["slide_features"] = partial(_slide_features, report=report, scored=scored)
    if report.attention:
        drawings["attention"] = partial(_attention, report=report, scored=scored)
    if report.localisation:
        drawings["froc"] = partial(_froc, report=report)
    charts = {name: as_svg(draw) for name, draw in drawings.items()}
    for head, curve in report.training.curves.items() if report.training else ():
        charts[f"learning_{head}"] = as_svg(partial(_learning, curve=curve), (3.1, 2.1))
    return charts


def _unit_square(axes: Axes, x_title: str, y_title: str) -> None:
    axes.plot((0, 1), (0, 1), **GUIDE)
    axes.set(xlabel=x_title, ylabel=y_title, xlim=UNIT_RANGE, ylim=UNIT_RANGE)


def _roc(axes: Axes, report: Report, scored: Sequence[Scored]) -> None:
    """Draw ROC curves: the model's and the baseline's for two classes, or else one for each class."""
    _unit_square(axes, "False positive rate", "Sensitivity")
    answers = [sample.answer for sample in scored]

    def draw(name: str, who: str, title: str, colour: str, width: float) -> None:
        scores = [answer.outcomes[who].probabilities[name] for answer in answers]
        false_rate, true_rate, _ = roc_curve([answer.sample.target == name for answer in answers], scores)
        axes.plot(false_rate, true_rate, color=colour, linewidth=width, label=short(title))

    if positive := report.calibration and report.calibration.of_class:
        draw(positive, MODEL, "The model", COLOURS[0], 2.2)
        if report.comparison.baseline:
            draw(positive, BASELINE, "Linear baseline", MUTED, 1.2)
    else:
        for (name, scores), colour in zip(report.classes.items(), cycle(COLOURS)):
            if scores.auc:
                draw(name, MODEL, name, colour, 1.8)
    axes.legend(loc="lower right")


def _calibration(axes: Axes, bins: Sequence[CalibrationBin]) -> None:
    _unit_square(axes, "Predicted probability", "Share that came true")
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


def _scatter(axes: Axes, target: str, scored: Sequence[Scored]) -> None:
    points = np.array([(it.answer.sample.target, it.answer.outcomes[MODEL].value) for it in scored])
    ends = (points.min(), points.max())
    axes.plot(ends, ends, **GUIDE)
    axes.plot(*points.T, "o", color=COLOURS[0], alpha=0.55, markersize=4.5, mew=0)
    axes.set(xlabel=f"Recorded {short(target)}", ylabel=f"Predicted {short(target)}")


def _kaplan_meier(axes: Axes, groups: RiskGroups, unit: str | None) -> None:
    """Draw the survival curves, with a tick for each censored patient and the numbers at risk below."""
    last = max(curve.times[-1] for curve in groups.curves.values()) or 1
    ticks = [tick for tick in MaxNLocator(6).tick_values(0, last) if tick <= last]
    axes.set_position((0.2, 0.33, 0.77, 0.64))
    axes.set(xlabel=short(unit or "Time"), ylabel="Share with no event", xticks=ticks, ylim=UNIT_RANGE)
    write = partial(axes.text, transform=axes.get_xaxis_transform(), size=9, va="center")
    write(-0.29 * last, -0.27, "At risk", color=MUTED)
    axes.set_xlim(-0.03 * last, 1.03 * last)
    for line, (name, curve) in enumerate(groups.curves.items()):
        colour, height = COLOURS[name == "high risk"], -0.36 - 0.09 * line
        times, surviving = np.array(curve.times), np.array(curve.surviving)
        axes.step([0, *times], [1, *surviving], where="post", color=colour, label=name.capitalize())
        axes.plot(times[curve.censored], surviving[curve.censored], "|", color=colour, markersize=4, mew=0.6)
        write(-0.29 * last, height, name.capitalize(), color=colour)
        for tick in ticks:
            write(
                tick,
                height,
                f"{[*curve.at_risk, 0][np.searchsorted(times, tick)]}",
                color=colour,
                ha="center",
            )
    axes.legend(loc="best")


def _slide_features(axes: Axes, report: Report, scored: Sequence[Scored]) -> None:
    chosen = np.sort(np.random.default_rng(0).permutation(len(scored))[:MOST_MAPPED])
    shown = [scored[at] for at in chosen]
    features = scale(np.array([sample.slide_features for sample in shown], dtype=np.float64))
    embedding = TSNE(perplexity=min(30, len(shown) / 4), max_iter=500, angle=0.7, random_state=0)
    points = (
        embedding.fit_transform(features) if features.shape[1] > 1 and features.any() else features[:, [0, 0]]
    )
    _marks(axes, points, report, shown)
    axes.set(xlabel="t-SNE 1", ylabel="t-SNE 2", xticks=[], yticks=[])


def _attention(axes: Axes, report: Report, scored: Sequence[Scored]) -> None:
    scores = [sample.slides[0].score for sample in scored]
    _marks(axes, np.array([(it.attention_entropy, it.top_10_attention) for it in scores]), report, scored)
    axes.set(
        xlabel="Entropy (1 is even)", ylabel="Attention on the top 10 tiles", xlim=UNIT_RANGE, ylim=UNIT_RANGE
    )


def _marks(axes: Axes, points: NDArray[np.float64], report: Report, scored: Sequence[Scored]) -> None:
    """Plot one point for each sample, coloured by its class, its number, or whether it had the event."""
    targets = [sample.answer.sample.target for sample in scored]
    x, y = points.T
    size = 25 if len(points) < 300 else 12
    if report.model.task == "number":
        marks = axes.scatter(x, y, c=np.array(targets), s=size, alpha=0.8, linewidths=0)
        axes.figure.subplots_adjust(right=0.86)
        axes.figure.colorbar(marks, label=short(report.model.target or ""), fraction=0.06).ax.grid(False)
        return
    kinds = np.array([("censored", "event")[it[1]] if isinstance(it, tuple) else it for it in targets])
    for name, colour, marker in zip(
        report.model.classes or ("censored", "event"), cycle(COLOURS), cycle(MARKERS)
    ):
        own = kinds == name
        axes.scatter(
            x[own], y[own], c=colour, marker=marker, s=size, alpha=0.65, linewidths=0, label=short(name)
        )
    axes.legend(loc="best")


def _froc(axes: Axes, report: Report) -> None:
    for (kind, found), colour in zip(
        report.localisation.items(), (COLOURS[1], COLOURS[0], COLOURS[2]), strict=False
    ):
        rates = list(found.sensitivities)
        axes.semilogx(rates, list(found.sensitivities.values()), "o-", color=colour, label=TITLES[kind])
        axes.set_xticks(rates, [f"{rate:g}" for rate in rates])
    axes.minorticks_off()
    axes.set(xlabel="False positives per slide", ylabel="Share of lesions found", ylim=UNIT_RANGE)
    axes.legend(loc="best")


def _learning(axes: Axes, curve: LearningCurve) -> None:
    axes.plot(curve.epochs, curve.training_loss, color=MUTED, linewidth=1.2, label="Training")
    axes.plot(curve.epochs, curve.validation_loss, color=COLOURS[0], linewidth=1.5, label="Validation")
    kept = curve.validation_loss[curve.epochs.index(curve.chosen_epoch)]
    axes.plot(curve.chosen_epoch, kept, "o", color=INK, markersize=4.5, zorder=3)
    axes.set(xlabel="Epoch", ylabel="Loss")
    axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
    axes.yaxis.set_major_locator(MaxNLocator(4))
    axes.legend(loc="best")
