import numpy as np
import pytest
from lifelines import KaplanMeierFitter
from lifelines.statistics import logrank_test
from lifelines.utils import concordance_index

from milscope.reports.answers import answers_of
from milscope.schemas.task import Survival
from tests.pipelines.studies.test_metrics import SURVIVAL, answer


@pytest.mark.filterwarnings("ignore:::lifelines")
@pytest.mark.parametrize("most_slides", [1, 5])
def test_the_curves_and_the_log_rank_test_count_patients_as_lifelines_does_on_tied_times(most_slides):
    random = np.random.default_rng(0)
    times, events, risks = (
        random.integers(1, 9, 60),
        random.random(60) < 0.6,
        random.integers(-3, 4, 60) + 0.5,
    )
    answers = [
        answer(at, Survival(times[at], events[at]), risks[at] + spread)
        for at in range(60)
        for spread in np.linspace(-1, 1, random.integers(most_slides) + 3)[1:-1]
    ]
    groups, high = answers_of(answers, SURVIVAL).risk_groups(), risks > 0

    expected = logrank_test(times[high], times[~high], events[high], events[~high])
    assert groups.log_rank_p == pytest.approx(expected.p_value)
    curve, fitted = groups.curves["high risk"], KaplanMeierFitter().fit(times[high], events[high])
    assert curve.surviving == pytest.approx(fitted.predict(curve.times).tolist())
    assert curve.at_risk == fitted.event_table.at_risk[curve.times].tolist()
    if most_slides == 1:
        c_index = answers_of(answers, SURVIVAL).scores().c_index.value
        assert c_index == pytest.approx(concordance_index(times, -risks, events))
