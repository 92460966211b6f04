"""The list of slides as summary.csv."""

import csv

from milscope.catalog.worklist import summarise
from milscope_service.resources import worklist
from tests.core.results.analyses import lattice, make_analysis


def finish(gateway, name, tumour):
    accepted = gateway.add(name=name)
    analysis = make_analysis(lattice(1, 1), [1], probabilities={"normal": 1 - tumour, "tumour": tumour})
    folder = gateway.folder.result(accepted["slide_id"], accepted["job_id"], 1)
    folder.mkdir(parents=True)
    analysis.save(folder)
    gateway.succeed(gateway.leases.claim("worker"), summarise(analysis.result))
    return accepted


def exported(gateway, *columns, **query):
    text = gateway.http.get("/slides/summary.csv", params=query).raise_for_status().text
    return [tuple(row[name] for name in columns) for row in csv.DictReader(text.splitlines())]


def test_the_table_is_the_whole_list_as_filtered_and_sorted(gateway, monkeypatch):
    monkeypatch.setattr(worklist, "_MOST_ROWS", 2)
    finish(gateway, "=1+1 case.svs", 0.6)
    again = finish(gateway, "case Müller.svs", 0.9)
    finish(gateway, "other.svs", 0.7)
    gateway.http.post(f"/slides/{again['slide_id']}/jobs")
    gateway.http.post(f"/jobs/{gateway.add(name='case 3.svs')['job_id']}/cancel")

    columns = ("slide", "status", "prob_tumour", "newer_job")
    assert exported(gateway, *columns, search="case", sort="-probability") == [
        ("case Müller.svs", "succeeded", "0.9", "queued"),
        ("'=1+1 case.svs", "succeeded", "0.6", ""),
        ("case 3.svs", "cancelled", "", ""),
    ]
    assert exported(gateway, "slide", search="nothing") == []
    assert gateway.http.get("/slides/summary.csv?serach=case").status_code == 422
