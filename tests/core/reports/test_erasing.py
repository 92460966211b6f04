import pytest

from milscope.reports.study_folder import without_names


@pytest.mark.parametrize(
    ("name", "note", "expected"),
    [
        ("a.svs", "Blurred: a.svs (row 2), aa.svs (row 3).", "Blurred: (deleted), aa.svs (row 3)."),
        ("a (1)", "It lacks a (1).", "It lacks (deleted)."),
        ("case-1", "See case-1, case-10 and case-1.svs.", "See (deleted), case-10 and case-1.svs."),
        ("2", "Left out 2 slides: 2 (row 3), 12 (row 2).", "Left out 2 slides: (deleted), 12 (row 2)."),
    ],
)
def test_a_note_loses_a_deleted_slides_name_and_nothing_else(name, note, expected):
    assert without_names(note, [name]) == expected
