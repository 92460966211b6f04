import io
import sys
from types import SimpleNamespace

from milscope import progress_display
from milscope.progress import Reporter, reporting


def test_a_log_gets_a_line_for_each_stage_and_one_every_ten_seconds(monkeypatch, capsys):
    clock = SimpleNamespace(seconds=0)
    monkeypatch.setattr(progress_display, "monotonic", lambda: clock.seconds)

    with reporting(True) as reporter:
        for clock.seconds in range(25):
            reporter.report("embedding", clock.seconds, 25)
            reporter.for_slide("a.svs")("tissue", 1, 2)
        clock.seconds = 30
        reporter.for_slide("b.svs")("tissue", 1, 2)
        reporter.report("fitting", 0, 3)

    assert capsys.readouterr() == (
        "",
        "embedding 0/25\nembedding 10/25\nembedding 20/25\nembedding 24/25; b.svs: tissue 1/2\nfitting 0/3\n",
    )


def test_a_terminal_gets_bars_and_names_are_no_markup(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setenv("TERM", "xterm")

    with reporting(True) as reporter:
        reporter.report("embedding", 1, 4)
        reporter.for_slide("[/b].svs")("tissue", 1, 2)
        reporter.say("A note.")
        reporter.report("fitting", 2, 3)

    assert all(part in terminal.getvalue() for part in ("1/4", "[/b].svs: tissue", "A note.\n", "2/3"))


def test_a_notebook_gets_html_bars_in_which_names_stay_text(monkeypatch):
    shown = []
    output = SimpleNamespace(update=lambda bundle, raw: shown.append(bundle))
    ipython = SimpleNamespace(
        get_ipython=lambda: SimpleNamespace(kernel=None),
        display=SimpleNamespace(display=lambda *_, **__: output),
    )
    monkeypatch.setitem(sys.modules, "IPython", ipython)

    with reporting(True) as reporter:
        reporter.report("<b>", 1, 4)

    assert shown[0]["text/html"] == '<progress value="1" max="4"></progress> &lt;b&gt; 1/4'
    assert shown[-1] == {"text/plain": ""}


def test_progress_can_be_turned_off_and_a_reporter_used_again_starts_with_no_notes(capsys):
    own = Reporter()
    for progress in (False, own, own):
        with reporting(progress) as reporter:
            reporter.report("embedding", 0, 1)
            reporter.note("A note.")
            assert reporter.notes == ["A note."]

    assert capsys.readouterr() == ("", "")
