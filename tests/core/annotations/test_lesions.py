import pytest
import shapely

from milscope.annotations.lesions import read_lesions
from milscope.errors import MilscopeError
from tests.core.annotations.files import asap_xml, feature, geojson

LARGE, SMALL, APART = shapely.box(0, 0, 100, 100), shapely.box(10, 10, 20, 20), shapely.box(200, 0, 210, 10)
TUMOUR = feature(LARGE, classification={"name": "Tumor"})


@pytest.fixture
def drawing(tmp_path):
    def read(text, classes=("tumour",)):
        (tmp_path / "slide.json").write_text(text, encoding="utf-8")
        return read_lesions(tmp_path / "slide.json", classes, "normal")

    return read


@pytest.mark.parametrize(
    ("name", "area"), [("Tumor", 100), ("tumour_2", 100), ("Annotation 1", 100), ("Normal", 0), ("Stroma", 0)]
)
def test_a_name_counts_where_there_is_no_class(drawing, name, area):
    assert drawing(geojson(feature(SMALL, name=name))).lesions.area == area


@pytest.mark.parametrize(
    "properties", [{"name": "Exclusion"}, {"name": "Normal"}, {"name": "Fold"}, {"exclude": "true"}], ids=str
)
def test_what_is_normal_or_left_out_is_a_hole(drawing, properties):
    assert drawing(geojson(TUMOUR, feature(SMALL, **properties))).lesions.area == 9900


def test_a_polygons_own_hole_is_one(drawing):
    assert drawing(geojson(feature(LARGE - SMALL))).lesions.area == 9900


def test_a_larger_exclusion_cuts_what_it_overlaps_but_spares_an_island(drawing):
    island = feature(shapely.box(200, 10, 210, 20), name="Tumor")
    exclusion = feature(shapely.box(50, 0, 900, 900), name="Exclusion")

    assert drawing(geojson(TUMOUR, exclusion, island)).lesions.area == 5000 + 100


@pytest.mark.parametrize(
    "kind",
    [
        {"id": "PathDetectionObject"},
        {"id": "PathCellObject"},
        {"object_type": "cell"},
        {"objectType": "tile"},
    ],
    ids=str,
)
def test_no_version_of_qupath_makes_a_detection_a_lesion(drawing, kind):
    found = drawing(geojson(TUMOUR, feature(APART, classification={"name": "Tumor"}, **kind)))

    assert (found.lesions.area, found.other_groups) == (10_000, {"detections"})


def test_a_class_of_the_model_is_never_an_artefact(drawing):
    assert drawing(geojson(feature(SMALL, name="Fold")), classes=["fold"]).lesions.area == 100


def test_camelyons_third_annotation_is_not_its_group_of_holes(drawing):
    assert drawing(asap_xml(("_0", "_2", SMALL), ("None", "_2", APART))).lesions.area == 200


@pytest.mark.parametrize(
    ("features", "cause"),
    [
        ([feature(SMALL, classification="Tumor", name="Normal")], "both as a lesion and as normal"),
        ([feature(LARGE), feature(SMALL, name="Tumor")], "has no class and lies around a lesion"),
    ],
)
def test_what_is_ambiguous_is_refused_with_the_files_name(drawing, features, cause):
    with pytest.raises(MilscopeError, match=f"slide.json: .*{cause}"):
        drawing(geojson(*features))
