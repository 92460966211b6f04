"""The colours of every map: fixed, so that a colour means the same on every slide.

None is red, pink or purple, which H&E already is. The ramps rise in lightness, and the class
colours are Okabe and Ito's, so that both read with any colour vision.
"""

import colorsys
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
_CLASS_COLORS = ("#f0e442", "#0072b2", "#009e73", "#d55e00", "#56b4e9", "#e69f00", "#111111")
_NEGATIVE_COLOR = "#7f9aa8"
_GOLDEN_TURN = 0.381966  # steps of hue that never repeat


def class_stops(classes: list[str], negative_class: str | None) -> tuple[Stop, ...]:
    """One colour a class. The negative class is faint, so that the others stand out."""
    findings = [name for name in classes if name != negative_class]
    return tuple(
        Stop(value=index, color=_NEGATIVE_COLOR, alpha=0.35, label=name)
        if name == negative_class
        else Stop(value=index, color=_class_color(findings.index(name)), alpha=0.9, label=name)
        for index, name in enumerate(classes)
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


def _class_color(index: int) -> str:
    if index < len(_CLASS_COLORS):
        return _CLASS_COLORS[index]
    rgb = colorsys.hsv_to_rgb(index * _GOLDEN_TURN % 1, 0.8, 0.55 + 0.4 * (index % 2))
    return "#" + bytes(round(255 * channel) for channel in rgb).hex()
