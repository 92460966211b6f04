"""Two tables, any column as the target, and the three tasks."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.cohorts.cells import number, thousands_mark
from milscope.cohorts.labels import read_cohort, read_whole_cohort_for
from milscope.cohorts.problems import Problems
from milscope.cohorts.samples import samples_of
from milscope.cohorts.slide_lookup import CohortFiles
from milscope.errors import MilscopeError
from milscope.schemas.table_options import TableOptions
from tests.models.cards import blank_card

CLINICAL = "PATIENT,grade,OS (months),OS (status),fold\nP1,low,12.5,1,A\nP2,high,30,0,B\nP9,low,1,1,A\n"
SLIDES = "case_id,FILENAME\np1,a\np1,b\np2,c\np3,d\n"


@pytest.fixture
def read(tmp_path):
    def read(table, slides=None, classes=(), **options):
        (tmp_path / "clinical.csv").write_text(table)
        (tmp_path / "slides.csv").write_text(slides or "")
        files = CohortFiles(
            tmp_path / "clinical.csv",
            slide_table=tmp_path / "slides.csv" if slides else None,
            options=TableOptions(**options),
        )
        problems = Problems()
        cohort = read_cohort(files, problems, classes)
        problems.refuse_if_any(files.table)
        return cohort

    return read


def table_of(**columns):
    rows = [(f"s{number}", *cells) for number, cells in enumerate(zip(*columns.values(), strict=True))]
    return "\n".join(";".join(map(str, row)) for row in [("slide", *columns), *rows])


def targets(cohort):
    return [entry.target for entry in cohort.entries]


def test_a_clinical_table_is_joined_to_its_slides_and_the_rest_is_counted(read):
    cohort = read(CLINICAL, SLIDES, target="Grade", folds="fold")
    found = [(entry.name, entry.patient_name, entry.label, entry.fold) for entry in cohort.entries]
    assert found == [("a", "p1", "low", "A"), ("b", "p1", "low", "A"), ("c", "p2", "high", "B")]
    assert (cohort.task, cohort.target, cohort.per) == ("classes", "grade", "slide")
    assert cohort.notes == [
        "Left out 1 slide(s) with no row in clinical.csv: d.",
        "1 patient(s) of clinical.csv have no slide in slides.csv.",
    ]


def test_survival_is_by_patient(read):
    cohort = read(CLINICAL, SLIDES, target="OS (months)", event="os_status")
    samples = samples_of(cohort.entries, cohort.per)
    assert [(len(sample.slides), sample.target) for sample in samples] == [
        (2, (12.5, True)),
        (1, (30, False)),
    ]


def test_barcodes_give_the_patient_and_the_site(read):
    clinical = "case_id,case_submitter_id,label\n4f9c,TCGA-05-4250,x\n"
    (entry,) = read(clinical, "slide\nTCGA-05-4250-01Z-00-DX1.90f6\n").entries
    assert (entry.patient_name, entry.site) == ("TCGA-05-4250", "5")


@pytest.mark.parametrize(
    ("clinical", "slides", "options", "reason"),
    [
        (CLINICAL, SLIDES, {}, r"grade, OS \(months\).*case_id, FILENAME. Pick one with `target`"),
        (CLINICAL, SLIDES, {"target": "grade", "group_by": "ward"}, "headed ward.*`group_by`"),
        ("who,label\np1,x\n", SLIDES, {}, "are: who, label.*`patient_column`"),
        ("patient,label\n17,x\n", SLIDES, {}, "such as 17, and slides.csv such as p1"),
        ("patient,label\np1,x\np1,y\n", SLIDES, {}, "another row of its patient gives it 'y'"),
        ("patient,label\np1,x\n", "patient,slide,label\np1,a,y\n", {}, "two tables differ under label"),
        (table_of(patient="pp", label="xx", f="12"), None, {"folds": "f"}, "Keep each patient in one fold"),
        (table_of(g="gg", label="xx", f="12"), None, {"folds": "f", "group_by": "g"}, "group in one fold"),
        (table_of(patient="pp", label="xx", g="12"), None, {"group_by": "g"}, "patient in one group"),
        (table_of(patient="pp", label="xy"), None, {"per": "patient"}, "slides differ under label"),
        (table_of(label="xx", a=["train", "test"], b=["test", "train"]), None, {}, "several splits: a, b"),
        (table_of(label="xx", data_split="01"), None, {}, "data_split has the split '0'"),
        (table_of(label="xx", arm=["train_internal", "external test"]), None, {}, "arm has the split"),
        (table_of(months=range(20)), None, {"target": "months"}, "looks like a time"),
        (table_of(label=[*range(20), ">89"]), None, {}, "'>89' under label is not a number"),
        (table_of(label=["1,234", "987"]), None, {"task": "number"}, "1,234 could be thousands"),
        (table_of(label="12"), None, {"task": "survival"}, "Pick one with `event`"),
        (table_of(label="12", censorship="01"), None, {"event": "censorship"}, "the opposite of an event"),
        (table_of(label="12", status="12"), None, {"event": "status"}, "whether 2 is an event"),
        (table_of(label=[-1, 2], died="01"), None, {"event": "died"}, "is negative"),
        (table_of(label="xy"), None, {"covariates": "age"}, "headed age.*`covariates`"),
        (table_of(label="xy"), None, {"covariates": "label"}, "label is the outcome itself"),
        (table_of(label="xyx", age=[40, 70, -99]), None, {"covariates": "age"}, "Under age, -99 looks like"),
        (table_of(label="xy" * 6, age=[*range(11), ">89"]), None, {"subgroups": "age"}, "'>89' under age"),
        (table_of(OS="01"), None, {"target": "OS", "event": "OS"}, "OS says who had the event, not when"),
        (table_of(label="01", died="01"), None, {"event": "died"}, "says who had the event, not when"),
        (table_of(label=[*range(-20, 20), -999]), None, {}, r"-999 looks like a code.*: s40 \(row 42\)"),
        (table_of(label=[*range(20), -1]), None, {}, "-1 looks like a code"),
        (table_of(label=[0, 1, 2, 99]), None, {}, "99 looks like a code"),
        (table_of(label=[5, 7, 9999], died="011"), None, {"event": "died"}, "9999 looks like a code"),
        (table_of(label=["1 cm", "2 cm", "8 mm"]), None, {"task": "number"}, "'8 mm' .* not a number in cm"),
        (table_of(label=[5, 7, ""], died="110"), None, {"event": "died"}, "1 of the 1 patients who had no"),
        (
            table_of(label="567", died=[1, 1, ""]),
            None,
            {"event": "died"},
            "only for patients who had the event",
        ),
        (table_of(label="xy", train="11", test="01"), None, {}, "has the split 'train and test'"),
        (
            CLINICAL,
            "who,what\np1,a\n",
            {"target": "grade"},
            "recognised as the slide. The headings of slides",
        ),
    ],
)
def test_what_is_unclear_is_refused_with_the_way_out(read, clinical, slides, options, reason):
    with pytest.raises(MilscopeError, match=reason):
        read(clinical, slides, **options)


@pytest.mark.parametrize(
    ("event", "cells"),
    [
        ("died", ["1", "0"]),
        ("died", ["1.0", "0.0"]),
        ("died", ["Yes", "no"]),
        ("died", ["TRUE", "FALSE"]),
        ("vital_status", ["Dead", "Alive"]),
        ("OS_STATUS", ["1:DECEASED", "0:LIVING"]),
        ("censoring", ["event", "censored"]),
        ("censorship=0", ["0.0", "1.0"]),
        ("status (1=event)", ["1", "0"]),
        ("status=2", ["2", "1"]),
    ],
)
def test_events_are_read_as_people_type_them(read, event, cells):
    table = table_of(label=["3,5", "4"], **{re.sub(r"=\d$", "", event): cells})
    assert targets(read(table, event=event)) == [(3.5, True), (4, False)]


def test_rows_with_no_value_are_left_out_and_counted(read):
    cohort = read(table_of(label=["x", "", "NA", "[Not Available]", "'--", "Unknown", "none"]))
    assert targets(cohort) == ["x", "none"]
    assert "Left out 5 slide(s) of 5 patient(s) with no value under label" in cohort.notes[0]


def test_a_minus_sign_beside_a_plus_sign_and_a_named_class_are_no_blanks(read):
    assert targets(read(table_of(label="+-"))) == ["+", "-"]
    assert targets(read(table_of(label=["x", "unknown"]), classes=["x", "Unknown"])) == ["x", "unknown"]


def test_many_numbers_are_not_taken_as_classes(read):
    cohort = read(table_of(age=range(40, 60)), target="age")
    assert (cohort.task, cohort.per, targets(cohort)[:2]) == ("number", "patient", [40, 41])
    assert "learned as a number" in cohort.notes[0]
    assert read(table_of(label=[0, 1, 2] * 9)).task == "classes"


def test_a_number_that_differs_within_a_patient_is_by_slide(read):
    assert read(table_of(patient="pp", label="12"), task="number").per == "slide"


@pytest.mark.parametrize(
    ("column", "expected"),
    [
        ({"split_info": ["train", "val", "test"]}, ["train", "validation", "test"]),
        ({"usage": ["Training set", "Training set", "Hold-out"]}, ["train", "train", "test"]),
        ({"split": ["", "", ""], "cohort": ["train", "train", "test"]}, ["train", "train", "test"]),
        ({"is_test": "001"}, ["train", "train", "test"]),
        ({"quality": ["valid", "valid", "invalid"]}, [None] * 3),
    ],
)
def test_a_split_is_followed_whatever_its_heading(read, column, expected):
    assert [entry.split for entry in read(table_of(label="xyx", **column)).entries] == expected


def test_a_split_can_be_picked_or_ignored(read):
    table = table_of(label="xy", split=["train", "test"], other=["test", "train"])
    assert [entry.split for entry in read(table, split_column="other").entries] == ["test", "train"]
    assert [entry.split for entry in read(table, split_column="none").entries] == [None, None]


@given(
    st.lists(st.integers(-(10**8), 10**8), min_size=1),
    st.integers(0, 3),
    st.sampled_from([("", "."), ("", ","), (",", "."), (".", ","), (" ", ","), ("'", ".")]),
)
def test_a_column_of_numbers_is_read_right_or_called_unclear(wholes, decimals, marks):
    values = [whole / 10**decimals for whole in [*wholes, 987 * 10**decimals]]
    cells = [f"{value:,.{decimals}f}".translate({ord(","): marks[0], ord("."): marks[1]}) for value in values]
    if (mark := thousands_mark(cells)) is not None:
        assert [number(cell, mark) for cell in cells] == pytest.approx(values)


def two_times(death, seen, status="vital_status"):
    """Eight died, of whom two also have an earlier visit. Twelve are alive."""
    columns = {
        status: ["Dead"] * 8 + ["Alive"] * 12,
        death: [*range(100, 108), *["'--"] * 12],
        seen: [50, 51, *["'--"] * 6, *range(208, 220)],
    }
    return table_of(**columns), [(100 + it, True) for it in range(8)] + [
        (it, False) for it in range(208, 220)
    ]


@pytest.mark.parametrize("target", [0, 1])
@pytest.mark.parametrize(
    "times",
    [
        ("days_to_death", "days_to_last_follow_up"),
        ("demographic.days_to_death", "diagnoses.days_to_last_follow_up"),
        ("death_days_to", "last_contact_days_to"),
    ],
)
def test_the_gdcs_two_columns_of_time_are_read_as_one(read, times, target):
    table, expected = two_times(*times)
    assert targets(read(table, target=times[target], event="vital_status")) == expected


def test_any_two_columns_of_time_must_be_named_in_order(read, tmp_path):
    table, expected = two_times("to relapse", "seen", "status")
    cohort = read(table, target="to relapse,seen", event="status")
    assert (targets(cohort), cohort.target) == (expected, "to relapse,seen")
    card = blank_card((), task="survival", target=cohort.target, event="status")
    assert (
        targets(read_whole_cohort_for(card, CohortFiles(tmp_path / "clinical.csv"), Problems())) == expected
    )
    for target, lost in [
        ("to relapse", "12 of the 12"),
        ("seen", "6 of the 8"),
        ("seen,to relapse", "6 of the 8"),
    ]:
        with pytest.raises(MilscopeError, match=f"no time for {lost} patients.*EVENT_TIME,LAST_SEEN"):
            read(table, target=target, event="status")


@pytest.mark.parametrize(("missing", "is_noted"), [(range(0, 40, 2), True), (range(20), False)])
def test_missing_times_are_noted_if_they_depend_on_the_outcome(read, missing, is_noted):
    times = ["" if it in missing else it + 2 for it in range(100)]
    notes = read(table_of(label=times, died=[0, 1] * 50), event="died").notes
    assert ("20 of 20 are censored, against 30 of 80" in notes[0]) == is_noted


@pytest.mark.parametrize(
    ("options", "difference"),
    [
        ({"target": "grade"}, "15 of 15 are low, against 5 of 25"),
        ({"target": "size"}, "their values are lower"),
        ({"target": "size", "event": "died"}, "they have their events sooner"),
    ],
)
def test_patients_with_no_slide_are_noted_if_their_outcomes_differ(read, options, difference):
    rows = [f"p{it},{'low' if it < 20 else 'high'},{it + 2},{int(it % 5 > 0)}" for it in range(40)]
    clinical = "\n".join(["patient,grade,size,died", *rows])
    for patients, is_noted in [(range(15, 40), True), (range(0, 40, 2), False)]:
        slides = "\n".join(["patient,slide", *(f"p{it},s{it}" for it in patients)])
        note = read(clinical, slides, **options).notes[-1]
        assert ("differ from the rest" in note, difference in note) == (is_noted, is_noted)


@pytest.mark.parametrize(
    ("slide", "patient"),
    [
        ("patient_004_node_2.tif", "patient_004"),
        ("scans/Case12-A1.svs", "Case12"),
        ("C3L-00001-21.svs", "C3L-00001"),
        ("GTEX-1117F-0126", "GTEX-1117F"),
        ("case_2019_17", "case_2019_17"),
    ],
)
def test_a_slides_name_shows_its_patient_even_under_the_heading_patient(read, slide, patient):
    (entry,) = read(f"patient,label\n{slide},x\n", slide_column="patient").entries
    assert entry.patient_name == patient


@pytest.mark.parametrize(
    ("clinical", "slides"),
    [
        ("cases.case_id,cases.submitter_id,label\nu1,p1,x\nu1,p1,'--\nu2,p2,y", "case_submitter_id,slide"),
        ("case_id,case_submitter_id,label\nu1,p1,x\nu2,p2,y", "case_id,slide_id"),
        ("age,pseudonym,label\n1,p1,x\n2,p2,y", "patient,slide"),
        ("patient,label\np1,x\np2,y", "Nr,slide"),
    ],
)
def test_two_tables_are_joined_by_the_columns_whose_ids_match(read, clinical, slides):
    cohort = read(clinical, f"{slides}\np1,a\np2,b\n")
    assert [(it.name, it.patient, it.label) for it in cohort.entries] == [("a", "p1", "x"), ("b", "p2", "y")]
    assert not any("Left out" in note for note in cohort.notes)


def test_normal_tissue_does_not_take_the_label_of_its_patients_tumour(read):
    tumour, normal = "TCGA-ZZ-0001-01Z-00-DX1", "TCGA-ZZ-0001-11A-01-TS1"
    cohort = read("case_id,label\nTCGA-ZZ-0001,x\n", f"filename\n{tumour}\n{normal}\n")
    assert [entry.name for entry in cohort.entries] == [tumour]
    assert normal in cohort.notes[-1]
    for label, is_noted in [("x", True), ("normal", False)]:
        cohort = read(f"slide,label\n{tumour},x\n{normal},{label}\n")
        assert (len(cohort.entries), normal in cohort.notes[-1]) == (2, is_noted)


@pytest.mark.parametrize(
    ("table", "slides"),
    [
        (table_of(label="xyx", train=[True, False, False], val="010", test=["", "", "x"]), None),
        (table_of(label="xyx", is_val="010", is_test="001"), None),
        (table_of(label="xyx"), ",train,val,test\n0,s0,s1,s2\n"),
        (
            table_of(label="xyx"),
            ",train,val,test\ns0,True,False,False\ns1,False,True,False\ns2,False,False,True",
        ),
    ],
)
def test_a_column_for_each_part_is_one_split(read, table, slides):
    assert [entry.split for entry in read(table, slides).entries] == ["train", "validation", "test"]


@pytest.mark.parametrize(("unit", "count"), [("%", 3), (" %", 20), (" mm²", 20)])
def test_numbers_with_one_unit_are_numbers(read, unit, count):
    assert targets(read(table_of(label=[f"{it}{unit}" for it in range(count)]))) == list(range(count))
    assert read(table_of(label=["<1%", "1-49%", "50%"])).task == "classes"


def test_the_few_values_that_outweigh_the_rest_are_named(read):
    assert (
        "2 hold 100% of the variation: s40 (900), s41 (4000)"
        in read(table_of(label=[*range(40), 900, 4000])).notes[-1]
    )
    assert "variation" not in read(table_of(label=[*range(40), 99])).notes[-1]
