import numpy as np
import pytest
import torch

from milscope.results.tile_map import NO_LABEL
from milscope.schemas.training import TrainingOptions
from milscope_models.heads import HEADS
from milscope_models.training.fit import fit_model
from tests.models.cards import blank_card
from tests.models.drawn_bags import LESION_TILES, draw_bag, draw_cohort, values_of

CARD = blank_card(negative_class="normal")
TILES = 16


def cohort():
    """Tumour slides hold the lesion, and as many tiles of a reaction to it. No slide label parts the two."""
    return draw_cohort({"normal": (), "tumour": (0, 1)}, per_class=6, seed=0, tiles=TILES)


def annotated(bag, lesion=1, reaction=0):
    labels = np.full(TILES, NO_LABEL)
    labels[: 2 * LESION_TILES] = np.repeat([lesion, reaction], LESION_TILES)
    return bag._replace(tile_labels=labels) if bag.target == "tumour" else bag


def fit(bags, heads=("targetedmil",), epochs=20):
    return fit_model(CARD, bags, TrainingOptions(device="cpu", heads=heads, epochs=epochs)).model


@pytest.mark.parametrize("lesion_kind", [0, 1])
def test_tile_labels_settle_what_slide_labels_cannot(lesion_kind):
    model = fit([annotated(bag, 1 - lesion_kind, lesion_kind) for bag in cohort()])
    scores = values_of(model.predict(draw_bag(np.random.default_rng(1), (0, 1), TILES)), "prob_tumour")
    is_marked = (scores > 0.5).reshape(-1, LESION_TILES)[:2]
    assert is_marked.tolist() == [[kind == lesion_kind] * LESION_TILES for kind in range(2)]


def test_a_bags_tile_labels_reach_every_network_but_the_one_that_lacks_it():
    *others, last = map(annotated, cohort())
    heads = tuple(name for name in HEADS if name != "linear")
    first, second = (fit([*others, bag], heads, epochs=1).network for bag in (last, annotated(last, 0, 1)))
    for head in heads:
        is_same = [
            all(map(torch.equal, one.parameters(), other.parameters()))
            for one, other in zip(first.ensemble(head), second.ensemble(head), strict=True)
        ]
        assert sorted(is_same) == [False] * 4 + [True], head
