import numpy as np
import pytest

from milscope.errors import MilscopeError
from milscope.results.layers import find_layer, layer_values, list_layers
from milscope.results.scales import (
    ATTENTION_STOPS,
    HARMLESS_SCORE_STOPS,
    LIKENESS_STOPS,
    SCORE_STOPS,
    class_stops,
    colorize,
)
from tests.core.results.analyses import lattice, make_analysis


def names(analysis):
    return [layer.name for layer in list_layers(analysis.result)]


def test_a_finding_is_shown_first_even_on_a_negative_slide():
    analysis = make_analysis(lattice(2, 1), [0, 0], probabilities={"normal": 0.99, "tumour": 0.01})

    assert (
        " ".join(names(analysis)) == "prob_tumour prob_normal label attention attention_1 attention_2 tiles"
    )


def test_a_model_offers_only_the_layers_that_it_computes():
    assert names(make_analysis(lattice(1, 1), [0], scores=None, branches=1)) == [
        "attention",
        "attention_1",
        "tiles",
    ]
    assert names(make_analysis(lattice(1, 1), [0], branches=0)) == [
        "prob_tumour",
        "prob_normal",
        "label",
        "tiles",
    ]


def test_acmil_tile_scores_are_called_evidence():
    layer = list_layers(make_analysis(lattice(1, 1), [0], scores="evidence").result)[0]

    assert (layer.title, layer.unit) == ("Tile evidence: tumour", "evidence")


@pytest.mark.parametrize("columns", [3, 300])
def test_even_attention_is_one_whatever_the_tile_count(columns):
    analysis = make_analysis(lattice(columns, 1), np.zeros(columns))

    assert layer_values(analysis, find_layer(analysis.result, "attention"))[1] == pytest.approx(1)


def test_an_unknown_layer_is_answered_with_those_there_are():
    with pytest.raises(MilscopeError, match=r"not_found.*attention_2"):
        find_layer(make_analysis(lattice(1, 1), [0]).result, "attention_3")


@pytest.mark.parametrize("stops", [SCORE_STOPS, HARMLESS_SCORE_STOPS, ATTENTION_STOPS, LIKENESS_STOPS])
def test_ramps_rise_in_lightness_so_that_they_read_without_hue(stops):
    luminance = (np.array([stop.rgb for stop in stops]) / 255) ** 2.2 @ (0.2126, 0.7152, 0.0722)

    assert (np.diff(luminance) > 0.03).all()


def test_attention_is_coloured_by_its_logarithm_and_held_at_the_ends():
    none, two, thousand = colorize(np.array([0, 2, 1000.0]), "log", ATTENTION_STOPS)

    assert none[3] == 0
    assert two[:3] == pytest.approx(np.mean([ATTENTION_STOPS[1].rgb, ATTENTION_STOPS[2].rgb], axis=0), abs=1)
    assert tuple(thousand) == (*ATTENTION_STOPS[-1].rgb, 255)


def test_every_class_has_a_colour_of_its_own():
    stops = class_stops([f"class {number}" for number in range(30)], "class 4")

    assert len({stop.color for stop in stops}) == 30


@pytest.mark.parametrize(
    ("classes", "negative_class", "yellow"),
    [
        (["benign", "atypical", "malignant"], None, ["malignant"]),
        (["normal", "benign", "invasive carcinoma"], "normal", ["invasive carcinoma"]),
        (["non-tumour", "benign tumour", "tumor_free", "Tumor"], None, ["Tumor"]),
        (["gutartig", "bösartig"], None, []),
        (["tumour", "other"], "tumour", []),
    ],
)
def test_only_tumour_has_tumours_colour(classes, negative_class, yellow):
    tumours = class_stops(["normal", "tumour"], "normal")[1].color

    assert [stop.label for stop in class_stops(classes, negative_class) if stop.color == tumours] == yellow


def test_the_scores_of_a_harmless_class_are_not_drawn_like_a_finding():
    result = make_analysis(lattice(1, 1), [0], classes=("other", "benign", "abnormal")).result

    assert {layer.class_name: layer.stops for layer in list_layers(result) if layer.class_name} == {
        "other": HARMLESS_SCORE_STOPS,
        "benign": HARMLESS_SCORE_STOPS,
        "abnormal": SCORE_STOPS,
    }
