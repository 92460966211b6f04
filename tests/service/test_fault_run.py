import pytest

from benchmarks.faults import run_faults


@pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "redis and postgresql"])
def test_every_job_ends_once_and_rightly_through_faults(tmp_path, embedded):
    kinds = ["worker killed", "worker frozen", "gateway killed"]
    kinds += [] if embedded else ["Redis killed", "PostgreSQL killed", "PostgreSQL frozen"]
    findings = run_faults(
        tmp_path, jobs=4 * len(kinds), faults=len(kinds), workers=2, embedded=embedded, kinds=kinds
    )
    assert findings.wrong == []
    assert findings.accepted == 4 * len(kinds)
    assert findings.taken_again > 0
