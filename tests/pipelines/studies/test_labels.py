import csv
import io

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.cohorts.cohort_files import CohortFiles
from milscope.cohorts.labels import read_cohort
from milscope.cohorts.problems import Problems
from milscope.cohorts.tables import read_table
from milscope.errors import MilscopeError

CLEAN = "slide,patient,label,split,mpp\na.svs,p1,normal,train,0.25\nb.1.ome.tif,p2,tumour,test,0.5\n"
EXPECTED = [("a.svs", "p1", "normal", "train", 0.25), ("b.1.ome.tif", "p2", "tumour", "test", 0.5)]


@pytest.fixture
def folder(tmp_path):
    for name in ("a.svs", "a.png", "b.1.ome.tif", "c.svs", "d.svs", "d.ndpi"):
        (tmp_path / name).touch()
    return tmp_path


def read(folder, text, name="labels.csv", **options):
    if text is not None:
        (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    problems = Problems()
    entries = read_cohort(CohortFiles(folder / name, **options), problems).entries
    rows = [(e.source.name, e.patient, e.label, e.split, e.mpp) for e in entries]
    return rows, [(problem.subject and problem.subject.row, problem.message) for problem in problems]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "  "),
        "sep=;\n" + CLEAN.replace(",", ";").replace("0.", "0,"),
        "Lymph nodes, spring\n\n" + CLEAN.replace("\n", "\n,,,,\n"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("slide,patient,label,split,mpp", "Slide ID,case_id,LABEL,Split,MPP (µm/px)"),
        CLEAN.replace(".svs", "").replace(".ome.tif", ""),
        CLEAN.replace("a.svs", ".\\A.SVS").replace("p1", "P1").replace("train", "Training"),
        CLEAN + CLEAN,
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(folder, text):
    assert read(folder, text) == (EXPECTED, [])


def test_a_workbook_is_read_from_the_sheet_that_has_the_table(folder):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in (["Cohort"], [], ["slide", "patient", "label"], ["a", 17, 0], ["c", 18.0, 1.0]):
        sheet.append(row)
    workbook.save(folder / "labels.xlsx")
    rows, problems = read(folder, None, "labels.xlsx")
    assert ([row[:3] for row in rows], problems) == ([("a.svs", "17", "0"), ("c.svs", "18", "1")], [])


def test_labels_that_differ_in_case_are_one_class(folder):
    rows, _ = read(folder, "slide,label\na,TUMOUR\nb.1,tumour\nc,tumour\n")
    assert {row[2] for row in rows} == {"tumour"}


def test_a_patients_number_is_the_same_however_it_is_formatted(folder):
    rows, _ = read(folder, "slide;patient;label\na;01004;x\nb.1;1 004;x\nc;1,004;x\n")
    assert {row[1] for row in rows} == {"1004"}


def test_slides_are_found_in_the_folders_given(folder):
    (folder / "tables").mkdir()
    assert read(folder / "tables", CLEAN, slide_folders=(folder,))[0] == EXPECTED


def test_a_tcga_barcode_names_the_patient(folder):
    rows, _ = read(folder, "slide,label\nTCGA-PC-A5DK-01Z-00-DX1.C2D3.svs,x\n")
    assert rows[0][1] == "tcga-pc-a5dk"


@pytest.mark.parametrize(
    ("row", "named", "problem"),
    [
        ("a,p1,tumour,train,0.25", 2, "has the target 'normal', but row 4 gives it 'tumour'"),
        ("c,P1,normal,test,", None, "Patient p1 has a.svs (row 2) in split train, c (row 4) in split test"),
        ("c,,normal,test,", 4, "has nothing under patient"),
        ("c,p3,normal,,", 4, "has nothing under split"),
        ("c,p3,normal,tset,", 4, "has the split 'tset'"),
        ("c,p3,normal,test,40x", 4, "has the mpp '40x'"),
        ("c,p3,normal,test,1,5", 4, "more cells than the header"),
        ("d,p3,normal,test,", 4, "d could be"),
    ],
)
def test_a_faulty_row_is_named(folder, row, named, problem):
    ((number, message),) = read(folder, CLEAN + row)[1]
    assert number == named
    assert problem in message


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("name,grade\na,1\n", "are: name, grade. Pick one with `slide_column`"),
        ("Our cohort\nslide;grade\na;1\n", "are: slide, grade. Pick one with `target`"),
        ("slide,label,Label\na,1,2\n", "two columns headed label and Label"),
        (CLEAN.encode("utf-16"), "Save it as CSV UTF-8"),
    ],
)
def test_an_unusable_table_is_refused_with_the_cause(folder, text, reason):
    with pytest.raises(MilscopeError, match=reason):
        read(folder, text)


CELLS = st.text('ab ,;|\t"\n', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS)), st.sampled_from(",;\t|"))
def test_any_cells_survive_any_separator(tmp_path_factory, rows, separator):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "any.csv"
    csv.writer(text, delimiter=separator).writerows([("x", "y"), *rows])
    path.write_bytes(text.getvalue().encode())
    found = read_table(path, {"x": ["x"], "y": ["y"]}, required=["x", "y"])
    assert [(row.cells["x"], row.cells["y"]) for row in found] == rows
