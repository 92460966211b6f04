import numpy as np
import pytest
from shapely import box

from milscope.annotations.reading import read_annotations
from milscope.annotations.review import candidates, review_order, tile_doubts
from milscope.annotations.tile_labels import ClassedRegions, ClassNames
from milscope.errors import MilscopeError
from milscope.geometry import Rect, Tiles
from tests.core.annotations.files import asap_xml, feature, geojson

BOUNDS = Rect(1000, 500, 600, 100)
ROW = Tiles(np.array([(1000 + 100 * column, 500) for column in range(6)]), 100, 100)
CLASSES = ["benign", "atypical", "malignant"]


def labels_of(content, slide_class="malignant", negative="benign"):
    """A letter for each tile of the row: its class's first, or a dot."""
    annotations = read_annotations(content, "file")
    regions = ClassedRegions.from_annotations(annotations, ClassNames(CLASSES, negative), slide_class)
    return "".join("bam."[label] for label in regions.label(ROW, BOUNDS))


def drawn(*regions):
    return geojson(*(feature(box(left, 0, right, 100), classification=name) for name, left, right in regions))


@pytest.mark.parametrize(
    ("regions", "expected"),
    [
        ([], "......"),
        ([("Tumor", 0, 200), ("Atypical", 200, 300), ("Normal", 400, 500)], "mma.b."),
        ([("Normal", 100, 200), ("Tumor", 0, 400)], "mbmm.."),
        ([("Tumor", 100, 200), ("benign", 0, 400)], "bmbb.."),
        ([("Tumor", 0, 400), ("Ignore*", 100, 200), ("Stroma", 200, 300)], "m..m.."),
        ([("Tumor", 0, 100), ("Normal", 0, 100), ("Tumor", 100, 200), ("malignant", 100, 200)], ".m...."),
        ([("Tumor", 110, 120), ("Normal", 210, 220), ("Normal", 0, 200)], "bm...."),
        ([("", 0, 600), ("Tumor", 0, 100)], "m....."),
    ],
    ids=["none", "classes", "hole", "island", "unknown", "disagreement", "small lesion", "no class"],
)
def test_a_tile_has_the_class_of_the_smallest_region_around_it(regions, expected):
    assert labels_of(drawn(*regions)) == expected


def test_asap_counts_from_the_origin_of_the_file():
    assert labels_of(asap_xml(("_0", "", box(1100, 500, 1300, 600)))) == ".mm..."


def test_with_no_negative_class_normal_tissue_has_none():
    assert labels_of(drawn(("Tumor", 0, 100), ("Normal", 100, 200)), "atypical", negative=None) == "a....."


def test_a_lesion_on_a_negative_slide_is_refused():
    with pytest.raises(MilscopeError, match="labelled benign, but its annotations mark a lesion"):
        labels_of(drawn(("Tumor", 0, 100)), slide_class="benign")


def queue(scores, answered, count):
    slides = [
        candidates(own * (1 - own), ~is_answered, int(is_answered.sum()), count)
        for own, is_answered in zip(scores, answered, strict=True)
    ]
    return review_order(slides, count)


def test_slides_take_turns_with_their_least_sure_tiles():
    scores = np.array([[0.99, 0.52, 0.45, 0.6], [0.1, 0.0, 0.49, 1.0]])
    assert queue(scores, np.zeros((2, 4), bool), 4) == [(1, 2), (0, 1), (0, 2), (1, 0)]


def test_doubt_counts_for_more_beside_a_likely_lesion():
    tumour = np.array([0.9, 0.5, 0.9, 0.1, 0.5, 0.1, 0.5])
    tiles = Tiles(np.c_[[0, 10, 20, 30, 40, 50, 90], np.zeros(7, int)], 10, 10)
    doubts = tile_doubts(tiles, np.c_[1 - tumour, tumour], slide_class=1)
    assert doubts[[1, 4, 6]] == pytest.approx([0.25 * 0.9, 0.25 * 0.1, 0])
    assert doubts.argmax() == 1


def test_answering_a_batch_at_a_time_gives_the_tiles_of_one_long_queue():
    scores, answered = np.random.default_rng(0).random((7, 9)), np.zeros((7, 9), bool)
    whole, in_batches = queue(scores, answered, 40), []
    for _ in range(8):
        in_batches += (batch := queue(scores, answered, 5))
        answered[tuple(np.transpose(batch))] = True
    assert in_batches == whole
