"""Lesions, suspect places, and what a negative call leaves open, wherever a result is written."""

import csv
import json
from dataclasses import replace
from io import BytesIO

from PIL import Image
from shapely.geometry import shape

from milscope.annotations.reading import read_annotations
from milscope.annotations.tile_labels import ClassedRegions, ClassNames
from milscope.geometry import Rect
from milscope.results.layers import list_layers
from milscope.results.picture import draw_picture
from milscope.results.qupath import regions_geojson
from milscope.results.report import render_report
from milscope.results.summary_csv import SummaryRow, summary_csv
from milscope.schemas.base import Notice
from milscope_cli.result_text import describe_result
from tests.core.results.analyses import LEFT_OPEN, lattice, lesion, make_analysis, slide_info

TILES, SLIDE = lattice(8, 1, origin=(1000, 500)), slide_info(Rect(1000, 500, 800, 100))
STRONG, LONG = lesion(1000, 500, 0.99, 0.25), lesion(1300, 500, 0.8, 2.5, category="macrometastasis")
SUSPECT = lesion(1700, 500, 0.12, 9)
FOUND = make_analysis(TILES, [1, 0, 0, 1, 0, 0, 0, 0], slide=SLIDE, lesions=[STRONG, LONG, SUSPECT])
CLEAR = make_analysis(
    TILES, [0] * 8, slide=SLIDE, prediction="normal", lesions=[SUSPECT], cannot_rule_out=LEFT_OPEN
)


def test_the_terminal_tells_lesions_from_suspect_places():
    assert describe_result(FOUND.result).splitlines()[1:] == [
        "  Lesion at x 1050, y 550: tumour (99.0%), 0.25 mm long, 0.025 mm².",
        "  Lesion at x 1350, y 550: tumour (80.0%), 2.50 mm long, 0.25 mm². "
        "Estimated category: macrometastasis.",
        "  Most suspect places, which are not findings: x 1750, y 550 (12.0%).",
    ]
    assert describe_result(CLEAR.result).splitlines()[2:] == [f"  {LEFT_OPEN}"]


def test_a_long_list_is_cut_short_but_keeps_the_category():
    many = make_analysis(TILES, [1] * 8, slide=SLIDE, lesions=[STRONG] * 8 + [LONG])

    assert describe_result(many.result).endswith("macrometastasis.\n  result.json lists 3 more.")
    assert "3 more are not shown." in render_report(many, "a", None, None)


def test_the_summary_counts_and_measures_only_likely_lesions():
    older = make_analysis(TILES, [0] * 8)
    table = summary_csv(SummaryRow("a.svs", each.result) for each in (FOUND, CLEAR, older))

    assert [row[-6:] for row in csv.reader(table.decode().splitlines())][1:] == [
        ["2", "2.5", "0.25", "0.8", "macrometastasis", ""],
        ["0", "", "", "", "", LEFT_OPEN],
        [""] * 6,
    ]


def test_qupath_gets_boxes_from_the_origin_of_the_bounds_which_teach_nothing():
    boxes = json.loads("".join(regions_geojson(FOUND)))["features"][-3:]

    assert [(shape(it["geometry"]).bounds, it["properties"]["classification"]["name"]) for it in boxes] == [
        ((0, 0, 100, 100), "Lesion box"),
        ((300, 0, 400, 100), "Lesion box"),
        ((700, 0, 800, 100), "Suspect place"),
    ]
    assert list(boxes[1]["properties"]["measurements"].values()) == [2.5, 0.25, 0.8]
    names = ClassNames(["normal", "tumour"], "normal")
    regions = ClassedRegions.from_annotations(read_annotations(json.dumps(boxes), "a"), names, "tumour")
    assert regions.passed_over == {"Lesion box", "Suspect place"}


def test_the_report_and_the_picture_repeat_a_doubt_and_what_is_not_ruled_out():
    doubt = Notice(code="depends_on_site", message="With whole sites held out, the model does worse.")
    result = CLEAR.result.model_copy(update={"warnings": [doubt]})
    doubted = replace(CLEAR, result=result, card=CLEAR.card.model_copy(update={"doubts": [doubt]}))

    picture = Image.open(BytesIO(draw_picture(doubted, list_layers(result)[0], None, "a")))
    for text in (render_report(doubted, "a", None, None), picture.info["Description"]):
        assert LEFT_OPEN in text
        assert doubt.message in text
