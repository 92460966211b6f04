"""The folder of files that `predict` leaves for each slide, and that `export` adds to."""

from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

from PIL import Image

from milscope.errors import ErrorCode, MilscopeError
from milscope.results.analysis import Analysis
from milscope.results.file_names import file_name, remove_earlier_result
from milscope.results.layers import Layer, list_layers
from milscope.results.picture import draw_pictures, read_tissue
from milscope.results.qupath import regions_geojson, tiles_geojson
from milscope.results.tile_tables import tiles_csv
from milscope.slides.opening import open_slide
from milscope.storage.atomic import atomic_file, naming_a_full_disk

_THUMBNAIL = "thumbnail.jpg"  # lets `export` draw on the tissue without the slide


def write_outputs(analysis: Analysis, slide_path: Path | None, folder: Path) -> None:
    """Write the result and its tiles. With positions, add a picture of the first layer and of each branch."""
    result = analysis.result
    with open_slide(slide_path) if slide_path and result.has_positions else nullcontext() as slide:
        tissue = read_tissue(slide, result) if slide else None
    with naming_a_full_disk():
        folder.mkdir(parents=True, exist_ok=True)
        remove_earlier_result(folder)
        analysis.save(folder)
        _write_text(folder / "tiles.csv", tiles_csv(analysis))
        if tissue:
            tissue.save(folder / _THUMBNAIL, quality=90)
        if result.has_positions:
            layers = list_layers(result)
            branches = _in_maps_folder(layer for layer in layers if layer.branch)
            name = _slide_name(slide_path, folder)
            _write_pictures(analysis, {"heatmap.png": layers[0], **branches}, tissue, name, folder)


def write_exports(folder: Path, slide_path: Path | None = None) -> None:
    """Add the report to a folder that `write_outputs` filled and, with positions, GeoJSON and every layer."""
    from milscope.results.report import render_report  # Jinja is slow to import, and `predict` needs none

    if not (folder / "tiles.npz").is_file():
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"{folder} is not a folder that `milscope predict` wrote."
        )
    analysis = Analysis.load(folder)
    if slide_path:
        analysis.check_slide(slide_path)
    with open_slide(slide_path) if slide_path else nullcontext() as slide, naming_a_full_disk():
        tissue = read_tissue(slide, analysis.result) if slide else _stored_tissue(folder)
        name = _slide_name(slide_path, folder)
        _write_text(folder / "report.html", [render_report(analysis, name, tissue, slide)])
        if analysis.result.has_positions:
            _write_text(folder / "tiles.geojson", tiles_geojson(analysis, name))
            _write_text(folder / "regions.geojson", regions_geojson(analysis, name))
            _write_pictures(analysis, _in_maps_folder(list_layers(analysis.result)), tissue, name, folder)


def _slide_name(slide_path: Path | None, folder: Path) -> str:
    """The slide's file name or, without the slide, the name of the folder that was named after it."""
    return (slide_path.name if slide_path else folder.resolve().name).encode(errors="replace").decode()


def _stored_tissue(folder: Path) -> Image.Image | None:
    if not (folder / _THUMBNAIL).is_file():
        return None
    with Image.open(folder / _THUMBNAIL) as stored:
        return stored.copy()


def _in_maps_folder(layers: Iterable[Layer]) -> dict[str, Layer]:
    return {f"maps/{file_name(layer.name)}.png": layer for layer in layers}


def _write_pictures(
    analysis: Analysis,
    layers_by_file: dict[str, Layer],
    tissue: Image.Image | None,
    slide_name: str,
    folder: Path,
) -> None:
    (folder / "maps").mkdir(exist_ok=True)
    pictures = draw_pictures(analysis, list(layers_by_file.values()), tissue, slide_name)
    for name, picture in zip(layers_by_file, pictures, strict=True):
        (folder / name).write_bytes(picture)


def _write_text(path: Path, pieces: Iterable[str]) -> None:
    with atomic_file(path) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        file.writelines(pieces)
