"""DICOM exports, read back with DCMTK, which shares no code with the libraries that write them."""

import base64
import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner
from pydicom import Dataset, dcmread
from pydicom.datadict import keyword_for_tag

from milscope.dicom_export.writing import parametric_map, segmentation
from milscope.geometry import Rect, Tiles
from milscope.results.analysis import Analysis
from milscope.schemas.assessment import Flaw
from milscope.schemas.base import Notice
from milscope.schemas.slide import SlideInfo
from milscope.slides.content import content_sha256, find_slides
from milscope_cli.main import main
from tests.core.results.analyses import make_analysis, number_analysis
from tests.core.slides.formats import write_dicom_series
from tests.core.slides.reading import refused

WIDTH_PX, HEIGHT_PX = 1203, 410
# Tiles of 4 × 10 px make a map that is wider than one frame. The last tile overhangs the slide.
TILES = Tiles(np.array([(0, 0), (8, 0), (40, 30), (1100, 200), (1200, 400)]), 4, 10)
CHANCES = [0.125, 0.75, 0.99, 0.25, 1.0]
FLAWS = np.array([Flaw.NONE, Flaw.NONE, Flaw.FOCUS, Flaw.NONE, Flaw.NONE], np.uint8)
INKED = (400, 100)
ORIENTATIONS = [[0, -1, 0, -1, 0, 0], [1, 0, 0, 0, 1, 0], [0.6, 0.8, 0, 0.8, -0.6, 0]]


def dataset(**values):
    made = Dataset()
    made.update(values)
    return made


def write_slide(folder, **tags):
    """Its pixels are not square, and its origin is not zero."""
    spacing = dataset(PixelSpacing=[0.0004, 0.001], SliceThickness=0.004)
    origin = dataset(XOffsetInSlideCoordinateSystem=23.5, YOffsetInSlideCoordinateSystem=51.25)
    tags = {
        "SharedFunctionalGroupsSequence": [dataset(PixelMeasuresSequence=[spacing])],
        "TotalPixelMatrixOriginSequence": [origin],
        "SpecificCharacterSet": "ISO_IR 100",
        "PatientName": "Müller^Test",
        "PatientID": "case-17",
    } | tags
    return write_dicom_series(folder, np.full((HEIGHT_PX, WIDTH_PX, 3), 243, np.uint8), 1.0, **tags)


def on(slide):
    info = SlideInfo(format="dicom", bounds=Rect(0, 0, WIDTH_PX, HEIGHT_PX), pixel_size=None)
    return {"slide": info, "slide_sha256": content_sha256(slide)}


def analysis_of(slide, tiles=TILES, **changes):
    return replace(make_analysis(tiles, CHANCES, inked_tiles=[INKED], **on(slide), **changes), flaws=FLAWS)


@pytest.fixture
def slide(tmp_path):
    return write_slide(tmp_path / "slide")


@pytest.fixture
def read(tmp_path):
    """Returns a file's attributes by keyword. Each is a list, or bytes."""
    if not shutil.which("dcm2json"):
        pytest.skip("needs DCMTK: apt-get install dcmtk")

    def by_keyword(item):
        def values(element):
            if "InlineBinary" in element:
                return base64.b64decode(element["InlineBinary"])
            return [by_keyword(it) if element["vr"] == "SQ" else it for it in element.get("Value", [])]

        return {keyword_for_tag(int(tag, 16)): values(element) for tag, element in item.items()}

    def read(content):
        (tmp_path / "read.dcm").write_bytes(content)
        command = ["dcm2json", tmp_path / "read.dcm"]
        return by_keyword(json.loads(subprocess.run(command, check=True, capture_output=True).stdout))

    return read


def planes(file):
    """The frames put together, as (segment, row, column)."""
    [rows], [columns] = file["Rows"], file["Columns"]
    [height], [width] = file["TotalPixelMatrixRows"], file["TotalPixelMatrixColumns"]
    assert file["DimensionOrganizationType"] == ["TILED_FULL"]
    if "FloatPixelData" in file:
        pixels = np.frombuffer(file["FloatPixelData"], "<f4")
    else:
        pixels = np.unpackbits(np.frombuffer(file["PixelData"], np.uint8), bitorder="little")
    down, across = -(-height // rows), -(-width // columns)
    frames = pixels.reshape(-1, down, across, rows, columns)
    return frames.swapaxes(2, 3).reshape(-1, down * rows, across * columns)[:, :height, :width]


def tile_corners(file, chosen, orientation=ORIENTATIONS[0]):
    """Follow the chosen pixels to the glass by the file's geometry, and from there to the slide's pixels."""
    [origin], [shared] = file["TotalPixelMatrixOriginSequence"], file["SharedFunctionalGroupsSequence"]
    origin_mm = np.array([origin[f"{axis}OffsetInSlideCoordinateSystem"][0] for axis in "XY"])
    spacing_mm = shared["PixelMeasuresSequence"][0]["PixelSpacing"][::-1]
    directions = np.reshape(file["ImageOrientationSlide"], (2, 3))[:, :2]
    centres_mm = origin_mm + np.argwhere(chosen)[:, ::-1] * spacing_mm @ directions
    centres_px = (centres_mm - (23.5, 51.25)) @ np.reshape(orientation, (2, 3))[:, :2].T / (0.001, 0.0004)
    return [tuple(corner) for corner in (centres_px + 0.5 - (2, 5)).round(3).tolist()]


def segments(file, **geometry):
    labels = [segment["SegmentLabel"][0] for segment in file["SegmentSequence"]]
    return {
        label: tile_corners(file, plane, **geometry)
        for label, plane in zip(labels, planes(file), strict=True)
    }


@pytest.mark.parametrize("orientation", ORIENTATIONS, ids=str)
def test_each_value_and_each_segment_lies_on_its_tile(tmp_path, read, orientation):
    slide = write_slide(tmp_path / "slide", ImageOrientationSlide=orientation)
    file = read(parametric_map(analysis_of(slide), slide, "prob_tumour"))
    [values] = planes(file)
    has_value = ~np.isnan(values)
    assert tile_corners(file, has_value, orientation) == [(0, 0), (8, 0), (1100, 200), (1200, 400)]
    assert values[has_value].tolist() == [0.125, 0.75, 0.25, 1.0]
    assert segments(read(segmentation(analysis_of(slide), slide)), orientation=orientation) == {
        "normal": [(0, 0), (1100, 200)],
        "tumour": [(8, 0), (1200, 400)],
        "Not assessed: out of focus": [(40, 30)],
        "Not assessed: under ink": [INKED],
    }


def test_exports_belong_to_the_slides_study_and_say_what_they_are(slide, read):
    source, analysis = dcmread(slide / "0.dcm"), analysis_of(slide)
    contents = segmentation(analysis, slide), parametric_map(analysis, slide, "attention")
    files = [read(content) for content in contents]
    for file in files:
        for name in ("StudyInstanceUID", "FrameOfReferenceUID", "PatientID"):
            assert file[name] == [source[name].value]
        assert file["PatientName"] == [{"Alphabetic": "Müller^Test"}]
        [series] = file["ReferencedSeriesSequence"]
        assert series["SeriesInstanceUID"] == [source.SeriesInstanceUID]
        assert series["ReferencedInstanceSequence"][0]["ReferencedSOPInstanceUID"] == [source.SOPInstanceUID]
        assert file["SeriesDescription"][0].startswith("Research only: ")
        assert "not for diagnosis. Result: tumour" in file["ImageComments"][0]
    assert [file["Modality"] for file in files] == [["SEG"], ["OT"]]
    assert files[0]["SOPInstanceUID"] != files[1]["SOPInstanceUID"]
    assert read(segmentation(analysis, slide))["SOPInstanceUID"] == files[0]["SOPInstanceUID"]


def test_no_call_shows_in_the_series_list_and_odd_class_names_stay_text(slide, read):
    reason = Notice(code="out_of_focus", message="It is blurred.")
    classes = ("a\\b", "Ü" * 40)
    analysis = analysis_of(slide, classes=classes, prediction=None, no_call=reason, warnings=[reason])
    file = read(segmentation(analysis, slide))
    assert file["SeriesDescription"][0].startswith("Research only, no call")
    assert "It is blurred." in file["ImageComments"][0]
    assert list(segments(file))[:2] == ["a b", "Ü" * 32]


def test_a_model_without_classes_gives_its_effects_and_the_tiles_analysed(slide, read):
    analysis = number_analysis(TILES, [-2, -1, 0, 1, 5], **on(slide))
    [values] = planes(read(parametric_map(analysis, slide, "effect")))
    assert values[~np.isnan(values)].tolist() == [-2, -1, 0, 1, 5]
    assert segments(read(segmentation(analysis, slide))) == {"analysed": list(map(tuple, TILES.corners_px))}


def test_a_real_slide_that_lacks_its_origin_and_its_patient_is_taken(shared_data, read):
    slide = shared_data / "scanner/camelyon-overview.dcm"
    info = SlideInfo(format="dicom", bounds=Rect(0, 0, 1152, 700), pixel_size=None)
    file = read(segmentation(make_analysis(TILES[:2], CHANCES[:2], slide=info), slide))
    assert planes(file).shape == (2, 70, 288)


def test_what_cannot_be_placed_is_refused(tmp_path, slide):
    with refused("unsupported_slide", "not of a DICOM slide"):
        segmentation(make_analysis(TILES, CHANCES), slide)
    with refused("unsupported_slide", "one grid"):
        segmentation(analysis_of(slide, replace(TILES, corners_px=TILES.corners_px + 1)), slide)
    with refused("invalid_input", "segmentation.dcm"):
        parametric_map(analysis_of(slide), slide, "label")
    loose = write_slide(tmp_path / "loose", FrameOfReferenceUID=None)
    with refused("unsupported_slide", "no FrameOfReferenceUID"):
        segmentation(analysis_of(loose), loose)


def test_the_command_exports_every_numeric_layer_of_the_right_slide_only(tmp_path, slide, monkeypatch):
    (folder := tmp_path / "result").mkdir()
    analysis_of(slide, branches=0).save(folder)

    def export(*options):
        return CliRunner().invoke(main, ["export", str(folder), "--dicom", *map(str, options)])

    assert "--slide" in export().output
    assert "is not the slide" in export("--slide", write_slide(tmp_path / "other")).output
    assert export("--slide", slide).exit_code == 0
    names = sorted(file.name for file in (folder / "dicom").iterdir())
    assert names == ["prob_normal.dcm", "prob_tumour.dcm", "segmentation.dcm"]

    # An archive hands out a slide with its results. They are not further slides.
    shutil.copytree(folder / "dicom", slide, dirs_exist_ok=True)
    assert find_slides(tmp_path) == [tmp_path / "other", slide]
    Analysis.load(folder).check_slide(slide)

    monkeypatch.delitem(sys.modules, "milscope.dicom_export.writing")
    monkeypatch.setitem(sys.modules, "highdicom", None)
    assert "pip install highdicom" in export("--slide", slide).output


def test_a_segmentation_has_the_empty_patient_orientation_that_the_standard_requires(slide, read):
    assert not read(segmentation(analysis_of(slide), slide))["PatientOrientation"]
