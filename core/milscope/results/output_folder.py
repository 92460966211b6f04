"""The folder of files that `predict` leaves for each slide, and that `export` adds to."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from PIL import Image

from milscope.errors import ErrorCode, MilscopeError
from milscope.results.analysis import Analysis
from milscope.results.file_names import file_name
from milscope.results.layers import find_layer, list_layers
from milscope.results.picture import draw_picture, read_tissue
from milscope.results.previous_output import remove_earlier_result
from milscope.results.qupath import regions_geojson, tiles_geojson
from milscope.results.report import render_report
from milscope.results.tile_tables import tiles_csv
from milscope.slides.opening import open_slide
from milscope.storage.atomic import atomic_file, naming_a_full_disk

_THUMBNAIL = "thumbnail.jpg"  # lets `export` draw on the tissue without the slide


def write_outputs(analysis: Analysis, slide_path: Path | None, folder: Path) -> None:
    """Write the result, its tiles, a picture of the first layer and one of each branch."""
    result = analysis.result
    with open_slide(slide_path) if slide_path else nullcontext() as slide:
        tissue = read_tissue(slide, result) if slide else None
    with naming_a_full_disk():
        (folder / "maps").mkdir(parents=True, exist_ok=True)
        remove_earlier_result(folder)
        analysis.save(folder)
        _write_text(folder / "tiles.csv", tiles_csv(analysis))
        if tissue:
            tissue.save(folder / _THUMBNAIL, quality=90)
        (folder / "heatmap.png").write_bytes(draw_picture(analysis, list_layers(result)[0], tissue))
        for tile_map in analysis.maps:
            if tile_map.branch:
                _write_map(analysis, tile_map.name, tissue, folder)


def write_exports(folder: Path, slide_path: Path | None = None) -> None:
    """Add GeoJSON, the report and a picture of every layer to a folder that `write_outputs` filled."""
    if not (folder / "tiles.npz").is_file():
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"{folder} is not a folder that `milscope predict` wrote."
        )
    analysis = Analysis.load(folder)
    if slide_path:
        analysis.check_slide(slide_path)
    with open_slide(slide_path) if slide_path else nullcontext() as slide, naming_a_full_disk():
        tissue = read_tissue(slide, analysis.result) if slide else _stored_tissue(folder)
        _write_text(folder / "tiles.geojson", tiles_geojson(analysis))
        _write_text(folder / "regions.geojson", regions_geojson(analysis))
        _write_text(folder / "report.html", [render_report(analysis, folder.resolve().name, tissue, slide)])
        (folder / "maps").mkdir(exist_ok=True)
        for layer in list_layers(analysis.result):
            _write_map(analysis, layer.name, tissue, folder)


def _stored_tissue(folder: Path) -> Image.Image | None:
    if not (folder / _THUMBNAIL).is_file():
        return None
    with Image.open(folder / _THUMBNAIL) as stored:
        return stored.copy()


def _write_map(analysis: Analysis, layer_name: str, tissue: Image.Image | None, folder: Path) -> None:
    picture = draw_picture(analysis, find_layer(analysis.result, layer_name), tissue)
    (folder / "maps" / f"{file_name(layer_name)}.png").write_bytes(picture)


def _write_text(path: Path, pieces: Iterable[str]) -> None:
    with atomic_file(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)
