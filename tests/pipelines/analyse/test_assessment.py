"""Tissue that is not assessed, from a slide's pixels to its result and exports."""

import csv
import json
from collections import Counter

import numpy as np
import pytest

from milscope.cohorts.feature_sources import FeatureSource
from milscope.geometry import Rect
from milscope.results.analysis import Analysis
from milscope.results.layers import list_layers
from milscope.results.output_folder import write_outputs
from milscope.results.overlay import render_overlay
from milscope.results.qupath import regions_geojson, tiles_geojson
from milscope.results.report import render_report
from milscope.results.scales import FLAW_STOPS
from milscope.results.summary_csv import SummaryRow, write_summary
from milscope.schemas.assessment import Flaw
from milscope.schemas.feature_options import FeatureOptions
from milscope_pipelines.analyse.analyser import Analyser
from milscope_pipelines.analyse.requests import AnalysisRequest
from milscope_pipelines.features.files.reading import FeatureFile
from milscope_pipelines.features.files.writing import write_trident
from tests.drawing import blurred, draw_tissue, write_svs

TILE_MM2 = 0.064**2


@pytest.fixture(scope="module")
def flawed_slide(tmp_path_factory):
    """Tissue of 12 × 8 tiles: 6 are blurred, 4 under a red dot, and 16 under a green stroke."""
    pixels = draw_tissue(896, 768, tissue=(64, 128, 768, 512), grain_px=4)
    pixels[128:256, 64:256] = blurred(pixels[128:256, 64:256], 6)
    pixels[448:576, 128:256] = pixels[448:576, 128:256] * (0.9, 0.25, 0.3)
    pixels[:, 512:640] = pixels[:, 512:640] * (0.15, 0.6, 0.35)
    return write_svs(tmp_path_factory.mktemp("flawed") / "flawed.svs", pixels)


@pytest.fixture(scope="module")
def folder(_settings, flawed_slide):
    analysis = Analyser(_settings).analyse(AnalysisRequest(flawed_slide, "tiny"))
    write_outputs(analysis, flawed_slide, flawed_slide.parent / "out")
    return flawed_slide.parent / "out"


@pytest.fixture(scope="module")
def analysis(folder):
    return Analysis.load(folder)


def rows_of(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def test_the_result_has_each_causes_area_and_no_class_has_any_of_it(analysis):
    assessment, areas = analysis.result.assessment, analysis.result.areas
    missed = {cause: part.area_mm2 for cause, part in assessment.not_assessed.items()}
    assert missed == pytest.approx({"ink": 20 * TILE_MM2, "focus": 6 * TILE_MM2})
    assert (assessment.assessed_share, assessment.not_checked) == (70 / 96, [])
    assert sum(area.area_mm2 for area in areas.values()) == pytest.approx(70 * TILE_MM2)


def test_the_tables_and_the_report_name_the_causes(analysis, folder):
    rows = rows_of(folder / "tiles.csv")
    assert Counter(row["assessment"] for row in rows) == {"assessed": 70, "focus": 6, "ink": 4}
    assert all(bool(row["label"]) == (row["assessment"] == "assessed") for row in rows)
    write_summary([SummaryRow("a.svs", analysis.result)], folder / "summary.csv")
    assert rows_of(folder / "summary.csv")[0]["not_assessed_mm2_focus"] == "0.0246"
    assert "Assessed: 72% of the tissue. Not assessed: under ink 0.0819" in render_report(
        analysis, "a", None, None
    )


def test_qupath_gets_them_as_classes_of_their_own(analysis):
    tiles, regions = (
        json.loads("".join(write(analysis)))["features"] for write in (tiles_geojson, regions_geojson)
    )
    assert (
        Counter(tile["properties"]["classification"]["name"] for tile in tiles)["Not assessed (focus)"] == 6
    )
    inked = [each["properties"] for each in regions if "ink" in each["properties"]["classification"]["name"]]
    assert [each["measurements"]["Tiles"] for each in inked] == [16, 4]


def test_every_layer_marks_them(analysis):
    for layer in list_layers(analysis.result):
        pixels = np.asarray(render_overlay(analysis, layer, Rect(0, 0, 896, 768), (896, 768)))
        for flaw, (x, y) in ((Flaw.FOCUS, (96, 160)), (Flaw.INK, (160, 480)), (Flaw.INK, (544, 320))):
            assert tuple(pixels[y, x]) == (*FLAW_STOPS[flaw].rgb, 255)


def test_features_stored_without_measures_are_checked_with_no_encoder(
    analyser, settings, flawed_slide, monkeypatch
):
    first = analyser.analyse(AnalysisRequest(flawed_slide, "tiny"))
    measures = [
        path
        for path in settings.data_dir.glob("features/*/*.npy")
        if np.load(path)["features"].shape[1] == 10
    ]
    for path in measures:
        path.unlink()
    monkeypatch.setattr(analyser.embedder.engine(first.card.features), "encode", None)
    assert measures
    np.testing.assert_array_equal(analyser.analyse(AnalysisRequest(flawed_slide, "tiny")).flaws, first.flaws)


def test_a_slides_own_feature_file_keeps_its_checks(analyser, analysis, flawed_slide, tmp_path):
    bag = analyser.embedder.embed(flawed_slide, analysis.card.features)
    source = FeatureSource(write_trident(tmp_path, "a", bag, analysis.card.features))
    checked = FeatureFile(source, FeatureOptions()).bag().checked
    assert checked.missed_shares() == {Flaw.FOCUS: 6 / 96, Flaw.INK: 20 / 96}
    assert checked.staining == bag.staining
    np.testing.assert_array_equal(checked.flaws, analysis.flaws)


def test_without_quality_checks_blurred_and_inked_tissue_is_assessed_and_the_result_says_so(
    analyser, flawed_slide
):
    result = analyser.analyse(AnalysisRequest(flawed_slide, "tiny", quality_checks=False)).result
    assert (result.tile_count, result.assessment.assessed_share) == (12 * 8, 1)
    assert {"focus", "ink"} <= set(result.assessment.not_checked)
    assert not result.provenance.quality_checks
    assert "ink_on_tissue" not in [warning.code for warning in result.warnings]


def test_without_tissue_detection_every_tile_is_analysed_and_glass_counts_for_nothing(analyser, tmp_path):
    slide = write_svs(tmp_path / "a.svs", draw_tissue(400, 330, tissue=(64, 64, 256, 192)))
    detected, every = (
        analyser.analyse(AnalysisRequest(slide, "tiny", detect_tissue=on)).result for on in (True, False)
    )
    assert (detected.tile_count, every.tile_count) == (12, 7 * 6)
    assert (every.provenance.detect_tissue, every.assessment.assessed_share) == (False, 1)
