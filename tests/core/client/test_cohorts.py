import pytest

from milscope.errors import MilscopeError


def test_a_cohort_is_sent_corrected_and_analysed(client, slide, tmp_path):
    sent = client.submit(slide.rename(slide.with_name("007.svs")))
    (table := tmp_path / "grades.csv").write_text("slide,grade\n007,low\nabsent,high\n")
    cohort = client.cohorts.add(table)
    assert client.cohorts.change(cohort.id, target="grade").classes == {"low": 1, "high": 1}
    with pytest.raises(MilscopeError) as refusal:
        client.cohorts.start(cohort.id, "train", name="new")
    assert [(it.subject.row, it.code) for it in refusal.value.problems] == [(3, "not_found")]
    assert client.cohorts.correct(cohort.id, {"absent": ""}).problems == []
    client.cohorts.delete(cohort.id)

    table.write_text("slide\n007\n")
    cohort = client.cohorts.add(table, name="No labels")
    study = client.cohorts.wait(client.cohorts.start(cohort.id, "analyse").job_id)
    assert [(it.name, it.runs) for it in client.cohorts] == [("No labels", 1)]
    assert list(client.cohorts.studies(cohort.id)) == [study]
    [row] = client.cohorts.slides(study.id)
    assert (row.slide_id, row.probabilities) == (sent.slide_id, client.job(row.job_id).result.probabilities)
    assert list(client.cohorts.predictions(study.id)["slide"]) == ["007"]
    with pytest.raises(MilscopeError, match=r"client\.cohorts\.wait"):
        client.wait(study.id)
    client.cohorts.delete(cohort.id)
    client.delete(sent.slide_id)
