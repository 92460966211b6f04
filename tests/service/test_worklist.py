import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.catalog.worklist import name_columns
from milscope.schemas.base import Notice
from tests.service.gateway import problem_of, summary_of

RESULTS = {
    "Élan 100%.svs": summary_of(0.9, "tumour"),
    "beta_2.svs": summary_of(0.1, "normal", ["unreadable_tiles"]),
    "Beta 1.svs": summary_of(0.5, None, ["blur", "unreadable"]),
}
TUMOUR, NORMAL, NO_CALL = RESULTS
FAILED, QUEUED = "alpha.svs", "gamma.svs"


@pytest.fixture(scope="module", params=["embedded", "on_servers"])
def listing(request):
    gateway = request.getfixturevalue(request.param)
    for name, summary in RESULTS.items():
        gateway.add(name=name)
        gateway.succeed(gateway.leases.claim("worker"), summary)
    gateway.add(name=FAILED, model="other")
    gateway.leases.fail(gateway.leases.claim("worker"), Notice(code="no_tissue", message="None."))
    gateway.http.post(f"/slides/{gateway.add(name=QUEUED)['slide_id']}/jobs")
    yield gateway
    gateway.clear()


@pytest.mark.parametrize(
    ("query", "names"),
    [
        ({}, [QUEUED, FAILED, NO_CALL, NORMAL, TUMOUR]),
        ({"sort": "created", "offset": 1, "limit": 2}, [NORMAL, NO_CALL]),
        ({"sort": "name", "limit": 2}, [FAILED, NO_CALL]),
        ({"sort": "-probability", "limit": 3}, [TUMOUR, NO_CALL, NORMAL]),
        ({"sort": "probability", "limit": 3}, [NORMAL, NO_CALL, TUMOUR]),
        ({"sort": "-probability", "probability_of": "normal", "limit": 3}, [NORMAL, NO_CALL, TUMOUR]),
        ({"sort": "-probability", "probability_of": 'grade "3".b', "limit": 3}, [TUMOUR, NO_CALL, NORMAL]),
        ({"sort": "probability", "offset": 2, "limit": 2}, [TUMOUR, QUEUED]),
        ({"sort": "-probability", "offset": 4}, [FAILED]),
        ({"search": "e\u0301LAN"}, [TUMOUR]),
        ({"search": "elan"}, [TUMOUR]),
        ({"search": "1 BETA"}, [NO_CALL]),
        ({"search": "%"}, [TUMOUR]),
        ({"search": "_"}, [NORMAL]),
        ({"status": ["failed", "queued"]}, [QUEUED, FAILED]),
        ({"call": "normal"}, [NORMAL]),
        ({"no_call": True}, [NO_CALL]),
        ({"warning": "any"}, [NO_CALL, NORMAL]),
        ({"warning": "unreadable"}, [NO_CALL]),
        ({"model": "other"}, [FAILED]),
        ({"sha256": "0" * 64}, []),
    ],
    ids=str,
)
def test_slides_are_searched_filtered_sorted_and_paged(listing, query, names):
    assert [slide["name"] for slide in listing.slides(**query)] == names


@pytest.mark.parametrize(
    "more", [{}, {"probability_of": "normal"}, {"probability_of": "normal", "search": "t"}], ids=str
)
def test_pages_read_from_either_end_join_up_to_the_whole_list(listing, more):
    def ids(**query):
        return [slide["id"] for slide in listing.slides(**query, **more)]

    for sort in ("name", "-created", "probability", "-probability", "risk"):
        whole = ids(sort=sort)
        assert sorted(whole) == sorted(ids())
        assert [ids(sort=sort, offset=start, limit=2) for start in range(6)] == [
            whole[start:][:2] for start in range(6)
        ]


def test_a_page_counts_all_that_match_and_holds_no_full_result(listing):
    page = listing.http.get("/jobs", params={"status": "succeeded", "limit": 1}).json()
    [job] = page["items"]
    assert page["total"] == 3
    assert "result" not in job


def test_counts_say_how_many_slides_each_filter_gives(listing):
    assert listing.http.get("/slides/counts").json() == {
        "total": 5,
        "statuses": {"queued": 1, "running": 0, "succeeded": 3, "failed": 1, "cancelled": 0},
        "calls": {"normal": 1, "tumour": 1},
        "no_call": 1,
        "warnings": {"blur": 1, "unreadable": 1, "unreadable_tiles": 1},
    }


@given(st.lists(st.tuples(st.integers(0, 10**12), st.integers(0, 200))), st.integers(0, 4))
def test_the_numbers_in_names_sort_by_their_values(numbers, width):
    def sort_name(pair):
        return name_columns(f"Case {pair[0]:0{width}}-{pair[1]}.svs")["sort_name"]

    assert sorted(numbers, key=sort_name) == sorted(numbers)


@pytest.mark.parametrize(
    "path", ["/slides?limit=501", "/slides?sort=size", "/slides?stauts=failed", "/jobs/%00"]
)
def test_a_bad_query_is_the_callers_fault(listing, path):
    assert problem_of(listing.http.get(path))[0] in (404, 422)
