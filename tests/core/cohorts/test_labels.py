import csv
import io
import tracemalloc
import zipfile

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl.styles import Font

from milscope.cohorts import table_files
from milscope.cohorts.labels import read_cohort
from milscope.cohorts.problems import Problems
from milscope.cohorts.slide_lookup import CohortFiles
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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_text_is_read_as_excel_saves_it(folder, encoding):
    text = 'slide;label;mpp (µm);note\r\na;bösartig – G2;0,25;"two\r\nlines; 5"" wide"\r\nc;µ;;\r\n'
    rows, problems = read(folder, text.encode(encoding))
    assert ([row[2::2] for row in rows], problems) == ([("bösartig – G2", 0.25), ("μ", None)], [])


def workbook_of(*sheets, bold=()):
    workbook, content = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = workbook.create_sheet(f"S{len(workbook.worksheets)}")
        for row in rows:
            sheet.append(row.split(","))
        for cell in bold:
            sheet[cell].font = Font(bold=True)
    workbook.save(content)
    return content.getvalue()


def with_part(workbook, part, change):
    content = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(workbook)) as old,
        zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as new,
    ):
        for name in old.namelist():
            new.writestr(name, change(old.read(name)) if name.endswith(part) else old.read(name))
    return content.getvalue()


def test_one_of_several_sheets_is_read_unless_they_are_parts_of_one_table(folder):
    (folder / "a.xlsx").write_bytes(workbook_of(["slide,label,age", "a,x,1"], ["slide,label,sex", "a,x,f"]))
    cohort = read_cohort(CohortFiles(folder / "a.xlsx"), Problems())
    assert cohort.notes == ["a.xlsx is read from its sheet S1, not S2."]
    with pytest.raises(MilscopeError, match="Put all rows on one sheet"):
        read(folder, workbook_of(["slide,label", "a,x"], ["slide,label", "c,y"]), "b.xlsx")


def test_a_far_cell_or_a_vast_merge_in_a_workbook_costs_no_memory(folder):
    merge = b'</sheetData><mergeCells><mergeCell ref="D1:XFD99999"/></mergeCells>'
    content = workbook_of(["slide,label", "a,x"], bold=["Z1048576"])
    content = with_part(content, "sheet2.xml", lambda xml: xml.replace(b"</sheetData>", merge))
    tracemalloc.start()
    rows, problems = read(folder, content, "far.xlsx")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert ([row[2] for row in rows], problems) == (["x"], [])
    assert peak_bytes < 20e6


@pytest.mark.parametrize(
    ("part", "change", "reason"),
    [
        ("sheet2.xml", lambda xml: xml[:-60], "is damaged"),
        ("sheet2.xml", lambda xml: xml.replace(b'r="A2"', b'r="??"'), "is damaged"),
        ("workbook.xml", lambda xml: b"<a", "is damaged"),
        ("styles.xml", lambda xml: xml.replace(b'fontId="0"', b'fontId="x"'), "is damaged"),
        ("sheet2.xml", lambda xml: xml.replace(b'row r="2"', b'row r="99999999999"'), "too large a workbook"),
        ("sheet2.xml", lambda xml: xml.replace(b'r="B2"', b'r="XFD2"'), "too large a workbook"),
        ("styles.xml", lambda xml: xml.replace(b"<font>", b"<font/>" * 10**6 + b"<font>"), "too large"),
    ],
)
def test_a_damaged_or_swollen_workbook_is_refused(folder, monkeypatch, part, change, reason):
    monkeypatch.setattr(table_files, "MOST_WORKBOOK_CELLS", 10_000)
    with pytest.raises(MilscopeError, match=reason):
        read(folder, with_part(workbook_of(["slide,label", "a,x"]), part, change), "bad.xlsx")


@pytest.mark.parametrize(("suffix", "as_features"), [(".svs", False), (".npy", False), (".npy", True)])
def test_a_number_finds_the_file_whose_zeros_a_spreadsheet_dropped(folder, suffix, as_features):
    for stem in ("0001", "0002", "2", "03", "003", "4"):
        (folder / f"{stem}{suffix}").touch()
    options = {"feature_paths": (folder,)} if as_features else {}
    rows, ((row, problem),) = read(folder, "slide,label\n1,x\n2,x\n0002,x\n3,x\n4.0,x\n", **options)
    assert [row[0].removesuffix(suffix) for row in rows] == ["0001", "2", "0002", "4"]
    assert (row, problem[:10]) == (5, "3 could be")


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
        ("c,P1,normal,test,", (2, 4), "Patient p1 has a.svs (row 2) in split train, c (row 4) in split test"),
        ("c,,normal,test,", 4, "has nothing under patient"),
        ("c,p3,normal,,", 4, "has nothing under split"),
        ("c,p3,normal,tset,", 4, "has the split 'tset'"),
        ("c,p3,normal,test,40x", 4, "has the mpp '40x'"),
        ("c,p3,normal,test,1,5", 4, "more cells than the header"),
        ("d,p3,normal,test,", 4, "d could be"),
    ],
)
def test_a_faulty_row_is_named(folder, row, named, problem):
    numbers, messages = zip(*read(folder, CLEAN + row)[1], strict=True)
    assert numbers == (named if isinstance(named, tuple) else (named,))
    assert all(problem in message for message in messages)


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("name,grade\na,1\n", "are: name, grade. Pick one with `slide_column`"),
        ("Our cohort\nslide;grade\na;1\n", "are: slide, grade. Pick one with `target`"),
        ("slide,label,Label\na,1,2\n", "two columns headed label and Label"),
        ("slide,label\na,x\nc\0,y\n", "NUL character in row 3"),
        ('slide,label,note\na,x,ok\nc,x,"fatty\nd,y,ok\n', r'quote \("\) in row 3'),
        ('slide\tlabel\tnote\na\tx\t"fatty, see\nc\tx\tok\nd\ty\t"ok\n', "quote .* in row 2"),
        ('slide,label,note\na,x,"fatty\nc,x,ok\nd,y,about 5"\n', "quote .* in row 2"),
        ('slide,note,label\na,ok,x\nc,"fatty,y', "quote .* in row 3"),
        pytest.param('slide,label\na,"x\n' + "c,y\n" * 50_000, "quote .* in row 2", id="long"),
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
