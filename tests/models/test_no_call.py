"""Which tiles a model assesses, and when it makes no call."""

from collections import Counter

import numpy as np
import pytest

from milscope.checked_tiles import CheckedTiles, sum_around
from milscope.geometry import Tiles
from milscope.results.tile_map import NO_LABEL
from milscope.schemas.assessment import Flaw
from milscope.schemas.model_card import NormalMarks, TrainingData
from milscope_models.heads.learning.bags import LabelledBag
from milscope_models.suspicious_foci import ASSUMED_MARKS, suspicious_focus
from milscope_models.training.fit import fit_to_reference_slides
from tests.models.drawn_bags import LESION_TILES, draw_bag, values_of


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def grid(count, columns=10):
    return Tiles(64 * np.column_stack(np.divmod(np.arange(count), columns)[::-1]), 64, 64)


def checked(count=100, flawed=(), flaw=Flaw.FOCUS, **left_out):
    flaws = np.zeros(count, np.uint8)
    flaws[list(flawed)] = flaw
    return CheckedTiles(grid(count), flaws, Counter({Flaw[name]: tiles for name, tiles in left_out.items()}))


def as_format_1(model):
    unrecorded = dict.fromkeys(["tile_novelty_limit", "region_novelty_limit", "normal_marks"])
    return model.with_card(reference=model.card.reference.model_copy(update=unrecorded))


def test_flawed_tiles_make_no_finding_and_have_no_part_in_the_answer(model, rng):
    bag = draw_bag(rng, [0], tiles=100)
    prediction = model.predict(bag, checked(flawed=range(LESION_TILES)))
    assert (model.predict(bag).call, prediction.call) == ("tumour", "normal")
    assert prediction.outcome.figures == pytest.approx(
        model.predict(bag[LESION_TILES:]).outcome.figures, abs=1e-5
    )
    assert (values_of(prediction, "label")[:LESION_TILES] == NO_LABEL).all()
    assert not values_of(prediction, "attention")[:LESION_TILES].any()


@pytest.mark.parametrize(
    ("tiles", "cause"),
    [
        (checked(flawed=range(90, 96)), "6.0% is out of focus"),
        (checked(flawed=range(97, 100), flaw=Flaw.INK, INK=4), "6.7% is under ink"),
        (checked(UNREADABLE=7), "6.5% is unreadable"),
    ],
)
def test_a_negative_call_needs_coverage_and_a_finding_does_not(model, rng, tiles, cause):
    normal, tumour = (model.predict(draw_bag(rng, lesions, 100), tiles) for lesions in ([], [0]))
    assert (normal.call, normal.no_call.code) == (None, "tissue_not_assessed")
    assert cause in normal.no_call.message
    assert (tumour.call, [warning.code for warning in tumour.warnings]) == ("tumour", ["partly_assessed"])


def test_no_call_stands_on_less_than_half_of_the_tissue(model, rng):
    prediction = model.predict(draw_bag(rng, [0], 100), checked(flawed=range(45, 100)))
    assert prediction.no_call.code == "tissue_not_assessed"


def test_a_finding_only_on_the_rim_of_a_blur_is_no_call(model, rng):
    prediction = model.predict(draw_bag(rng, [0], 100), checked(flawed=range(10, 15)))
    assert "beside tissue" in prediction.no_call.message


def test_glass_does_not_count_against_coverage(model, rng):
    bag = draw_bag(rng, tiles=100)
    bag[40:] += 9
    assert model.predict(bag, checked(flawed=range(40, 100), flaw=Flaw.GLASS)).call == "normal"


@pytest.mark.parametrize("convert", [lambda model: model, as_format_1], ids=["fitted", "format 1"])
def test_a_band_of_other_tissue_is_not_assessed_even_if_it_looks_like_a_lesion(model, rng, convert):
    bag = draw_bag(rng, tiles=100)
    bag[70:, [0, 5, 6]] += 6
    prediction = convert(model).predict(bag, checked())
    assert (prediction.flaws[70:] == Flaw.UNFAMILIAR).mean() > 0.9
    assert not prediction.flaws[:60].any()
    assert "is another tissue or stain" in prediction.no_call.message


@pytest.mark.parametrize(("other", "features"), [(slice(70, 100), [5, 6]), (slice(90, 100), [0])])
def test_a_finding_is_doubted_beside_much_other_tissue_or_more_that_looks_alike(model, rng, other, features):
    bag = draw_bag(rng, [0], 100)
    bag[other, features] += 22
    assert "may only be another tissue" in model.predict(bag, checked()).no_call.message


def test_odd_tiles_at_a_sections_edge_are_as_familiar_as_those_further_in(model, rng):
    bag = draw_bag(rng, tiles=100)
    bag[[*range(90, 100), 44], 5:7] += 9
    bag[90:, 0] = -2
    prediction = model.predict(bag, checked())
    assert np.flatnonzero(prediction.flaws).tolist() == [44]


def test_a_weak_finding_does_not_stand_on_part_of_a_slide(model, rng):
    calibration, bag = model.card.calibration, draw_bag(rng, [0], 100)
    weak = {"log_scale": -30, "offsets": [0, 0.5], "offsets_per_size": [0, 0]}
    heads = {name: head.model_copy(update=weak) for name, head in calibration.heads.items()}
    unsure = model.with_card(calibration=calibration.model_copy(update={"heads": heads}))
    assert unsure.predict(bag, checked()).call == "tumour"
    assert "too weak" in unsure.predict(bag, checked(flawed=range(90, 100))).no_call.message


def test_an_unfamiliar_lesion_makes_no_finding_but_stops_a_negative_call(model, rng):
    bag = draw_bag(rng, [0], 100)
    bag[:LESION_TILES, 0] += 15
    assert model.predict(bag).no_call.code == "suspicious_focus"
    assert as_format_1(model).predict(bag).call == "tumour"  # its memory may simply lack the lesion


def test_a_rare_lesion_of_the_reference_slides_is_familiar(model, rng):
    def rare(has_lesion):
        bag = draw_bag(rng, tiles=1500)
        bag[: 2 * has_lesion, 0] += 25
        return bag

    bags = [LabelledBag(rare(at % 3 == 0), "normal" if at % 3 else "tumour") for at in range(12)]
    calibrated = fit_to_reference_slides(model, bags, TrainingData(description=""))
    prediction = calibrated.predict(rare(True))
    assert (prediction.call, prediction.flaws[:2].tolist()) == ("tumour", [Flaw.NONE] * 2)


def test_calibration_records_the_foci_of_normal_slides_and_a_larger_one_stops_the_call(model, rng):
    def with_foci(*sizes):
        bag = draw_bag(rng, tiles=100)
        for row, size in zip((0, 90), sizes, strict=False):
            bag[row : row + size, 0] += 7
        return bag

    bags = [LabelledBag(with_foci(3, 3), "normal", tiles=grid(100)) for _ in range(8)]
    bags += [LabelledBag(with_foci(10, 10), "tumour", tiles=grid(100)) for _ in range(4)]
    calibrated = fit_to_reference_slides(model, bags, TrainingData(description=""))
    assert calibrated.card.reference.normal_marks.largest_focus_tiles == 3

    calibration = calibrated.card.calibration
    lenient = {name: head.model_copy(update={"offsets": [99, 0]}) for name, head in calibration.heads.items()}
    always_normal = calibrated.with_card(calibration=calibration.model_copy(update={"heads": lenient}))
    assert always_normal.predict(with_foci(3, 3), checked()).call == "normal"
    assert always_normal.predict(with_foci(6), checked()).no_call.code == "suspicious_focus"
    assert as_format_1(always_normal).predict(with_foci(3), checked()).no_call.code == "suspicious_focus"


def test_on_a_large_slide_scattered_marks_are_chance_and_a_patchy_focus_is_not(rng):
    tiles, is_marked = grid(10_000, 100), rng.random((100, 100)) < 0.01
    assert suspicious_focus(tiles, is_marked.ravel(), ASSUMED_MARKS) is None
    is_marked[40:45:2, 40:45:2] = True  # no two of these touch
    assert suspicious_focus(tiles, is_marked.ravel(), ASSUMED_MARKS) >= 9
    assert (
        suspicious_focus(tiles, is_marked.ravel(), NormalMarks(largest_focus_tiles=12, marked_share=0.01))
        is None
    )


def test_too_few_tiles_get_no_call(model, rng):
    assert model.predict(draw_bag(rng, [0], tiles=15)).no_call.code == "too_few_tiles"
    assert model.predict(draw_bag(rng, [0], tiles=16)).call == "tumour"


@pytest.mark.parametrize("reach", [1, 2])
def test_sums_around_tiles_are_those_of_every_pair(rng, reach):
    cells, values = rng.integers(-4, 8, (60, 2)), rng.random(60)
    is_near = np.abs(cells[:, None] - cells).max(axis=2) <= reach
    np.testing.assert_allclose(
        sum_around(Tiles(cells * (30, 50) + 7, 30, 50), values, reach), is_near @ values
    )


def test_the_slides_of_a_patient_do_not_touch():
    joined = CheckedTiles.joined([checked(1, INK=1), checked(1, INK=2)])
    assert sum_around(joined.tiles, np.ones(2), 2).tolist() == [1, 1]
    assert joined.missed_shares() == {Flaw.INK: 0.6}
