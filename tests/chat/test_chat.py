"""`chat`'s commands, its paths and its keys."""

import os
import shutil
from contextlib import closing
from pathlib import Path

import pytest
from support.chatting import Chat
from support.running import run
from support.terminal import Terminal

from streamers import StreamersError
from streamers.errors import UsageError
from streamgen.chat.command import take
from streamgen.chat.session import Session
from streamgen.chat.slash_commands import (
    COMMANDS,
    completions,
    is_only_dragged_files,
    typed_path,
    typed_paths,
)
from streamgen.commands import load_command
from streamgen.errors import Failed
from streamgen.generate.answer import AnswerOptions
from streamgen.generate.history import KeptConversation
from streamgen.hosting.options import ChatModelOptions, RuntimeOptions
from streamgen.options.config_file import keys_of


@pytest.fixture
def files(tmp_path, monkeypatch):
    folder = tmp_path / "files"
    (folder / "my plans").mkdir(parents=True)
    for name in ("my notes.txt", "Ann's.txt", "a#1.txt", ".hidden"):
        (folder / name).write_text(f"Text of {name}")
    monkeypatch.chdir(folder)
    monkeypatch.setenv("HOME", str(folder))
    return folder


@pytest.fixture
def session(toy):
    groups = ChatModelOptions(threads=1), AnswerOptions(max_tokens=2), RuntimeOptions(offline=True)
    with closing(
        Session(KeptConversation(str(toy), []), *groups, keys_of(load_command("chat")))
    ) as new:
        new.start()
        yield new


@pytest.fixture
def enter(session, capfd):
    def replies(*lines):
        for line in lines:
            take(session, line)
        return capfd.readouterr().err

    return replies


@pytest.mark.parametrize(
    ("typed", "names"),
    [
        ("my notes.txt", ["my notes.txt"]),
        (r"my\ notes.txt", ["my notes.txt"]),
        ("'my notes.txt'", ["my notes.txt"]),
        ('"~/my notes.txt"', ["my notes.txt"]),
        ("file://FOLDER/my%20notes.txt", ["my notes.txt"]),
        ("Ann's.txt", ["Ann's.txt"]),
        (r"'Ann'\''s.txt' a#1.txt my\ notes.txt", ["Ann's.txt", "a#1.txt", "my notes.txt"]),
        ("no such file.txt", ["no such file.txt"]),
    ],
)
def test_a_path_as_it_is_typed_or_dragged_in(files, typed, names):
    paths = typed_paths(typed.replace("FOLDER", str(files)))
    assert [path.absolute() for path in paths] == [files / name for name in names]


def test_a_path_to_save_to_need_not_exist(files):
    for typed in ("new talk.jsonl", r"new\ talk.jsonl", '"new talk.jsonl"'):
        assert typed_path(typed) == Path("new talk.jsonl")


def test_a_line_of_dragged_files_is_attached_and_any_other_is_a_message(files, session, enter):
    assert "my notes.txt goes ahead" in enter(rf"{files}/my\ notes.txt ")
    enter("Why?")
    assert session.conversation.said_by("user")[0].endswith("Text of my notes.txt\n\nWhy?")
    for line in ("a#1.txt", f"{files}/a#1.txt is what?", f"/{files}/a#1.txt", "/", "/no/file"):
        assert not is_only_dragged_files(line)


@pytest.mark.parametrize(
    ("typed", "lines"),
    [
        ("/s", ["/system", "/set", "/save"]),
        ("/set top", ["/set top-k", "/set top-p"]),
        ("/file ", ["/file Ann's.txt", "/file a#1.txt", "/file my notes.txt", "/file my plans/"]),
        ("/file ~/my n", ["/file ~/my notes.txt"]),
        (r"/save my\ p", [r"/save my\ plans/"]),
        ("/file 'my n", ["/file 'my notes.txt'"]),
        ("/model ../toy", ["/model ../toy.gguf"]),
        ("/file gone/", []),
        ("What is my", []),
    ],
)
def test_what_tab_completes(files, typed, lines, toy):
    groups = ChatModelOptions(), AnswerOptions(), RuntimeOptions()
    unloaded = Session(KeptConversation("", []), *groups, keys_of(load_command("chat")))
    assert completions(unloaded, typed) == lines


def test_set_changes_later_answers_and_a_wrong_value_changes_nothing(session, enter):
    assert enter("/set max-tokens 5", "/set --temp=0") == "max-tokens is 5.\ntemp is 0.0.\n"
    for line, said in [
        ("/set max-tokens many", "max-tokens has a wrong value"),
        ("/set temp nan", "finite"),
        ("/set tmp 1", "nearest is temp"),
        ("/sett", "nearest is /set"),
    ]:
        with pytest.raises((UsageError, StreamersError), match=said):
            enter(line)
    enter("A", "/set choice 'yes,yes'", "B", "/unset choice", "/set no-draft", "C")
    first, second, third = session.conversation.said_by("assistant")
    assert (len(first), second, len(third)) == (5, "yes", 5)
    assert "max-tokens is 5.\ntemp is 0.0.\nno-draft is on.\n" in enter("/set")


def test_model_keeps_the_conversation_and_a_failed_change_keeps_the_model(session, enter, toy):
    other, broken = toy.with_name("my other.gguf"), toy.with_name("broken.gguf")
    shutil.copy(toy, other)
    broken.write_bytes(toy.read_bytes()[:200])
    enter("A")
    for name in ("missing", broken):
        with pytest.raises(StreamersError):
            enter(f"/model {name}")
        assert enter("B", "/model") == f"The model is {toy}.\n"
    assert enter(f"/model '{other}'", "C") == f"The model is {other}.\n"
    assert session.conversation.said_by("user") == ["A", "B", "B", "C"]


def test_the_advice_on_a_long_message_works_in_a_chat(session, enter):
    with pytest.raises(Failed):
        enter("/set -c 64", "x" * 99)
    said = enter()
    assert "/set ctx-size N and then /retry" in said and "--" not in said
    enter("/set ctx-size 256", "/retry")
    assert session.conversation.said_by("user") == ["x" * 99]


def test_a_capped_context_is_explained(enter):
    assert "16384 tokens and not 20000, because the model was trained" in enter("/set -c 20000")
    assert enter("/set -c 16384") == "ctx-size is 16384.\n"


def test_help_has_every_command(enter):
    assert [row.split()[0] for row in enter("/help").splitlines()[: len(COMMANDS)]] == [*COMMANDS]


def test_keys_typed_during_an_answer_wait_for_the_next_prompt(gguf, cache, tmp_path):
    (tmp_path / "endless.gbnf").write_text('root ::= "la " root')
    chat = Chat(f"-m {gguf} -t 1 --grammar-file endless.gbnf", cwd=tmp_path)
    chat.wait_until(lambda: chat.lines[-1] == ">").type("Go\r")
    chat.wait_for("la la").type("/set max-tokens 1\r\x1b[200~Two\rlines\x1b[201~\r/hex\x7fl")
    words = chat.text.count("la ")
    chat.wait_until(lambda: chat.text.count("la ") > words + 2)
    assert b"max-tokens" not in chat.raw
    assert chat.raw.rfind(b"\x1b[?2004h") > chat.raw.rfind(b"\x1b[?2004l")
    chat.type("\x03")
    chat.wait_until(lambda: chat.lines[-1] == "> /hel").type("\t")
    chat.wait_until(lambda: chat.lines[-1] == "> /help").type("\x15")
    chat.leave()
    assert "max-tokens is 1." in chat.text and "╭" not in chat.text
    assert "user:\nTwo\nlines\n" in run("history", "show").out


def test_a_chat_that_fails_gives_the_terminal_back_without_the_keys(cache, tmp_path):
    os.mkfifo(tmp_path / "slow.txt")
    command = "stty -g; streamgen chat -m missing --file slow.txt; stty -g; read -t 0 || echo none"
    terminal = Terminal(command, columns=200, cwd=tmp_path)
    terminal.wait_until(lambda: b"\x1b[?2004h" in terminal.raw).type("a message\r")
    (tmp_path / "slow.txt").write_text("Text")
    before, *_, after, keys = terminal.finish().lines
    assert (after, keys) == (before, "none")
