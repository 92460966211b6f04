"""A layer as transparent pixels, for any region at any zoom."""

import struct
from collections.abc import Callable, Mapping
from io import BytesIO

import numpy as np
from imagecodecs import zlibng_encode
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from milscope.geometry import Rect, Tiles
from milscope.results.analysis import Analysis
from milscope.results.layers import Layer, layer_values, not_assessed_tiles
from milscope.results.scales import FLAW_STOPS, Scale, Stop, colorize

_STRIPE_PERIOD_PX = 8
_PNG_SIGNATURE, _PNG_UP_FILTER, _PNG_COLOR_TYPES = b"\x89PNG\r\n\x1a\n", 2, {"RGB": 2, "RGBA": 6}

Recolor = Callable[[NDArray[np.uint8]], NDArray[np.uint8]]  # RGBA to RGBA


def render_overlay(
    analysis: Analysis, layer: Layer, region: Rect, size_px: tuple[int, int], recolor: Recolor = np.asarray
) -> Image.Image:
    """RGBA pixels of `region`, which is counted from the origin of the slide's bounds.

    Where tiles overlap, or several share a pixel, values are averaged, and of their categories
    the most opaque is shown. Tissue that was not assessed is striped, on top of the rest. Time and memory
    grow with the number of tiles plus the number of pixels. `recolor` changes the colours before they
    are spread over the pixels.
    """
    tiles, values = layer_values(analysis, layer)
    is_assessed = analysis.is_assessed
    colors = _paint(
        tiles[is_assessed],
        values[is_assessed],
        layer.scale,
        layer.stops,
        region,
        size_px,
        recolor,
        layer.threshold,
    )
    for flaw, flawed in not_assessed_tiles(analysis).items():
        stop = FLAW_STOPS[flaw]
        marks = _paint(flawed, np.full(len(flawed), stop.value), "categories", (stop,), region, size_px)
        is_marked = marks[..., 3] > 0
        colors[is_marked] = striped(stop, size_px, recolor)[is_marked]
    return Image.fromarray(colors)


def striped(stop: Stop, size_px: tuple[int, int], recolor: Recolor = np.asarray) -> NDArray[np.uint8]:
    """RGBA pixels of the stop's colour, with paler stripes."""
    shades = np.array([(*stop.rgb, 255), (*((level + 255) // 2 for level in stop.rgb), 255)], np.uint8)
    # A large picture is shrunk to be shown, and fine stripes would then blur into a plain colour.
    steps = np.arange(sum(size_px)) // max(1, round(max(size_px) / 1000))
    diagonal = recolor(shades)[(steps % _STRIPE_PERIOD_PX >= _STRIPE_PERIOD_PX - 3).astype(int)]
    return sliding_window_view(diagonal, size_px[0], axis=0)[: size_px[1]].transpose(0, 2, 1)


def _paint(
    tiles: Tiles,
    values: NDArray[np.float64],
    scale: Scale,
    stops: tuple[Stop, ...],
    region: Rect,
    size_px: tuple[int, int],
    recolor: Recolor = np.asarray,
    threshold: float = 0,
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
    colors[(counts == 0) | (np.abs(cells) < threshold)] = 0
    return recolor(colors).repeat(columns.cell_sizes_px, axis=1).repeat(rows.cell_sizes_px, axis=0)


def encode_png(image: Image.Image, texts: Mapping[str, str] | None = None) -> bytes:
    """Return a PNG file, with `texts` as its metadata.

    The image is RGB or RGBA. Storing each row as its difference from the last, with zlib-ng's quick level,
    takes under a third of Pillow's time for a file of the same size.
    """
    rows = np.asarray(image).reshape(image.height, -1)
    filtered = np.empty((image.height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = _PNG_UP_FILTER, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    chunks, file = PngImagePlugin.PngInfo(), BytesIO()
    chunks.add(b"IHDR", struct.pack(">2I5B", *image.size, 8, _PNG_COLOR_TYPES[image.mode], 0, 0, 0))
    for keyword, text in (texts or {}).items():
        chunks.add_itxt(keyword, text)
    chunks.add(b"IDAT", bytes(zlibng_encode(filtered.tobytes(), level=2)))
    chunks.add(b"IEND", b"")
    for kind, content, _ in chunks.chunks:
        PngImagePlugin.putchunk(file, kind, content)
    return _PNG_SIGNATURE + file.getvalue()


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
