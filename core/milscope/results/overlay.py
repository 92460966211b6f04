"""A layer as transparent pixels, for any region at any zoom."""

import numpy as np
from imagecodecs import PNG, png_encode
from numpy.typing import NDArray
from PIL import Image

from milscope.geometry import Rect
from milscope.results.analysis import Analysis
from milscope.results.layers import Layer, layer_values
from milscope.results.scales import colorize


def render_overlay(analysis: Analysis, layer: Layer, region: Rect, size_px: tuple[int, int]) -> Image.Image:
    """RGBA pixels of `region`, which is counted from the origin of the slide's bounds.

    Where tiles overlap, or several share a pixel, values are averaged, and of their categories
    the most opaque is shown. Time and memory follow tiles plus pixels, not their product.
    """
    tiles, values = layer_values(analysis, layer)
    x, y = (tiles.corners_px - (region.x, region.y)).T
    seen = (x > -tiles.width_px) & (x < region.width) & (y > -tiles.height_px) & (y < region.height)
    values = values[seen]
    columns = _Axis(x[seen], tiles.width_px, region.width, size_px[0])
    rows = _Axis(y[seen], tiles.height_px, region.height, size_px[1])

    counts = _sum_over_cells(rows, columns, np.ones_like(values))
    if layer.scale == "categories":
        cells = np.zeros_like(counts)
        for stop in sorted(layer.stops, key=lambda stop: stop.alpha):
            cells[_sum_over_cells(rows, columns, 1.0 * (values == stop.value)) > 0] = stop.value
    else:
        cells = _sum_over_cells(rows, columns, values) / np.maximum(counts, 1)
    colors = colorize(cells, layer.scale, layer.stops)
    colors[counts == 0] = 0
    return Image.fromarray(colors.repeat(columns.cell_sizes_px, axis=1).repeat(rows.cell_sizes_px, axis=0))


def encode_png(image: Image.Image) -> bytes:
    """With one filter and run lengths only: a third of Pillow's time, for a file of the same size."""
    return bytes(png_encode(np.asarray(image), filter=PNG.FILTER.UP, strategy=PNG.STRATEGY.RLE))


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
