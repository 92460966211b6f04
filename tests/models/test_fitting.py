import weakref

import numpy as np
import pytest
import torch

from milscope.errors import MilscopeError
from milscope.schemas.model_card import TrainingData
from milscope_models.calibration import calibrate
from milscope_models.training.bags import LabelledBag
from milscope_models.training.calibrating import ScoredBag, fit_calibration
from milscope_models.training.fit import fit_model, fit_to_reference_slides
from tests.models.cards import blank_card
from tests.models.drawn_bags import QUICK, draw_bag, draw_cohort

TWO_CLASSES = [(), (0,)]
BRIEF = QUICK.model_copy(update={"acmil_epochs": 1, "targetedmil_epochs": 1, "members": 1})


def fit(card, lesions, options=QUICK, per_class=16):
    train, validation = draw_cohort(lesions, per_class, seed=0), draw_cohort(lesions, 6, seed=1)
    return fit_model(card, train, validation, options).model


def accuracy(model, lesions, head=None):
    right = []
    for bag in draw_cohort(lesions, 10, seed=2):
        prediction = model.predict(bag.features)
        probabilities = prediction.head_probabilities[head] if head else prediction.probabilities
        right.append(probabilities.argmax() == bag.label)
    return np.mean(right)


@pytest.mark.parametrize("head", ["acmil", "targetedmil"])
def test_each_head_learns_the_slide_label(model, head):
    assert accuracy(model, TWO_CLASSES, head) >= 0.95


def test_tile_labels_are_learned_from_slide_labels(model):
    prediction = model.predict(draw_bag(np.random.default_rng(5), [0]))
    assert prediction.tile_labels.tolist() == [1] * 4 + [0] * 36


def test_the_epoch_kept_has_the_best_validation_auc_after_the_warm_up(fitted):
    assert [curve.head for curve in fitted.curves] == ["acmil", "targetedmil", "targetedmil"]
    for curve, warm_up in zip(fitted.curves, (0, 5, 5), strict=True):
        assert curve.chosen_epoch > warm_up
        assert curve.validation_auc[curve.chosen_epoch - 1] == max(curve.validation_auc[warm_up:])


def test_graded_classes_label_low_grade_tiles_on_a_high_grade_slide():
    lesions = [(0,), (), (0, 1)]  # the negative class is not the first
    model = fit(blank_card(["low", "benign", "high"], negative_class="benign"), lesions)
    labels = model.predict(draw_bag(np.random.default_rng(5), [0, 1])).tile_labels
    assert labels.tolist() == [0] * 4 + [2] * 4 + [1] * 32
    assert accuracy(model, lesions) >= 0.95


@pytest.mark.parametrize("attention", ["gated", "multihead"])
def test_subtypes_with_no_negative_class_get_acmil_alone(attention):
    lesions = [(0,), (1,)]
    model = fit(blank_card(["ductal", "lobular"]), lesions, QUICK.model_copy(update={"attention": attention}))
    assert model.card.heads.targetedmil is None
    assert accuracy(model, lesions) >= 0.95


def test_a_seed_repeats_and_another_differs():
    card, bag = blank_card(negative_class="normal"), draw_bag(np.random.default_rng(5))
    first, again, other = (
        fit(card, TWO_CLASSES, BRIEF.model_copy(update={"seed": seed}), 4).predict(bag).probabilities[1]
        for seed in (0, 0, 1)
    )
    assert first == again != other


def test_bags_are_read_from_disk_and_not_kept(tmp_path):
    readings = []

    class OnDisk:
        def __init__(self, features):
            self.path = tmp_path / f"{id(self)}.npy"
            np.save(self.path, features)

        def __array__(self, dtype=None, copy=None):
            assert sum(reading() is not None for reading in readings) <= 1
            readings.append(weakref.ref(features := np.load(self.path)))
            return features

    bags = [LabelledBag(OnDisk(bag.features), bag.label) for bag in draw_cohort(TWO_CLASSES, 6, seed=0)]
    fit_model(blank_card(negative_class="normal"), bags[::2], bags[1::2], BRIEF)
    assert len(readings) > len(bags)


def test_a_class_missing_from_validation_is_named():
    bags = draw_cohort(TWO_CLASSES, 2, seed=0)
    with pytest.raises(MilscopeError, match="No validation slide has the label 'tumour'"):
        fit_model(blank_card(), bags, bags[:2], BRIEF)


def test_calibration_learns_that_larger_slides_score_higher_by_chance():
    rng = np.random.default_rng(0)

    def logits(score):
        return {"targetedmil": torch.tensor([0, score], dtype=torch.float32)}

    bags = [
        ScoredBag(logits(np.log(tiles) + 2 * label + rng.normal(0, 0.5)), tiles, label)
        for tiles in (100, 1000, 10_000)
        for label in (0, 1) * 30
    ]
    calibration, _ = fit_calibration(bags, len(bags))
    assert calibrate(logits(8), 100, calibration)[0][1] > 0.9
    assert calibrate(logits(8), 10_000, calibration)[0][1] < 0.1


def test_the_better_head_gets_the_weight_and_few_slides_give_no_certainty():
    rng = np.random.default_rng(0)
    bags = [
        ScoredBag(
            {"acmil": torch.tensor([0, rng.normal()]), "targetedmil": torch.tensor([0.0, label])}, 9, label
        )
        for label in (0, 1) * 5
    ]
    calibration, _ = fit_calibration(bags, len(bags))
    assert calibration.heads["targetedmil"].weight > 0.8
    assert 0.7 < calibrate(bags[1].logits, 9, calibration)[0][1] < 0.95


def test_reference_slides_give_a_bare_model_a_calibration_and_no_call(model):
    bare = model.with_card(calibration=None, reference=None)
    seen = TrainingData(description="", slide_sha256s=["digest"])
    calibrated = fit_to_reference_slides(bare, draw_cohort(TWO_CLASSES, 8, seed=3), seen)
    bag = draw_bag(np.random.default_rng(5))
    assert bare.predict(bag + 4).no_call is None
    assert calibrated.predict(bag + 4).no_call.code == "unfamiliar_tissue"
    assert (calibrated.predict(bag).no_call, calibrated.predict(bag).warnings) == (None, [])
    assert calibrated.card.training_data.slide_sha256s == ["digest"]


@pytest.mark.parametrize("per_class", [1, 3])
def test_too_few_reference_slides_are_refused(model, per_class):
    with pytest.raises(MilscopeError, match="at least 8 slides"):
        fit_to_reference_slides(model, draw_cohort(TWO_CLASSES, per_class, 3), TrainingData(description=""))
