"""The starter's answers on the atlas's whole slides, with their pixel size right and 12% off either way."""

import pytest
import shapely

from tests.running_service import running_service

pytestmark = pytest.mark.parametrize("scale", [1, 0.88, 1.12])
MAIN_MASS, GLAND = shapely.box(4600, 8400, 8800, 14700), shapely.box(2291, 3966, 2449, 4250)


@pytest.fixture(scope="module")
def analyse(tmp_path_factory, shared_data):
    with running_service(tmp_path_factory.mktemp("nodes")) as service:

        def analyse(name, scale):
            options = {} if scale == 1 else {"mpp": scale}  # the slides have about 1 µm a pixel
            return service.analyse(shared_data / "atlas" / f"{name}.tif", **options)["result"]

        yield analyse


def box_of(lesion):
    x, y, width, height = lesion["box"].values()
    return shapely.box(x, y, x + width, y + height)


def test_a_large_metastasis_is_tumour_and_is_measured_where_it_lies(analyse, scale):
    result = analyse("nodes-large-metastasis", scale)
    strongest = result["lesions"][0]
    assert (result["prediction"], strongest["category"]) == ("tumour", "macrometastasis")
    assert strongest["length_mm"] > 2
    assert MAIN_MASS.contains(box_of(strongest))


def test_nodes_with_pigment_blood_and_a_fold_are_normal(analyse, scale):
    result = analyse("nodes-benign", scale)
    assert result["prediction"] == "normal"
    assert "mm is not ruled out" in result["cannot_rule_out"]


def test_a_tiny_metastasis_is_not_surely_normal_and_its_gland_is_offered(analyse, scale):
    result = analyse("nodes-tiny-metastasis", scale)
    assert result["probabilities"]["normal"] <= 0.95
    assert any(GLAND.intersects(box_of(place)) for place in result["lesions"][:5])


def test_a_duodenum_gets_no_call_and_no_lesion(analyse, scale):
    result = analyse("duodenum-benign", scale)
    assert (result["no_call"]["code"], result.get("lesions")) == ("unfamiliar_tissue", None)
