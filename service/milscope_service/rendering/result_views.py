"""Maps and exports of a result. These run in a decoder process, which imports highdicom only when asked."""

import gzip
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from pydantic_core import to_json

from milscope.results.analysis import Analysis
from milscope.results.layers import find_layer
from milscope.results.overlay import encode_png, render_overlay
from milscope.results.picture import draw_bare_picture, draw_picture, read_tissue
from milscope.results.report import render_report
from milscope.storage.atomic import naming_a_full_disk
from milscope_service.rendering import pyramid
from milscope_service.rendering.decoder_process import SlideFile, held_analysis, held_slide
from milscope_service.rendering.feature_views import ShownLayer

TextExport = Callable[[Analysis, str], Iterable[str]]  # takes the slide's name too


def descriptor(folder: Path, layer_name: str) -> bytes:
    result = held_analysis(folder).result
    find_layer(result, layer_name)
    return pyramid.describe(result.slide.bounds, "png")


def tile(folder: Path, layer_name: str, address: pyramid.TileAddress) -> bytes:
    analysis = held_analysis(folder)
    layer = find_layer(analysis.result, layer_name)
    overlay = render_overlay(analysis, layer, *pyramid.locate(analysis.result.slide.bounds, address))
    return encode_png(overlay)


def picture(folder: Path, slide_name: str, shown: ShownLayer, file: SlideFile) -> bytes:
    analysis, layer = shown.of(held_analysis(folder))
    return draw_picture(analysis, layer, read_tissue(held_slide(file), analysis.result), slide_name)


def report(folder: Path, slide_name: str, file: SlideFile) -> bytes:
    analysis, slide = held_analysis(folder), held_slide(file)
    return render_report(analysis, slide_name, read_tissue(slide, analysis.result), slide).encode()


def bare_picture(
    folder: Path, slide_name: str, shown: ShownLayer, file: SlideFile, longest_px: int
) -> Iterator[bytes]:
    analysis, layer = shown.of(held_analysis(folder))
    yield draw_bare_picture(analysis, layer, held_slide(file), slide_name, longest_px)


def named_result(folder: Path, slide_name: str) -> Iterator[bytes]:
    yield to_json(
        {"slide_name": slide_name, **held_analysis(folder).result.model_dump(mode="json")}, indent=2
    )


def text(folder: Path, slide_name: str, export: TextExport) -> Iterator[bytes]:
    return (piece.encode() for piece in export(held_analysis(folder), slide_name))


def write_export(pieces: Callable[[], Iterable[bytes]], path: Path, gzipped: bool) -> None:
    with naming_a_full_disk(), gzip.open(path, "wb", compresslevel=2) if gzipped else path.open("wb") as file:
        file.writelines(pieces())


def segmentation(folder: Path, slide_name: str, file: SlideFile) -> Iterator[bytes]:
    from milscope.dicom_export import writing

    yield writing.segmentation(held_analysis(folder), file.path)


def parametric_map(folder: Path, slide_name: str, file: SlideFile, layer_name: str) -> Iterator[bytes]:
    from milscope.dicom_export import writing

    yield writing.parametric_map(held_analysis(folder), file.path, layer_name)
