import pytest

from milscope_models.training.fit import fit_model
from tests.models.cards import blank_card
from tests.models.drawn_bags import QUICK, draw_cohort


@pytest.fixture(scope="session")
def fitted():
    lesions = [(), (0,)]
    card = blank_card(negative_class="normal")
    return fit_model(card, draw_cohort(lesions, 16, seed=0), draw_cohort(lesions, 12, seed=1), QUICK)


@pytest.fixture(scope="session")
def model(fitted):
    return fitted.model
