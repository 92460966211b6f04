import csv
import json
from io import StringIO
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.geometry import Rect
from milscope.results.file_names import download_name, file_name, result_names
from milscope.results.summary_csv import SummaryRow, write_summary
from milscope.results.tile_tables import TILES_PER_PIECE, read_tiles_csv, tiles_csv, tiles_json
from milscope.schemas.base import Notice
from tests.core.results.analyses import lattice, make_analysis, slide_info


def rows_of(analysis):
    return list(csv.DictReader(StringIO("".join(tiles_csv(analysis)))))


def summary_of(rows, folder):
    write_summary(rows, folder / "summary.csv")
    with (folder / "summary.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def test_tiles_csv_has_level_0_corners_and_raw_attention():
    count = TILES_PER_PIECE + 1
    slide = slide_info(Rect(30, 40, 100 * count, 100))
    rows = rows_of(make_analysis(lattice(count, 1, origin=(30, 40)), np.linspace(0, 1, count), slide=slide))

    assert ",".join(rows[0]) == "x,y,size,attention,attention_1,attention_2,prob_normal,prob_tumour,label"
    assert [rows[0][name] for name in ("x", "y", "size", "label")] == ["30", "40", "100", "normal"]
    assert (len(rows), rows[-1]["prob_tumour"], rows[-1]["label"]) == (count, "1", "tumour")
    for column in ("attention", "attention_1", "attention_2"):
        assert sum(float(row[column]) for row in rows) == pytest.approx(1)


def test_what_a_model_does_not_give_is_left_empty():
    [unlabelled] = rows_of(make_analysis(lattice(1, 1), [1], scores=None))
    [unattended] = rows_of(make_analysis(lattice(1, 1), [1], branches=0))

    assert (unlabelled["prob_tumour"], unlabelled["label"], unattended["attention"]) == ("", "", "")


def test_a_label_stays_one_cell_of_text():
    [row] = rows_of(make_analysis(lattice(1, 1), [1], classes=("normal", '=1+1,"x"')))

    assert row["label"] == '\'=1+1,"x"'


def test_tiles_json_has_the_layers_values_from_the_origin_of_the_bounds():
    slide = slide_info(Rect(30, 40, 300, 100))
    tiles = lattice(2, 1, origin=(30, 40))
    analysis = make_analysis(tiles, [0, 1], slide=slide, branches=1, unreadable_tiles=[(230, 40)])

    assert json.loads("".join(tiles_json(analysis))) == {
        "count": 2,
        "width": 100,
        "height": 100,
        "x": [0, 100],
        "y": [0, 0],
        "unreadable": {"x": [200], "y": [0]},
        "not_assessed": {"unreadable": {"x": [200], "y": [0]}},
        "values": {
            "prob_tumour": [0, 1],
            "prob_normal": [1, 0],
            "label": [0, 1],
            "attention": [0.5379, 1.4621],
            "attention_1": [0.5379, 1.4621],
        },
        "strongest": {
            "prob_tumour": [1, 0],
            "prob_normal": [0, 1],
            "attention": [1, 0],
            "attention_1": [1, 0],
        },
    }


def test_scores_that_round_alike_rank_alike_in_both_tables():
    chances = np.float32(1) - np.float32(2**-24) * np.array([3, 1, 4, 0, 2], np.float32)
    analysis = make_analysis(lattice(5, 1), chances)

    written = [float(row["prob_tumour"]) for row in rows_of(analysis)]
    assert np.argsort(written)[::-1].tolist() == [3, 1, 4, 0, 2]
    assert json.loads("".join(tiles_json(analysis)))["strongest"]["prob_tumour"] == [3, 1, 4, 0, 2]


def test_a_downloaded_table_names_its_slide_as_text_and_reads_as_the_same_frame():
    analysis = make_analysis(lattice(2, 1), [0, 1])
    named, plain = ("".join(tiles_csv(analysis, name)) for name in ("=1,2.svs", None))

    assert {(row["slide"], row["model"]) for row in csv.DictReader(StringIO(named))} == {
        ("'=1,2.svs", "made-up")
    }
    assert read_tiles_csv(named.encode()).equals(read_tiles_csv(plain.encode()))


def test_a_download_is_named_for_its_slide_and_model_and_fits_a_file_system():
    assert download_name("case 1.2.svs", "node", "prob_A/B.png") == "case 1.2-node-prob_A_B.png"
    longest = download_name("病" * 250 + ".svs", "m" * 200, "x" * 300 + ".geojson")
    assert len(longest.encode()) <= 255
    assert longest.endswith("x.geojson")


def test_the_summary_tells_a_call_a_no_call_and_a_failure_apart(tmp_path):
    reason = Notice(code="unfamiliar_tissue", message="It is unlike the training data.")
    unsure = make_analysis(lattice(1, 1), [1], prediction=None, no_call=reason, warnings=[reason])
    rows = [
        SummaryRow("a.svs", make_analysis(lattice(1, 1), [1]).result),
        SummaryRow("b.svs", unsure.result),
        SummaryRow("c.svs", error=Notice(code="no_tissue", message="It is blank.")),
    ]

    columns = ("status", "prediction", "prob_tumour", "area_mm2_tumour", "warnings", "error")
    assert [[row[name] for name in columns] for row in summary_of(rows, tmp_path)] == [
        ["succeeded", "tumour", "0.9", "0.25", "", ""],
        ["succeeded", "", "0.9", "0.25", "unfamiliar_tissue", ""],
        ["failed", "", "", "", "", "no_tissue"],
    ]


@pytest.mark.parametrize("name", ["=1+1.svs", "+1.svs", "-1.svs", "@A1.svs", " =1.svs", "\t1.svs"])
def test_a_name_is_never_a_formula_in_the_summary(tmp_path, name):
    assert summary_of([SummaryRow(name)], tmp_path)[0]["slide"] == f"'{name}"


@given(
    st.lists(st.sampled_from(["a.svs", "A.tif", "x/a.svs", "a-2.svs", "summary.csv.svs", "...svs", "b.svs"]))
)
def test_no_two_results_share_a_folder(slides):
    names = result_names([Path(slide) for slide in slides])

    assert len({name.casefold() for name in names} - {"summary.csv", ".."}) == len(slides)


def test_a_unique_stem_is_kept():
    assert result_names([Path("a.svs"), Path("a.tif"), Path("a-2.svs")]) == ["a", "a-3", "a-2"]


def test_a_class_name_stays_one_part_of_a_path():
    assert file_name("prob_ADH/DCIS 5%") == "prob_ADH%2FDCIS 5%25"
