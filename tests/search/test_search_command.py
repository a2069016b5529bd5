"""`streamgen search`, mostly in this process."""

import os

import pytest
import typer
from support.running import events, run

from streamgen.app import build_app
from streamgen.errors import Failed
from streamgen.search.results import _wrapped

LEASE = "Lease\n\n" + "The notice period is three months,\nand starts on the first of a month. " * 2


@pytest.fixture
def search(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lease.txt").write_text(LEASE)
    (tmp_path / "memo.txt").write_text("\n\nTake notice: \x1b[2J the lift is \x9b broken.")
    app = typer.main.get_command(build_app(["search"]))
    return lambda *arguments: app.main(["search", *arguments], "streamgen", standalone_mode=False)


def test_a_pipe_gets_a_harmless_line_for_each_passage(search, capfd):
    search("notice period", ".")
    assert capfd.readouterr() == (
        f"lease.txt:1: {' '.join(LEASE.split())}\n"
        "memo.txt:3: Take notice: ␛[2J the lift is \\x9b broken.\n",
        "",
    )


def test_events_have_the_exact_text(search, capfd):
    search("-n", "1", "-f", "jsonl", "notice period", "*.txt")
    (passage,) = events(capfd.readouterr().out)
    assert passage.pop("score") > 0
    assert passage == {"type": "passage", "path": "lease.txt", "text": LEASE.strip(), "line": 1}


def test_a_terminal_gets_wrapped_text_with_the_words_marked(search, capfd, monkeypatch):
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 1)
    monkeypatch.setattr(os, "get_terminal_size", lambda descriptor: os.terminal_size((30, 24)))
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("NO_COLOR", "1")
    search("lifts", "memo.txt")
    assert capfd.readouterr().out == (
        "memo.txt:3\n  Take notice: ␛[2J the \x1b[1mlift\x1b[0m\n  is \\x9b broken.\n"
    )


def test_the_rows_of_a_wide_table_stay_apart():
    table = "Fares for the\nwinter:\n| Ferry to the outer island | 9 |\n| Bus | 2 |"
    assert _wrapped(table, 28) == [
        "Fares for the winter:",
        "| Ferry to the outer island",
        "| 9 |",
        "| Bus | 2 |",
    ]


def test_a_missing_file_fails_but_does_not_stop_the_search(search, capfd):
    with pytest.raises(Failed):
        search("lift", "broken", "memo.txt")
    out, err = capfd.readouterr()
    assert out.startswith("memo.txt:3: ")
    assert "broken: No such file or directory. If it is part of the query" in err


def test_stdin_is_searched_and_no_match_is_exit_code_1():
    assert run("search", "ferries", stdin="\nThe ferry left.\n").out == "-:2: The ferry left.\n"
    done = run("search", "zebra", stdin="The ferry left.\n", status=1)
    assert (done.out, done.err) == ("", "")
