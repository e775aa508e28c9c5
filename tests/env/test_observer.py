import threading

import pytest

from coins_env import Observer, observing
from coins_env.support.observer import TerminalObserver, observer, tracking


class Recorder(Observer):
    def __init__(self):
        self.calls = []

    def progress(self, task, done, total, remark):
        self.calls.append((task, done, total, remark))

    def task_ended(self, task):
        self.calls.append((task, "ended"))


def report_everything():
    observer().message("news")
    observer().warning("trouble")
    with tracking("Games", 2) as report:
        report(2)


def test_by_default_messages_go_to_standard_error_and_warnings_to_the_log(capsys, caplog):
    report_everything()
    printed = capsys.readouterr()
    assert printed.out == ""
    assert "news" in printed.err
    assert caplog.record_tuples == [("coins_env", 30, "trouble")]


def test_the_base_class_silences_the_library(capsys, caplog):
    with observing(Observer()):
        report_everything()
    assert capsys.readouterr() == ("", "")
    assert not caplog.records


def test_blocks_nest_and_an_error_restores_the_observer_before():
    default = observer()
    outer = Recorder()
    with observing(outer):
        with pytest.raises(KeyError), observing(Recorder()):
            raise KeyError
        assert observer() is outer
    assert observer() is default


def test_other_threads_keep_their_own_observer():
    found = []
    with observing(Recorder()):
        thread = threading.Thread(target=lambda: found.append(observer()))
        thread.start()
        thread.join()
    assert found == [observer()]


def test_a_task_reports_from_any_thread_and_ends_even_when_it_is_stopped():
    recorder = Recorder()
    with observing(recorder), pytest.raises(KeyboardInterrupt), tracking("Games", 5) as report:
        thread = threading.Thread(target=report, args=(3, "so far"))
        thread.start()
        thread.join()
        raise KeyboardInterrupt
    assert recorder.calls == [("Games", 0, 5, ""), ("Games", 3, 5, "so far"), ("Games", "ended")]


@pytest.mark.parametrize(
    ("line_seconds", "lines"),
    [(0, ["Games: 0 of 2,000.", "Games: 1,500 of 2,000. $0.10"]), (3600, [])],
)
def test_outside_a_terminal_progress_is_a_line_now_and_then(capsys, line_seconds, lines):
    with observing(TerminalObserver(line_seconds)), tracking("Games", 2000) as report:
        report(1500, "$0.10")
    assert capsys.readouterr().err.splitlines() == lines


def test_text_cannot_steer_the_terminal(capsys, caplog):
    observer().message("[red]one\x1b[2J\ntwo")
    observer().warning("three\x1b[2J\nfour")
    assert capsys.readouterr().err.startswith("[red]one [2J\ntwo\n")
    assert caplog.messages == ["three [2J four"]
