"""Results beyond classes on a whole slide: a number, a risk, any maps or none, and no positions."""

import csv
import json
import re
from io import BytesIO

import numpy as np
import pytest
from PIL import Image

from milscope.errors import MilscopeError
from milscope.geometry import Rect, Tiles
from milscope.results.analysis import Analysis
from milscope.results.layers import find_layer, list_layers
from milscope.results.output_folder import write_exports, write_outputs
from milscope.results.overlay import render_overlay
from milscope.results.picture import draw_picture
from milscope.results.qupath import tiles_geojson
from milscope.results.report import render_report
from milscope.results.summary_csv import SummaryRow, write_summary
from milscope.results.tile_map import TileMap
from milscope.results.wording import TRAINED_ON_SLIDE, describe_scope
from milscope_cli.result_text import describe_result
from tests.core.results.analyses import lattice, make_analysis, number_analysis, risk_analysis

HELD_OUT, OUTLINE = {"fold": "2", "label": "normal"}, {"tissue_share": 0.29}


def table(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def exported(analysis, folder):
    write_outputs(analysis, None, folder)
    write_exports(folder)
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*.*")}


def test_an_effect_is_blue_below_zero_clear_at_it_and_yellow_above():
    analysis = number_analysis(lattice(3, 1), [-5, 0, 3])

    overlay = render_overlay(analysis, list_layers(analysis.result)[0], Rect(0, 0, 300, 100), (3, 1))

    lower, neither, higher = np.asarray(overlay)[0].tolist()
    assert (lower, neither[3], higher) == ([8, 61, 156, 255], 0, [255, 225, 31, 255])


def test_a_map_of_any_name_is_stored_and_exported(tmp_path):
    maps = [
        TileMap("looks/file", "attention", np.array([0.25, 0.75]), "Where it looks"),
        TileMap("pull", "effect", np.array([-1.5, 2]), "Pull"),
    ]

    files = exported(number_analysis(lattice(2, 1), maps=maps), tmp_path)

    assert files >= {"maps/looks%2Ffile.png", "maps/pull.png"}
    assert [(row["looks/file"], row["pull"]) for row in table(tmp_path / "tiles.csv")] == [
        ("0.25", "-1.5"),
        ("0.75", "2"),
    ]
    assert json.loads((tmp_path / "tiles.geojson").read_bytes())["features"][0]["properties"][
        "measurements"
    ] == {
        "Pull (standard deviations)": -1.5,
        "Where it looks (× even attention)": 0.5,
    }


def test_a_model_with_no_map_still_shows_its_tiles(tmp_path):
    files = exported(make_analysis(lattice(2, 1), [0, 1], scores=None, branches=0), tmp_path)

    assert {name for name in files if name.endswith(".png")} == {"heatmap.png", "maps/tiles.png"}
    assert len(json.loads((tmp_path / "tiles.geojson").read_bytes())["features"]) == 2


def test_tiles_without_positions_get_a_table_and_nothing_that_places_them(tmp_path):
    slide = {"format": "features", "bounds": Rect(0, 0, 0, 0), "pixel_size": None}
    analysis = make_analysis(Tiles.without_positions(2), [0, 1], slide=slide, has_positions=False, areas=None)

    assert exported(analysis, tmp_path) == {
        "result.json",
        "model.json",
        "tiles.npz",
        "tiles.csv",
        "report.html",
    }
    assert [(row["x"], row["size"], row["label"]) for row in table(tmp_path / "tiles.csv")] == [
        ("", "", "normal"),
        ("", "", "tumour"),
    ]
    with pytest.raises(MilscopeError, match="without coordinates"):
        list(tiles_geojson(Analysis.load(tmp_path)))


def test_the_summary_holds_numbers_and_risks_as_numbers(tmp_path):
    results = (number_analysis(lattice(1, 1), [0], outline=OUTLINE), risk_analysis(lattice(1, 1), [0]))

    write_summary([SummaryRow("a.svs", each.result) for each in results], tmp_path / "summary.csv")

    columns = ("prediction", "target", "value", "risk", "outline_tissue_share")
    assert [[row[name] for name in columns] for row in table(tmp_path / "summary.csv")] == [
        ["-1.235", "z score", "-1.23456", "", "0.29"],
        ["high risk", "months", "", "0.7", ""],
    ]


@pytest.mark.parametrize(
    ("make", "text"), [(number_analysis, "z score -1.235"), (risk_analysis, "2.01× the median hazard")]
)
def test_the_report_gives_the_figure(make, text):
    page = render_report(make(lattice(1, 1), [0]), "a", None, None)

    assert (text in page, "Slide probability" in page) == (True, False)


@pytest.mark.parametrize(
    ("changes", "text"),
    [
        ({"held_out": HELD_OUT}, "Held-out result, from fold 2. True label: normal."),
        ({"outline": OUTLINE}, "An outline limited the analysis to 29% of the tissue."),
        ({"warnings": [TRAINED_ON_SLIDE]}, "The model was trained on this slide"),
    ],
)
def test_the_report_and_every_picture_carry_a_caution(changes, text):
    analysis = make_analysis(lattice(8, 1), np.zeros(8), **changes)

    picture = Image.open(BytesIO(draw_picture(analysis, find_layer(analysis.result, "tiles"), None, "a")))

    assert text in render_report(analysis, "a", None, None)
    assert picture.getpixel((26, 114)) == (255, 233, 191)


@pytest.mark.parametrize(("share", "text"), [(0.999, " 99% "), (0.001, " under 1% ")])
def test_an_outlines_share_is_never_rounded_to_all_or_nothing(share, text):
    assert (
        text in describe_scope(make_analysis(lattice(1, 1), [0], outline={"tissue_share": share}).result)[0]
    )


@pytest.mark.parametrize("make", [make_analysis, number_analysis, risk_analysis])
def test_a_stored_result_with_no_assessed_tile_loses_its_figures(make, tmp_path):
    make(lattice(2, 1), [0, 1]).save(tmp_path)
    blurred = {"assessed_share": 0, "not_assessed": {"focus": {"tiles": 2, "share": 1}}, "not_checked": []}
    reason = {"code": "tissue_not_assessed", "message": "No call: it is out of focus."}
    stored = json.loads((tmp_path / "result.json").read_text())
    stored |= {"prediction": None, "no_call": reason, "assessment": blurred}
    (tmp_path / "result.json").write_text(json.dumps(stored))

    analysis = Analysis.load(tmp_path)
    exported(analysis, tmp_path)
    write_summary([SummaryRow("a.svs", analysis.result)], tmp_path / "summary.csv")

    figures = re.compile(r"\b(0\.9|0\.900|0\.7|2\.01|1\.23\d+)\b")
    assert figures.search(json.dumps(stored))
    for name in ("result.json", "summary.csv"):
        assert not figures.search((tmp_path / name).read_text())
    assert "<table>" not in (tmp_path / "report.html").read_text()
    assert describe_result(analysis.result).startswith("no call; 2 tiles")
    if make is make_analysis:
        assert [stop.label for stop in find_layer(analysis.result, "label").stops] == ["normal", "tumour"]


def test_a_threshold_hides_the_values_near_zero_of_either_sign():
    analysis = number_analysis(lattice(4, 1), [-3, -1, 1, 2])
    layer = find_layer(analysis.result, "effect").above(1.5)

    alpha = np.asarray(render_overlay(analysis, layer, Rect(0, 0, 400, 100), (4, 1)))[0, :, 3]

    assert (layer.title, (alpha > 0).tolist()) == (
        "Tile effect: z score, from ±1.5",
        [True, False, False, True],
    )
