"""A result as DICOM, through highdicom: a parametric map of a layer, and a segmentation of the tiles."""

import io
import re
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from pydicom import Dataset
from pydicom.sr.codedict import codes
from pydicom.uid import generate_uid

from milscope.dicom_export.placement import DicomPlacement, check_is_dicom
from milscope.errors import ErrorCode, MilscopeError, optional_import
from milscope.results.analysis import Analysis
from milscope.results.file_names import file_name
from milscope.results.layers import Layer, find_layer, layer_values, list_layers, not_assessed_tiles
from milscope.results.scales import ASSESSED_STOP, FLAW_STOPS
from milscope.results.wording import NO_CALL_CAUTION, describe_figures, describe_scope
from milscope.storage.atomic import atomic_file, naming_a_full_disk

with optional_import("highdicom", "Exporting DICOM", ErrorCode.INVALID_INPUT):
    import highdicom as hd

_FRAME_PX = 256
_FIRST_SERIES_NUMBER = 9000  # so that viewers list the results after the scans
_RESEARCH_ONLY = "Research only, not for diagnosis"


def write_dicom_exports(result_folder: Path, slide_path: Path) -> Path:
    """Write the segmentation and a map of each numeric layer into `dicom/`, and return that folder."""
    analysis, folder = Analysis.load(result_folder), result_folder / "dicom"
    check_is_dicom(analysis)
    analysis.check_slide(slide_path)
    contents = {"segmentation": segmentation(analysis, slide_path)}
    for layer in list_layers(analysis.result):
        if layer.scale != "categories":
            contents[file_name(layer.name)] = parametric_map(analysis, slide_path, layer.name)
    with naming_a_full_disk():
        folder.mkdir(exist_ok=True)
    for name, content in contents.items():
        with atomic_file(folder / f"{name}.dcm") as partial:
            partial.write_bytes(content)
    return folder


def parametric_map(analysis: Analysis, slide_path: Path, layer_name: str) -> bytes:
    """Return a layer's values in its own unit. Glass and tissue that was not assessed are NaN."""
    check_is_dicom(analysis)
    layer = find_layer(analysis.result, layer_name)
    if layer.scale == "categories":
        raise MilscopeError(
            ErrorCode.INVALID_INPUT, f"The layer {layer.name} holds no numbers. It is in segmentation.dcm."
        )
    placement = DicomPlacement.of(analysis, slide_path)
    tiles, values = layer_values(analysis, layer)
    image = np.full(placement.shape, np.nan, np.float32)
    placement.paint(image, tiles, np.where(analysis.is_assessed, values, np.nan))
    low, high = layer.stops[0].value if layer.scale == "linear" else 0, layer.stops[-1].value
    mapping = hd.pm.RealWorldValueMapping(
        lut_label=_text(layer.kind, 16),
        lut_explanation=_text(f"{layer.title} ({layer.unit})"),
        unit=codes.UCUM.NoUnits,
        value_range=(float(min(low, values.min())), float(max(high, values.max()))),
        slope=1,
        intercept=0,
    )
    with warnings.catch_warnings(action="ignore"):  # about the slide's own header
        dataset = hd.pm.ParametricMap(
            pixel_array=image,
            contains_recognizable_visual_features=False,
            real_world_value_mappings=[mapping],
            voi_lut_transformations=[
                hd.VOILUTTransformation((low + high) / 2, high - low, None, "LINEAR_EXACT")
            ],
            **_common(analysis, placement, layer),
        )
        return _finished(dataset, analysis, layer.title, layer.description)


def segmentation(analysis: Analysis, slide_path: Path) -> bytes:
    """Return a segment for each class of tile, and one for each reason why tissue was not assessed."""
    check_is_dicom(analysis)
    placement, made = DicomPlacement.of(analysis, slide_path), analysis.result.provenance
    layer = next(each for each in list_layers(analysis.result) if each.scale == "categories")
    tiles, values = layer_values(analysis, layer)
    # A model that gives tiles no class has one segment of all that it analysed.
    stops = [ASSESSED_STOP] if layer.kind == "tiles" else layer.stops
    segments = [(stop.label, stop, tiles[values == stop.value]) for stop in stops]
    for flaw, flawed in not_assessed_tiles(analysis).items():
        segments.append((f"Not assessed: {FLAW_STOPS[flaw].label}", FLAW_STOPS[flaw], flawed))
    algorithm = hd.AlgorithmIdentificationSequence(
        _text(made.model), codes.cid7162.ArtificialIntelligence, made.weights_sha256, source="milscope"
    )
    image, descriptions = np.zeros(placement.shape, np.uint16), []
    for number, (label, stop, members) in enumerate(segments, start=1):
        placement.paint(image, members, number)
        descriptions.append(
            hd.seg.SegmentDescription(
                segment_number=number,
                segment_label=_text(label),
                # A class's name is free text, so no code for a diagnosis can be given.
                segmented_property_category=codes.SCT.Tissue,
                segmented_property_type=codes.SCT.Tissue,
                algorithm_type="AUTOMATIC",
                algorithm_identification=algorithm,
                display_color=hd.color.CIELabColor.from_rgb(*stop.rgb),
            )
        )
    with warnings.catch_warnings(action="ignore"):
        dataset = hd.seg.Segmentation(
            pixel_array=image,
            segmentation_type="BINARY",
            segment_descriptions=descriptions,
            omit_empty_frames=False,
            **_common(analysis, placement, layer),
        )
        return _finished(dataset, analysis, layer.title, layer.description)


def _common(analysis: Analysis, placement: DicomPlacement, layer: Layer) -> dict[str, Any]:
    """Return the arguments that both kinds share.

    The UIDs follow from the result, so an archive that is sent an export twice keeps one.
    """
    identity = [analysis.result.model_dump_json(), layer.name, version("milscope")]
    across_mm, down_mm = placement.tile_mm
    measures = placement.source.SharedFunctionalGroupsSequence[0].PixelMeasuresSequence[0]
    return {
        "source_images": [placement.source],
        "series_instance_uid": generate_uid(entropy_srcs=["series", *identity]),
        "sop_instance_uid": generate_uid(entropy_srcs=["instance", *identity]),
        "series_number": _FIRST_SERIES_NUMBER + list_layers(analysis.result).index(layer),
        "instance_number": 1,
        "manufacturer": "milscope",
        "manufacturer_model_name": _text(analysis.result.provenance.model),
        "software_versions": analysis.result.provenance.version,
        "device_serial_number": analysis.result.provenance.weights_sha256,
        "content_label": "MILSCOPE",
        "content_description": _RESEARCH_ONLY,
        "pixel_measures": hd.PixelMeasuresSequence(
            (down_mm, across_mm), measures.get("SliceThickness") or 0.001
        ),
        "plane_orientation": hd.PlaneOrientationSequence("SLIDE", placement.source.ImageOrientationSlide),
        "plane_positions": [hd.PlanePositionSequence("SLIDE", placement.first_centre_mm, (1, 1))],
        "tile_pixel_array": True,
        "tile_size": (_FRAME_PX, _FRAME_PX),
        "dimension_organization_type": "TILED_FULL",
    }


def _finished(dataset: Dataset, analysis: Analysis, title: str, description: str) -> bytes:
    """Add the descriptions that a viewer shows, and encode the file."""
    result = analysis.result
    dataset.SpecificCharacterSet = "ISO_IR 192"  # UTF-8
    dataset.SeriesDescription = _text(f"Research only{', no call' if result.no_call else ''}: {title}")
    dataset.PatientOrientation = ""  # required, and empty for a slide
    dataset.ContentQualification = "RESEARCH"
    call = (
        f"No call. {NO_CALL_CAUTION}"
        if result.no_call
        else f"Result: {result.prediction} ({describe_figures(result)})."
    )
    sentences = [f"{_RESEARCH_ONLY}.", call, description, *describe_scope(result)]
    dataset.ImageComments = _text(" ".join([*sentences, *(each.message for each in result.warnings)]), 10_000)
    file = io.BytesIO()
    dataset.save_as(file)
    return file.getvalue()


def _text(text: str, longest_bytes: int = 64) -> str:
    """Fit users' text into a DICOM string, where a backslash would start another value."""
    return re.sub(r"[\\\x00-\x1f]", " ", text).encode()[:longest_bytes].decode(errors="ignore")
