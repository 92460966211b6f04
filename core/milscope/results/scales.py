"""The colours of every map: fixed, so that a colour means the same on every slide.

None is red, pink or purple, which H&E already is. The ramps rise in lightness, and the class
colours are Okabe and Ito's, so that both read with any colour vision.
"""

import colorsys
import re
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from milscope.schemas.assessment import CAUSE_WORDS, CAUSES, Flaw
from milscope.schemas.base import Schema

Scale = Literal["linear", "log", "categories"]


class Stop(Schema):
    """A colour of a scale, and a tick of its legend."""

    value: float
    color: str
    alpha: float
    label: str

    @property
    def rgb(self) -> tuple[int, ...]:
        return tuple(bytes.fromhex(self.color.removeprefix("#")))


SCORE_STOPS = (
    Stop(value=0, color="#14506b", alpha=0, label="0"),
    Stop(value=0.25, color="#12808a", alpha=0.3, label="0.25"),
    Stop(value=0.5, color="#1fb273", alpha=0.75, label="0.5"),
    Stop(value=0.75, color="#8fdc3c", alpha=0.92, label="0.75"),
    Stop(value=1, color="#ffee1f", alpha=1, label="1"),
)
# The scores of a class such as normal or benign, which must not look like a finding.
HARMLESS_SCORE_STOPS = (
    Stop(value=0, color="#1d2b36", alpha=0, label="0"),
    Stop(value=0.25, color="#36505f", alpha=0.3, label="0.25"),
    Stop(value=0.5, color="#4f7286", alpha=0.75, label="0.5"),
    Stop(value=0.75, color="#6b93a9", alpha=0.92, label="0.75"),
    Stop(value=1, color="#8db4c9", alpha=1, label="1"),
)
LIKENESS_STOPS = (
    Stop(value=0, color="#3d1d00", alpha=0, label="0 (average)"),
    Stop(value=0.25, color="#8a4500", alpha=0.2, label="0.25"),
    Stop(value=0.5, color="#e06c00", alpha=0.85, label="0.5"),
    Stop(value=0.75, color="#ff9a00", alpha=1, label="0.75"),
    Stop(value=1, color="#ffc566", alpha=1, label="1 (same)"),
)
ATTENTION_STOPS = (
    Stop(value=0.25, color="#0a2f6b", alpha=0, label="¼×"),
    Stop(value=1, color="#0b4fa8", alpha=0.3, label="1× (even)"),
    Stop(value=4, color="#0a8fe0", alpha=0.8, label="4×"),
    Stop(value=16, color="#10cdf0", alpha=0.95, label="16×"),
    Stop(value=64, color="#7dfff0", alpha=1, label="64×"),
)
# Blue pulls the figure down and amber pulls it up. A tile that does neither is clear.
EFFECT_STOPS = (
    Stop(value=-3, color="#083d9c", alpha=1, label="-3 (lower)"),
    Stop(value=-1.5, color="#2a8fe0", alpha=0.75, label="-1.5"),
    Stop(value=0, color="#b9c2c9", alpha=0, label="0"),
    Stop(value=1.5, color="#f2a007", alpha=0.75, label="+1.5"),
    Stop(value=3, color="#ffe11f", alpha=1, label="+3 (higher)"),
)
ASSESSED_STOP = Stop(value=Flaw.NONE, color="#009e73", alpha=0.5, label="analysed")
# Dull, and drawn with stripes, so that none passes for a finding.
_FLAW_COLORS = {
    Flaw.FOCUS: "#66717c",
    Flaw.INK: "#7a4a1d",
    Flaw.UNREADABLE: "#111111",
    Flaw.UNFAMILIAR: "#27477d",
}
FLAW_STOPS = {
    flaw: Stop(value=flaw, color=color, alpha=1, label=CAUSE_WORDS[CAUSES[flaw]])
    for flaw, color in _FLAW_COLORS.items()
}
_TUMOUR_COLOR = "#f0e442"
_CLASS_COLORS = ("#d55e00", "#0072b2", "#009e73", "#e69f00", "#56b4e9", "#111111")
_NEGATIVE_COLOR = "#7f9aa8"
_HARMLESS_COLORS = (_NEGATIVE_COLOR, "#3f6e8c", "#a9c7c0", "#4d5a63")
_GOLDEN_TURN = 0.381966  # steps of hue that never repeat
_TUMOUR_NAME = re.compile("tumou?r|malign|cancer|carcinoma|metasta|invasive|positive", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"(?<![a-z])(normal|benign|healthy|negative|(no|non|not)[ _-]*(tumou?r|malign|cancer|metasta))"
    r"|(tumou?r|cancer)[ _-]*free",
    re.IGNORECASE,
)


def is_harmless(class_name: str, negative_class: str | None) -> bool:
    """Whether this is the model's negative class, or has a name such as normal or benign."""
    return class_name == negative_class or bool(_HARMLESS_NAME.search(class_name))


def class_stops(classes: list[str], negative_class: str | None) -> tuple[Stop, ...]:
    """One colour a class. Harmless classes are grey and faint, and only a name for tumour gets yellow."""
    harmless = [name for name in classes if is_harmless(name, negative_class)]
    harmless.sort(key=lambda name: name != negative_class)
    greys = dict(zip(harmless, _HARMLESS_COLORS, strict=False))
    findings = [name for name in classes if name not in greys]
    tumour = next((name for name in findings if name not in harmless and _TUMOUR_NAME.search(name)), None)
    others = [name for name in findings if name != tumour]
    colors = greys | {name: _category_color(index) for index, name in enumerate(others)}
    return tuple(
        Stop(
            value=index,
            color=colors.get(name, _TUMOUR_COLOR),
            alpha=0.35 if name in greys else 0.9,
            label=name,
        )
        for index, name in enumerate(classes)
    )


def branch_stops(branch_count: int) -> tuple[Stop, ...]:
    """A faint grey at 0, for no branch, and then a colour for each branch by its number."""
    return (
        Stop(value=0, color=_NEGATIVE_COLOR, alpha=0.35, label="none"),
        *(
            Stop(value=number, color=_category_color(number - 1), alpha=0.9, label=f"branch {number}")
            for number in range(1, branch_count + 1)
        ),
    )


def colorize(values: NDArray[np.float64], scale: Scale, stops: tuple[Stop, ...]) -> NDArray[np.uint8]:
    """RGBA, on a new last axis. Values past either end take that end's colour."""
    positions = np.array([stop.value for stop in stops])
    if scale == "log":
        values, positions = np.log(np.maximum(values, positions[0])), np.log(positions)
    channels = np.array([(*stop.rgb, 255 * stop.alpha) for stop in stops]).T
    return np.stack(
        [np.interp(values, positions, channel).round().astype(np.uint8) for channel in channels], -1
    )


def _category_color(index: int) -> str:
    """One of any number of distinct colours, none of them tumour's yellow."""
    if index < len(_CLASS_COLORS):
        return _CLASS_COLORS[index]
    hue = 0.25 + 0.8 * (index * _GOLDEN_TURN % 1)  # yellow lies between 0.05 and 0.25
    rgb = colorsys.hsv_to_rgb(hue % 1, 0.8, 0.55 + 0.4 * (index % 2))
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()
