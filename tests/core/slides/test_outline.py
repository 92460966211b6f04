import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milscope.annotations.outline import Outline
from tests.core.slides.formats import write_mirax
from tests.core.slides.reading import SECTION_TILES, TILE, block, refused, section, tissue_of
from tests.drawing import write_svs


def ring(left, top, right, bottom):
    corners = [(left, top), (right, top), (right, bottom), (left, bottom), (left, top)]
    return [[x * TILE, y * TILE] for x, y in corners]


def feature(*rings, **properties):
    return {
        "type": "Feature",
        "geometry": {"type": "Polygon", "coordinates": rings},
        "properties": properties,
    }


def outline_of(*features):
    return Outline.parse(json.dumps({"type": "FeatureCollection", "features": features}))


@pytest.fixture(scope="module")
def slide_path(tmp_path_factory):
    return write_svs(tmp_path_factory.mktemp("outline") / "a.svs", section())


def test_only_tissue_inside_the_outline_is_kept(slide_path):
    assert tissue_of(slide_path, outline=outline_of(feature(ring(0, 0, 5, 4)))) == block(2, 2, 5, 4)


def test_a_hole_is_left_out(slide_path):
    outline = outline_of(feature(ring(0, 0, 12, 10), ring(3, 3, 5, 5)))
    assert tissue_of(slide_path, outline=outline) == SECTION_TILES - block(3, 3, 5, 5)


@pytest.mark.parametrize(
    "properties",
    [
        {"classification": {"name": "Ignore*"}},
        {"classification": "EXCLUDE"},
        {"name": " artefact 2"},
        {"exclude": True},
    ],
    ids=str,
)
def test_an_excluded_region_is_left_out_of_the_whole(slide_path, properties):
    outline = outline_of(feature(ring(0, 0, 5, 10), **properties))
    assert tissue_of(slide_path, outline=outline) == block(5, 2, 10, 8)


def test_exclusion_wins_over_inclusion(slide_path):
    outline = outline_of(feature(ring(0, 0, 6, 10), name="Tumor"), feature(ring(0, 0, 4, 10), name="Exclude"))
    assert tissue_of(slide_path, outline=outline) == block(4, 2, 6, 8)


def test_an_outline_that_crosses_itself_keeps_both_lobes(slide_path):
    bow_tie = [[x * TILE, y * TILE] for x, y in [(2, 2), (10, 8), (10, 2), (2, 8), (2, 2)]]
    assert {(2, 4), (9, 4)} < tissue_of(slide_path, outline=outline_of(feature(bow_tie))) < SECTION_TILES


def test_coordinates_start_at_the_bounds(tmp_path):
    path = write_mirax(tmp_path / "a.mrxs", section(), 1.0, origin_frames=(2, 1))
    assert tissue_of(path, outline=outline_of(feature(ring(0, 0, 5, 4)))) == block(2, 2, 5, 4)


def test_an_outline_that_misses_the_tissue_says_so(slide_path):
    with refused("no_tissue", "outline"):
        tissue_of(slide_path, outline=outline_of(feature(ring(20, 20, 30, 30))))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_every_form_of_geojson_gives_the_same_outline(encoding):
    one = feature(ring(0, 0, 5, 4))
    point = {"type": "Feature", "geometry": {"type": "Point", "coordinates": [1, 2]}, "properties": None}
    many = {"type": "MultiPolygon", "coordinates": [one["geometry"]["coordinates"]]}
    for form in (one, [one, point], one["geometry"], many):
        assert Outline.parse(json.dumps(form).encode(encoding)) == outline_of(one)


WORDS = st.sampled_from(
    ["type", "coordinates", "features", "geometry", "Polygon", "Feature", "FeatureCollection"]
)
JUNK = st.recursive(
    st.none() | st.floats() | WORDS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(WORDS, inner)
)


@given(JUNK)
def test_json_without_a_polygon_is_invalid_input(junk):
    with refused("invalid_input"):
        Outline.parse(json.dumps({"type": "Polygon", "coordinates": junk}))
    with refused("invalid_input"):
        Outline.parse(json.dumps(junk))
