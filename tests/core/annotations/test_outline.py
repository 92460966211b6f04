import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from milscope.annotations.outline import Outline
from milscope.errors import MilscopeError
from milscope.geometry import Rect, Tiles
from tests.core.annotations.files import asap_xml, feature, geojson

ROW = Tiles(np.array([(x, 0) for x in range(0, 400, 100)]), 100, 100)
FIRST, FIRST_THREE = shapely.box(0, 0, 100, 100), shapely.box(0, 0, 300, 100)


def kept(text, left=0):
    return np.flatnonzero(Outline.parse(text).keeps(ROW, Rect(left, 0, 400, 100))).tolist()


@pytest.mark.parametrize(
    "properties",
    [
        *({"exclude": answer} for answer in ("true", " TRUE ", "yes", 1, "1")),
        {"Exclude": True},
        {"include": False},
        {"metadata": {"exclude": "true"}},
        {"name": "Tumor near ink", "exclude": True},
        *({"name": name} for name in ("Ink", "blue_ink 2", "PenMark", "Tissue folds", "Out-of-focus")),
        *({"name": name} for name in ("Air bubble", "blurry area", "Do not analyse", "Region to exclude")),
        {"classification": {"name": "Fold"}, "name": "upper left"},
        {"classification": {"name": "Region*"}, "name": "Blur"},
        {"classification": {"names": ["Tumor", "Ignore*"]}},
        {"classification": {"name": "Tumor"}, "name": "Exclude: not in focus"},
        {"classification": {"name": "Ignore*"}, "objectType": "detection"},
        {"label": "ink"},
    ],
    ids=str,
)
def test_a_region_marked_to_be_left_out_is_never_the_one_analysed(properties):
    assert kept(geojson(feature(FIRST, **properties))) == [1, 2, 3]


@pytest.mark.parametrize(
    "properties",
    [
        {},
        {"exclude": "false"},
        {"name": "Inked margin", "exclude": False},
        *({"name": name} for name in ("Pink", "Penile urethra", "Pending", "ROI 1", "Stroma", "Опухоль")),
        {"classification": {"name": "Tumor"}, "name": "next to the fold"},
        {"objectType": "tmaCore", "name": "A-1"},
    ],
    ids=str,
)
def test_any_other_region_is_analysed(properties):
    assert kept(geojson(feature(FIRST, **properties))) == [0]


@pytest.mark.parametrize(
    ("properties", "cause"),
    [
        ({"name": "Tumor near ink"}, "the name 'Tumor near ink' may mark tissue"),
        ({"name": "no folds"}, "may mark tissue"),
        ({"name": "Artefact-free"}, "may mark tissue"),
        ({"classification": {"name": "Tumor"}, "name": "Ink"}, "the class 'Tumor' and the name 'Ink'"),
        ({"name": "Exclude", "exclude": "false"}, "exclude is false"),
        ({"exclude": "maybe"}, "exclude is 'maybe'"),
        ({"objectType": "cell"}, "only detections"),
    ],
    ids=str,
)
def test_what_is_ambiguous_is_refused_with_its_cause(properties, cause):
    with pytest.raises(MilscopeError, match=cause):
        kept(geojson(feature(FIRST, **properties)))


def test_cells_beside_an_artefact_do_not_become_the_outline():
    cell = feature(FIRST_THREE, id="PathCellObject")

    assert kept(geojson(cell, feature(FIRST, name="Ink"))) == [1, 2, 3]


def test_an_annotation_nested_in_another_is_read():
    assert kept(geojson(feature(FIRST_THREE, childObjects=[feature(FIRST, name="Ink")]))) == [1, 2]


def test_camelyon_xml_counts_from_the_files_origin():
    assert kept(asap_xml(("_0", "_0", FIRST_THREE), ("_2", "_1", FIRST)), left=-200) == [1, 2]


@given(st.lists(st.tuples(st.integers(0, 3), st.integers(1, 4), st.booleans()), min_size=1, max_size=5))
def test_the_kept_tiles_are_those_included_less_those_excluded(spans):
    drawn = [
        feature(shapely.box(100 * first, 0, 100 * (first + count), 100), exclude=str(excluded))
        for first, count, excluded in spans
    ]
    included, excluded = (
        {tile for first, count, flag in spans if flag == side for tile in range(first, min(4, first + count))}
        for side in (False, True)
    )

    assert set(kept(geojson(*drawn))) == (included or {0, 1, 2, 3}) - excluded


def test_imagescopes_shapes_and_its_negative_pen_are_read():
    def region(kind, corners, negative=0):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in corners)
        return f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices>{vertices}</Vertices></Region>'

    ellipse, ruler = region(2, [(0, 0), (320, 100)]), region(4, [(300, 0), (400, 100)])
    regions = ellipse + ruler + region(0, FIRST.exterior.coords, negative=1)
    text = f'<Annotations><Annotation Name="Tumor"><Regions>{regions}</Regions></Annotation></Annotations>'
    assert kept(text, left=1000) == [1, 2]
