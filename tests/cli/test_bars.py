import io
import sys
import threading

from bitneuron.cli.bars import progress_bar


class Terminal(io.StringIO):
    def __init__(self):
        super().__init__()
        self.changed = threading.Condition()

    def isatty(self):
        return True

    def write(self, text):
        with self.changed:
            self.changed.notify()
            return super().write(text)

    def comes_to_show(self, text):
        with self.changed:
            return self.changed.wait_for(lambda: text in self.getvalue(), 60)


def test_each_stage_shows_even_if_it_reports_nothing_and_the_line_is_then_cleared(monkeypatch):
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with progress_bar("waiting") as progress:
        assert terminal.comes_to_show("waiting")
        progress("working", 0.5)
        assert terminal.comes_to_show("working  50%")
    assert terminal.getvalue().split("\r")[-2].isspace()
