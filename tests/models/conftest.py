import pytest

from milscope_models.training.fit import fit_model
from tests.models.cards import blank_card
from tests.models.drawn_bags import QUICK, TWO_CLASSES, draw_cohort


@pytest.fixture(scope="session")
def fitted():
    options = QUICK.model_copy(update={"acmil_epochs": 16})
    return fit_model(blank_card(negative_class="normal"), draw_cohort(TWO_CLASSES, 50, seed=0), options)


@pytest.fixture(scope="session")
def model(fitted):
    return fitted.model
