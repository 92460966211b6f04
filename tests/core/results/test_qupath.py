import json

import numpy as np
import pytest
import shapely
from geojson_pydantic import FeatureCollection
from hypothesis import given

from milscope.geometry import Rect
from milscope.results.qupath import regions_geojson, tiles_geojson
from milscope.results.tile_tables import TILES_PER_PIECE
from tests.core.results.analyses import lattice, make_analysis, scattered_tiles, slide_info


def validated(pieces):
    """The features as (shape, properties), once they pass RFC 7946 and what QuPath asks for."""
    text = "".join(pieces)
    FeatureCollection.model_validate_json(text)
    features = [
        (shapely.geometry.shape(one["geometry"]), one["properties"]) for one in json.loads(text)["features"]
    ]
    for shape, properties in features:
        assert shape.is_valid
        assert all(part.exterior.is_ccw for part in shapely.get_parts(shape))
        assert all(isinstance(value, int | float) for value in properties["measurements"].values())
        if "classification" in properties:
            assert list(properties["classification"]) == ["name", "color"]
            assert len(bytes(properties["classification"]["color"])) == 3
    return features


def regions_of(analysis, name):
    return [one for one in validated(regions_geojson(analysis)) if one[1]["classification"]["name"] == name]


def test_tiles_carry_their_class_and_measurements():
    analysis = make_analysis(lattice(2, 1), [0, 1], branches=1)

    assert validated(tiles_geojson(analysis))[1][1] == {
        "objectType": "tile",
        "classification": {"name": "tumour", "color": [240, 228, 66]},
        "measurements": {
            "Tile probability: tumour": 1,
            "Tile probability: normal": 0,
            "Mean attention (× even attention)": 1.4621,
            "Attention: branch 1 (× even attention)": 1.4621,
        },
    }


def test_coordinates_count_from_the_origin_of_the_bounds():
    slide = slide_info(Rect(5000, 7000, 200, 100))
    analysis = make_analysis(lattice(2, 1, origin=(5000, 7000)), [0, 1], slide=slide)

    assert validated(tiles_geojson(analysis))[1][0].bounds == (100, 0, 200, 100)
    assert regions_of(analysis, "tumour")[0][0].bounds == (100, 0, 200, 100)


def test_every_tile_keeps_its_own_label_across_pieces():
    count = TILES_PER_PIECE + 2
    features = validated(tiles_geojson(make_analysis(lattice(count, 1), np.arange(count) == count - 1)))

    assert [shape.bounds[0] for shape, one in features if one["classification"]["name"] == "tumour"] == [
        100 * (count - 1)
    ]


def test_a_ring_of_tiles_is_one_region_with_a_hole():
    chances = [0.75, 0.75, 0.75, 0.75, 0, 0.75, 0.75, 0.75, 1]
    slide = slide_info(Rect(0, 0, 300, 300), x_um=0.5, y_um=1)

    [(ring, properties)] = regions_of(make_analysis(lattice(3, 3), chances, slide=slide), "tumour")

    assert (len(ring.exterior.coords), len(ring.interiors)) == (5, 1)
    assert properties["objectType"] == "annotation"
    assert properties["measurements"] == pytest.approx(
        {"Tiles": 8, "Mean probability": 0.7812, "Peak probability": 1, "Area mm²": 0.04}
    )


def test_tiles_that_meet_at_a_corner_are_one_focus():
    regions = regions_of(make_analysis(lattice(4, 2), [1, 0, 0, 1, 0, 1, 0, 0]), "tumour")

    assert [properties["measurements"]["Tiles"] for _, properties in regions] == [2, 1]


@given(scattered_tiles)
def test_regions_cover_exactly_their_tiles(tiles):
    x, y = tiles.corners_px.T
    union = shapely.union_all(shapely.box(x, y, x + tiles.width_px, y + tiles.height_px))

    shapes = [shape for shape, _ in regions_of(make_analysis(tiles, np.ones(len(tiles))), "tumour")]

    assert shapely.union_all(shapes).equals(union)
    assert sum(shape.area for shape in shapes) == union.area


def test_a_speckled_map_gives_valid_regions():
    chances = np.random.default_rng(0).random(900) < 0.5

    regions = regions_of(make_analysis(lattice(30, 30), chances), "tumour")

    assert sum(shape.area for shape, _ in regions) == chances.sum() * 100**2


def test_evidence_has_no_area():
    [(_, properties)] = regions_of(make_analysis(lattice(1, 1), [1], scores="evidence"), "tumour")

    assert list(properties["measurements"]) == ["Tiles", "Mean evidence", "Peak evidence"]


def test_a_model_without_tile_labels_gives_unclassified_tiles_and_no_regions():
    analysis = make_analysis(lattice(1, 1), [1], scores=None)

    assert "classification" not in validated(tiles_geojson(analysis))[0][1]
    assert validated(regions_geojson(analysis)) == []
