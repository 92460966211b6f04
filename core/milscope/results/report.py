"""One page about one slide, as a single HTML file that prints on A4 or Letter."""

from base64 import b64encode
from dataclasses import dataclass
from io import BytesIO

from jinja2 import Environment, PackageLoader, StrictUndefined
from PIL import Image

from milscope.geometry import Rect
from milscope.results import wording
from milscope.results.analysis import Analysis
from milscope.results.layers import Layer, layer_values, list_layers, strongest_tiles
from milscope.results.picture import draw_picture
from milscope.slides.display import render_region
from milscope.slides.slide import Slide

_GALLERY_TILES = 8
_GALLERY_TILE_PX = 192


@dataclass(frozen=True)
class _GalleryTile:
    url: str
    caption: str
    region: Rect


def render_report(analysis: Analysis, name: str, tissue: Image.Image | None, slide: Slide | None) -> str:
    """Return the page. It shows the strongest tiles only if `slide` is there to read them from."""
    result = analysis.result
    layer = list_layers(result)[0]
    has_values = result.has_positions and layer.scale != "categories"
    picture = draw_picture(analysis, layer, tissue, name) if result.has_positions else None
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined
    )
    return templates.get_template("report.html").render(
        name=name,
        result=result,
        card=analysis.card,
        layer=layer,
        figures=wording.describe_figures(result),
        caution=wording.NO_CALL_CAUTION if result.prediction is None else None,
        scope=wording.describe_scope(result),
        lesions=wording.shown_lesions(result),
        wording=wording,
        picture_url=picture and _data_url(picture, "png"),
        gallery=_gallery(analysis, layer, slide) if slide and has_values else [],
    )


def _gallery(analysis: Analysis, layer: Layer, slide: Slide) -> list[_GalleryTile]:
    _, values = layer_values(analysis, layer)
    tiles, gallery = analysis.tiles, []
    for index in strongest_tiles(analysis, layer, _GALLERY_TILES):
        x, y = tiles.corners_px[index].tolist()
        region, file = Rect(x, y, tiles.width_px, tiles.height_px), BytesIO()
        render_region(slide, region, (_GALLERY_TILE_PX, _GALLERY_TILE_PX)).save(file, "JPEG", quality=90)
        gallery.append(
            _GalleryTile(_data_url(file.getvalue(), "jpeg"), _caption(layer, values[index]), region)
        )
    return gallery


def _caption(layer: Layer, value: float) -> str:
    if layer.kind == "probability":
        return wording.describe_chance(value)
    return {"effect": f"{value:+.2f}", "attention": f"{value:.2f}×"}.get(layer.kind, f"{value:.2f}")


def _data_url(content: bytes, image_type: str) -> str:
    return f"data:image/{image_type};base64,{b64encode(content).decode()}"
