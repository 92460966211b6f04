"""Pictures of a layer over the tissue: with a title, legend and scale bar for a talk, or bare for a paper."""

import math
import textwrap
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from importlib.metadata import distribution
from itertools import accumulate, groupby

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor, ImageDraw, ImageFont

from milscope.geometry import Rect
from milscope.results.analysis import Analysis
from milscope.results.layers import Layer
from milscope.results.overlay import Recolor, encode_png, render_overlay, striped
from milscope.results.scales import Scale, Stop, colorize
from milscope.results.wording import (
    NO_CALL_CAUTION,
    TRAINED_ON_SLIDE,
    describe_chance,
    describe_model,
    describe_scope,
)
from milscope.schemas.result import Result
from milscope.schemas.slide import SlideInfo
from milscope.slides.display import render_region
from milscope.slides.slide import Slide

_MAP_PX = 900  # the longer side of the map, and the width of the text
_MARGIN_PX = 24
_HEADER_PX = 108
_LINE_PX = 26
_CAUTION_LINE_PX, _CAUTION_LETTERS = 18, 110
_LEGEND_PX = 560
_COMPRESSING_THREADS = 4
_RESEARCH_ONLY = "For research, not for diagnosis."
_LAYER_OPACITY = 0.8
_FONT = ("matplotlib", "matplotlib/mpl-data/fonts/ttf/DejaVuSans.ttf", 0)
_EAST_ASIAN_FONT = ("noto-cjk-sans-otc", "noto_cjk_sans_otc/NotoSansCJK-Regular.ttc", 2)  # its Chinese face
# Pale tissue lets the layer's colours stand out. Steps of four levels do not show, and shrink the file.
_PALE = [round(70 + level * 185 / 255) | 3 for level in range(256)]
_INK, _MUTED, _RULE, _GLASS, _CAUTION = "#16202a", "#566371", "#c9d0d8", "#f1f2f4", "#ffe9bf"


def read_tissue(slide: Slide, result: Result) -> Image.Image:
    """The whole slide at the size of the map."""
    return render_region(slide, result.slide.bounds, _map_size_px(result.slide))


def draw_picture(analysis: Analysis, layer: Layer, tissue: Image.Image | None, slide_name: str) -> bytes:
    """A PNG file. Without `tissue`, the layer lies on plain grey."""
    return draw_pictures(analysis, [layer], tissue, slide_name)[0]


def draw_pictures(
    analysis: Analysis, layers: Sequence[Layer], tissue: Image.Image | None, slide_name: str
) -> list[bytes]:
    """A PNG file for each layer. Tissue is slow to compress, so threads do that while the next is drawn."""
    size_px = _map_size_px(analysis.result.slide)
    backdrop = tissue.point(_PALE * 3) if tissue else None
    with ThreadPoolExecutor(_COMPRESSING_THREADS) as threads:
        pictures = (_draw(analysis, layer, backdrop, slide_name) for layer in layers)
        texts = (_metadata(analysis, layer, slide_name, size_px) for layer in layers)
        return list((threads.map if tissue else map)(encode_png, pictures, texts))


def draw_bare_picture(
    analysis: Analysis, layer: Layer, slide: Slide, slide_name: str, longest_px: int
) -> bytes:
    """A PNG file of the tissue and the layer alone. Its metadata has the names, the call and the scale."""
    info = analysis.result.slide
    size_px = _map_size_px(info, min(longest_px, max(info.bounds.width, info.bounds.height)))
    picture = render_region(slide, info.bounds, size_px).point(_PALE * 3)
    overlay = _overlay(analysis, layer, size_px, _faded)
    picture.paste(overlay, mask=overlay)
    return encode_png(picture, _metadata(analysis, layer, slide_name, size_px))


def _overlay(analysis: Analysis, layer: Layer, size_px: tuple[int, int], recolor: Recolor) -> Image.Image:
    bounds = analysis.result.slide.bounds
    return render_overlay(analysis, layer, Rect(0, 0, bounds.width, bounds.height), size_px, recolor)


def _faded(colors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.array(np.rint(colors * (1, 1, 1, _LAYER_OPACITY)), np.uint8)


def _on_glass(colors: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The colours as they look over plain grey. Blending them once is quicker than blending each pixel."""
    opacity = _faded(colors)[..., 3:] / 255
    return np.array(np.rint(opacity * colors + (1 - opacity) * (*ImageColor.getrgb(_GLASS), 255)), np.uint8)


def _metadata(
    analysis: Analysis, layer: Layer, slide_name: str, map_size_px: tuple[int, int]
) -> dict[str, str]:
    result = analysis.result
    texts = {
        "Title": layer.title,
        "Slide": slide_name,
        "Model": result.provenance.model,
        "Description": " ".join([f"{_describe_call(result)}.", *_cautions(analysis), layer.description]),
        "Disclaimer": _RESEARCH_ONLY,
    }
    if um_per_px := _um_per_px(result.slide, map_size_px):
        texts["Micrometres per pixel"] = f"{um_per_px:.5g}"
    return texts


def _draw(analysis: Analysis, layer: Layer, backdrop: Image.Image | None, slide_name: str) -> Image.Image:
    width_px, height_px = size_px = backdrop.size if backdrop else _map_size_px(analysis.result.slide)
    legend = (
        _category_legend(layer) if layer.scale == "categories" else _ramp_legend(layer.scale, layer.stops)
    )
    legend = _with_flaw_legend(legend, layer)
    cautions = [textwrap.wrap(caution, _CAUTION_LETTERS) for caution in _cautions(analysis)]
    caution_tops = [
        *accumulate((_CAUTION_LINE_PX * len(lines) + 14 for lines in cautions), initial=_HEADER_PX)
    ]
    left = _MARGIN_PX + (_MAP_PX - width_px) // 2
    top = caution_tops[-1]
    legend_top = top + height_px + 18
    footer_top = legend_top + legend.height + 6

    picture = Image.new("RGB", (_MAP_PX + 2 * _MARGIN_PX, footer_top + 34), "white")
    if backdrop:
        overlay = _overlay(analysis, layer, size_px, _faded)
        picture.paste(backdrop, (left, top))
        picture.paste(overlay, (left, top), overlay)
    else:
        picture.paste(_overlay(analysis, layer, size_px, _on_glass), (left, top))
    picture.paste(legend, (_MARGIN_PX, legend_top))
    draw = ImageDraw.Draw(picture)
    draw.rectangle((left - 1, top - 1, left + width_px, top + height_px), None, _RULE)
    for lines, y, next_y in zip(cautions, caution_tops, caution_tops[1:], strict=False):
        draw.rectangle((_MARGIN_PX, y - 4, _MARGIN_PX + _MAP_PX - 1, next_y - 10), _CAUTION)
        for index, line in enumerate(lines):
            _write(draw, (_MARGIN_PX + 8, y + 1 + index * _CAUTION_LINE_PX), line, 14, _INK, _MAP_PX - 16)
    _write(draw, (_MARGIN_PX, 20), layer.title, 22, _INK, _LEGEND_PX)
    _write(draw, (_MARGIN_PX + _MAP_PX, 25), _describe_call(analysis.result), 17, _INK, 320, align=1)
    model = f"Model: {describe_model(analysis.result)}"
    _write(draw, (_MARGIN_PX, 53), slide_name, 15, _INK, _LEGEND_PX)
    _write(draw, (_MARGIN_PX + _MAP_PX, 53), model, 15, _INK, 320, align=1)
    _write(draw, (_MARGIN_PX, 77), layer.description, 14, _MUTED, _MAP_PX)
    _write(draw, (_MARGIN_PX, footer_top), f"milscope. {_RESEARCH_ONLY}", 12, _MUTED, _MAP_PX)
    if um_per_px := _um_per_px(analysis.result.slide, size_px):
        _draw_scale_bar(draw, legend_top, um_per_px)

    return picture


def _describe_call(result: Result) -> str:
    if result.prediction is None:
        return "No call"
    if result.probabilities:
        return f"Call: {result.prediction} ({describe_chance(result.probabilities[result.prediction])})"
    if result.risk is not None:
        return f"{result.prediction.capitalize()} (hazard {math.exp(result.risk):.2f}×)"
    # A long heading is shortened here, so that the number is never what is cut off.
    return f"{_shortened(result.target or 'Estimate', 17, 220)}: {result.prediction}"


def _cautions(analysis: Analysis) -> list[str]:
    """The warnings that a picture repeats, because it is often shown without its result."""
    result = analysis.result
    no_call = [f"The model makes no call. {NO_CALL_CAUTION}"] if result.prediction is None else []
    repeated = {notice.code for notice in (TRAINED_ON_SLIDE, *analysis.card.doubts)}
    return [*no_call, *(it.message for it in result.warnings if it.code in repeated), *describe_scope(result)]


def _um_per_px(slide: SlideInfo, map_size_px: tuple[int, int]) -> float | None:
    return slide.bounds.width * slide.pixel_size.x_um / map_size_px[0] if slide.pixel_size else None


def _map_size_px(slide: SlideInfo, longest_px: int = _MAP_PX) -> tuple[int, int]:
    """The map's width and height. They keep the tissue's proportions, even if its pixels are not square."""
    stretch = slide.pixel_size.y_um / slide.pixel_size.x_um if slide.pixel_size else 1
    width, height = slide.bounds.width, slide.bounds.height * stretch
    scale = longest_px / max(width, height)
    return max(1, round(width * scale)), max(1, round(height * scale))


@lru_cache(16)
def _ramp_legend(scale: Scale, stops: tuple[Stop, ...]) -> Image.Image:
    width_px = 440
    space = np.geomspace if scale == "log" else np.linspace
    values = space(stops[0].value, stops[-1].value, width_px)
    ramp = Image.fromarray(colorize(np.tile(values, (16, 1)), scale, stops))
    legend = Image.new("RGB", (_LEGEND_PX, 46), "white")
    legend.paste(ramp, (0, 0), ramp)
    draw = ImageDraw.Draw(legend)
    draw.rectangle((0, 0, width_px - 1, 15), outline=_RULE)
    for stop in stops:
        x = int(np.abs(values - stop.value).argmin())
        draw.line((x, 16, x, 20), fill=_MUTED)
        _write(draw, (x, 23), stop.label, 14, _INK, 100, align=0.5 if x else 0)
    return legend


def _category_legend(layer: Layer) -> Image.Image:
    per_line = 3
    column_px = _LEGEND_PX // per_line
    stops = [stop for stop in layer.stops if stop not in layer.not_assessed.values()]
    lines = math.ceil(len(stops) / per_line)
    legend = Image.new("RGB", (_LEGEND_PX, max(46, lines * _LINE_PX)), "white")
    draw = ImageDraw.Draw(legend, "RGBA")
    for index, stop in enumerate(stops):
        x, y = index % per_line * column_px, index // per_line * _LINE_PX
        draw.rectangle((x, y, x + 16, y + 16), (*stop.rgb, round(255 * stop.alpha)), _MUTED)
        _write(draw, (x + 24, y), stop.label, 14, _INK, column_px - 32)
    return legend


def _with_flaw_legend(legend: Image.Image, layer: Layer) -> Image.Image:
    if not layer.not_assessed:
        return legend
    both, top = Image.new("RGB", (_MAP_PX, legend.height + _LINE_PX), "white"), legend.height + 2
    both.paste(legend)
    draw, x = ImageDraw.Draw(both), 112
    _write(draw, (0, top), "Not assessed:", 14, _INK, x)
    for stop in layer.not_assessed.values():
        both.paste(Image.fromarray(striped(stop, (17, 17))), (x, top))
        _write(draw, (x + 24, top), stop.label, 14, _INK, 300)
        x += 48 + _width_px(stop.label, 14)
    return both


def _draw_scale_bar(draw: ImageDraw.ImageDraw, top: int, um_per_px: float) -> None:
    longest_um = 220 * um_per_px
    decade = 10 ** math.floor(math.log10(longest_um))
    length_um = max(step * decade for step in (1, 2, 5) if step * decade <= longest_um)
    length_px, right = round(length_um / um_per_px), _MARGIN_PX + _MAP_PX
    draw.rectangle((right - length_px, top + 6, right - 1, top + 10), _INK)
    label = f"{length_um / 1000:g} mm" if length_um >= 1000 else f"{length_um:g} µm"
    _write(draw, (right - length_px // 2, top + 23), label, 14, _INK, 200, align=0.5)


def _write(
    draw: ImageDraw.ImageDraw,
    at: tuple[int, int],
    text: str,
    size_px: int,
    color: str,
    room_px: int,
    align: float = 0,  # the share of the text that lies left of `at`
) -> None:
    mask = _lettering(_shortened(text, size_px, room_px), size_px)
    draw.bitmap((at[0] - round(align * mask.width), at[1]), mask, color)


@lru_cache(256)
def _shortened(text: str, size_px: int, room_px: int) -> str:
    text = unicodedata.normalize("NFC", " ".join(text.split()))[:200]
    while _width_px(text, size_px) > room_px:
        text = text[:-2] + "…"
    return text


@lru_cache(256)
def _lettering(text: str, size_px: int) -> Image.Image:
    """The text as a mask. Most text is the same in every picture."""
    mask, x = Image.new("L", (_width_px(text, size_px), 2 * size_px)), 0.0
    for run, font in _runs(text, size_px):
        ImageDraw.Draw(mask).text((x, size_px - 1), run, 255, font, "ls")
        x += font.getlength(run)
    return mask


def _width_px(text: str, size_px: int) -> int:
    return math.ceil(sum(font.getlength(run) for run, font in _runs(text, size_px)))


def _runs(text: str, size_px: int) -> list[tuple[str, ImageFont.FreeTypeFont]]:
    """The text in pieces, each with the font that has its letters."""
    pieces = groupby(text, lambda letter: unicodedata.east_asian_width(letter) in ("W", "F", "H"))
    return [("".join(letters), _font(size_px, is_east_asian)) for is_east_asian, letters in pieces]


@cache
def _font(size_px: int, is_east_asian: bool) -> ImageFont.FreeTypeFont:
    # Pillow's own font has no µ or Greek. This finds matplotlib's without the cost of importing it.
    package, file, face = _EAST_ASIAN_FONT if is_east_asian else _FONT
    return ImageFont.truetype(str(distribution(package).locate_file(file)), size_px, face)
