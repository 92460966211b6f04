import json

import numpy as np
import pytest

from milscope.errors import MilscopeError
from milscope.results.analysis import Analysis
from milscope_pipelines.analyse.requests import AnalysisRequest


@pytest.fixture
def saved(analyser, slide, tmp_path):
    analysis = analyser.analyse(AnalysisRequest(slide, "tiny"))
    analysis.save(tmp_path)
    return analysis


def test_a_saved_analysis_loads_unchanged(saved, tmp_path):
    loaded = Analysis.load(tmp_path)
    assert (loaded.result, loaded.card) == (saved.result, saved.card)
    np.testing.assert_equal([vars(each) for each in loaded.maps], [vars(each) for each in saved.maps])


def test_a_result_from_a_newer_release_is_refused(saved, tmp_path):
    (tmp_path / "result.json").write_text(json.dumps({"format_version": 3}))
    with pytest.raises(MilscopeError, match="newer_format"):
        Analysis.load(tmp_path)


@pytest.mark.parametrize("name", ["result.json", "model.json", "tiles.npz"])
def test_a_result_that_is_cut_off_is_named_as_such(saved, tmp_path, name):
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:100])
    with pytest.raises(MilscopeError, match="is not a whole result"):
        Analysis.load(tmp_path)
