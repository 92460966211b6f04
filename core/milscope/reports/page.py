"""Draws report.html from a report's data. The page loads nothing."""

import base64
from collections.abc import Mapping

from jinja2 import Environment, PackageLoader, StrictUndefined

from milscope.reports import wording
from milscope.reports.schema import PageData, Report

FEW_SAMPLES = 20  # of one class, or with an event


def draw_page(report: Report, data: PageData, charts: Mapping[str, str]) -> str:
    """`charts` are SVG texts by name."""
    scores = report.scores
    counts = {name: own.slides for name, own in report.classes.items()} or (
        {f"{report.per}s": scores.samples} if scores.events is None else {"events": scores.events}
    )
    templates = Environment(
        loader=PackageLoader(__package__, "templates"), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        report=report,
        card=report.model,
        charts={name: data_url("svg+xml", svg.encode()) for name, svg in charts.items()},
        wording=wording,
        few={name: count for name, count in counts.items() if count < FEW_SAMPLES},
        slides={slide.slide: slide for slide in report.slides},
        **dict(data),
    )


def data_url(kind: str, picture: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(picture).decode()}"
