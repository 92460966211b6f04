"""A layer as transparent pixels, for any region at any zoom."""

from collections.abc import Mapping
from io import BytesIO

import numpy as np
from imagecodecs import PNG, png_encode
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from milscope.geometry import Rect, Tiles
from milscope.results.analysis import Analysis
from milscope.results.layers import Layer, layer_values, not_assessed_tiles
from milscope.results.scales import FLAW_STOPS, Scale, Stop, colorize

_STRIPE_PERIOD_PX = 8
_PNG_HEADER_BYTES = 33  # the signature and the IHDR chunk


def render_overlay(analysis: Analysis, layer: Layer, region: Rect, size_px: tuple[int, int]) -> Image.Image:
    """RGBA pixels of `region`, which is counted from the origin of the slide's bounds.

    Where tiles overlap, or several share a pixel, values are averaged, and of their categories
    the most opaque is shown. Tissue that was not assessed is striped, on top of the rest. Time and memory
    grow with the number of tiles plus the number of pixels.
    """
    tiles, values = layer_values(analysis, layer)
    is_assessed = analysis.is_assessed
    colors = _paint(tiles[is_assessed], values[is_assessed], layer.scale, layer.stops, region, size_px)
    for flaw, flawed in not_assessed_tiles(analysis).items():
        stop = FLAW_STOPS[flaw]
        marks = _paint(flawed, np.full(len(flawed), stop.value), "categories", (stop,), region, size_px)
        is_marked = marks[..., 3] > 0
        colors[is_marked] = striped(stop, size_px)[is_marked]
    return Image.fromarray(colors)


def striped(stop: Stop, size_px: tuple[int, int]) -> NDArray[np.uint8]:
    """RGBA pixels of the stop's colour, with paler stripes."""
    shades = np.array([(*stop.rgb, 255), (*((level + 255) // 2 for level in stop.rgb), 255)], np.uint8)
    diagonal = shades[(np.arange(sum(size_px)) % _STRIPE_PERIOD_PX >= _STRIPE_PERIOD_PX - 3).astype(int)]
    return sliding_window_view(diagonal, size_px[0], axis=0)[: size_px[1]].transpose(0, 2, 1)


def _paint(
    tiles: Tiles,
    values: NDArray[np.float64],
    scale: Scale,
    stops: tuple[Stop, ...],
    region: Rect,
    size_px: tuple[int, int],
) -> NDArray[np.uint8]:
    x, y = (tiles.corners_px - (region.x, region.y)).T
    seen = (x > -tiles.width_px) & (x < region.width) & (y > -tiles.height_px) & (y < region.height)
    values = values[seen]
    columns = _Axis(x[seen], tiles.width_px, region.width, size_px[0])
    rows = _Axis(y[seen], tiles.height_px, region.height, size_px[1])

    counts = _sum_over_cells(rows, columns, np.ones_like(values))
    if scale == "categories":
        stops = tuple(sorted(stops, key=lambda stop: stop.value))
        cells = np.zeros_like(counts)
        for stop in sorted(stops, key=lambda stop: stop.alpha):
            cells[_sum_over_cells(rows, columns, 1.0 * (values == stop.value)) > 0] = stop.value
    else:
        cells = _sum_over_cells(rows, columns, values) / np.maximum(counts, 1)
    colors = colorize(cells, scale, stops)
    colors[counts == 0] = 0
    return colors.repeat(columns.cell_sizes_px, axis=1).repeat(rows.cell_sizes_px, axis=0)


def encode_png(image: Image.Image, texts: Mapping[str, str] | None = None) -> bytes:
    """Return a PNG file, with `texts` as its metadata.

    One filter and run-length coding take a third of Pillow's time, for a file of the same size.
    """
    png = png_encode(np.asarray(image), filter=PNG.FILTER.UP, strategy=PNG.STRATEGY.RLE)
    metadata, chunks = PngImagePlugin.PngInfo(), BytesIO()
    for keyword, text in (texts or {}).items():
        metadata.add_itxt(keyword, text)
    for kind, content, _ in metadata.chunks:
        PngImagePlugin.putchunk(chunks, kind, content)
    return b"".join((png[:_PNG_HEADER_BYTES], chunks.getvalue(), png[_PNG_HEADER_BYTES:]))


class _Axis:
    """One axis of the picture, cut into cells at the pixels where a tile starts or stops."""

    def __init__(self, corners: NDArray[np.int64], footprint: int, extent: int, size_px: int) -> None:
        scale = size_px / extent
        if footprint * scale >= 1:  # the pixels whose centres a tile covers
            starts, stops = np.floor(corners * scale + 0.5), np.floor((corners + footprint) * scale + 0.5)
        else:  # the pixel under its centre, so that no tile vanishes
            starts = np.floor((corners + footprint / 2) * scale)
            stops = starts + 1
        edges, cells = np.unique(np.r_[0, size_px, starts, stops].clip(0, size_px), return_inverse=True)
        self.first_cells, self.end_cells = cells[2:].reshape(2, -1)
        self.cell_sizes_px = np.diff(edges).astype(int)


def _sum_over_cells(rows: _Axis, columns: _Axis, weights: NDArray[np.float64]) -> NDArray[np.float64]:
    """The sum of the weights of the tiles over each cell: mark each tile's corners, then integrate."""
    marks = np.zeros((len(rows.cell_sizes_px) + 1, len(columns.cell_sizes_px) + 1))
    np.add.at(marks, (rows.first_cells, columns.first_cells), weights)
    np.add.at(marks, (rows.first_cells, columns.end_cells), -weights)
    np.add.at(marks, (rows.end_cells, columns.first_cells), -weights)
    np.add.at(marks, (rows.end_cells, columns.end_cells), weights)
    return marks.cumsum(axis=0).cumsum(axis=1)[:-1, :-1]
