from click.testing import CliRunner

from milscope.results.output_folder import write_outputs
from milscope_cli.main import main
from tests.core.results.analyses import lattice, make_analysis
from tests.core.results.test_folder import files_in


def test_predict_sets_aside_the_earlier_result_of_a_slide_that_now_fails(tmp_path):
    folder = tmp_path / "out" / "case"
    write_outputs(make_analysis(lattice(1, 1), [1]), None, folder)
    earlier = {f"earlier-result/{name}" for name in files_in(folder)}
    (folder / "notes.txt").touch()
    (tmp_path / "case.h5").write_text("no features")

    outcome = CliRunner().invoke(main, ["predict", str(tmp_path / "case.h5"), "--out", str(folder.parent)])

    assert outcome.exit_code == 1
    assert files_in(folder) == {"notes.txt", *earlier}
