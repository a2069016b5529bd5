"""The conversations that are kept. Most tests stand in for a terminal and for a model's answer."""

import json
import os
import shutil
from contextlib import nullcontext

import pytest
import typer
from support.chatting import Chat
from support.running import ROOT, run
from support.terminal import Terminal

from streamers import StreamersError
from streamers.errors import UsageError
from streamers.events import End, Thinking, ToolCall
from streamgen.app import build_app
from streamgen.errors import Failed
from streamgen.generate import history
from streamgen.generate.history import KeptConversation


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The history's folder, for a run whose stderr is a terminal."""
    monkeypatch.setenv("STREAMGEN_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 2)
    return tmp_path / "cache/conversations"


@pytest.fixture
def command(capfd):
    def output_of(*arguments):
        app = typer.main.get_command(build_app(["history"]))
        app.main(["history", *arguments], "streamgen", standalone_mode=False)
        return capfd.readouterr().out

    return output_of


def say(text, conversation=None, replacing=False):
    conversation = conversation or KeptConversation("acme/tiny", [])
    conversation.begin_exchange(text, replacing)
    conversation(End((), "stop", 1, 0, 1, 0, None, 0.0, answer=f"Re: {text}"))
    return conversation


def titles():
    return [each.title for each in history.entries().values()]


def test_they_are_listed_latest_first_and_printed(folder, command):
    first = say("Plan a\ntrip.")
    say("2+2?")
    say("Wrong", first)
    first.set_system("Be brief.")
    say("Where to?", first, replacing=True)
    rows = [line.split("\t") for line in command().splitlines()]
    assert [(row[0], *row[2:4]) for row in rows] == [
        ("1", "acme/tiny", "Plan a trip."),
        ("2", "acme/tiny", "2+2?"),
    ]
    with open(rows[1][4]) as file:  # noqa: PTH123
        assert json.loads(file.readline()) == {"role": "user", "content": "2+2?"}
    assert command("show", "2") == "user:\n2+2?\n\nassistant:\nRe: 2+2?\n"
    assert command("show").startswith("system:\nBe brief.\n") and "Wrong" not in command("show")
    with pytest.raises(StreamersError, match=r"no conversation 3\. Give a number from 1 to 2"):
        command("show", "3")


def test_only_the_last_200_stay_and_a_named_file_outlives_its_place(folder, tmp_path):
    own = tmp_path / "own.jsonl"
    say("Own", KeptConversation("acme/tiny", path=own))
    for number in range(201):
        say(f"Q{number}")
    assert titles() == [f"Q{number}" for number in range(200, 0, -1)]
    assert len(list(folder.glob("*.jsonl"))) == 200 and own.exists()


@pytest.mark.parametrize("numbers", [["--all"], ["1", "2", "3"]])
def test_removing_deletes_only_what_the_history_made(folder, tmp_path, command, numbers):
    say("Ours")
    named = [tmp_path / "0123456789abcdef.jsonl", folder / "mine.jsonl"]
    say("Named", KeptConversation("acme/tiny", path=named[0]))
    say("Saved").save_to(named[1])
    assert titles() == ["Saved", "Named", "Ours"]
    command("remove", *numbers)
    assert command() == "" and list(folder.iterdir()) == [named[1]]
    assert [len(each.read_text().splitlines()) for each in named] == [2, 2]
    with pytest.raises(StreamersError, match="no conversation to continue"):
        KeptConversation.last()


def test_a_wrong_number_removes_nothing(folder, command):
    say("A"), say("B")
    with pytest.raises(StreamersError, match="no conversation 0"):
        command("remove", "1", "0")
    command("remove", "2")
    assert titles() == ["B"] and KeptConversation.last().said_by("user") == ["B"]


def test_what_is_cleared_stays_listed(folder):
    conversation = say("Before")
    conversation.clear()
    say("After", conversation)
    assert titles() == ["After", "Before"] and KeptConversation.last().said_by("user") == ["After"]


@pytest.mark.parametrize("why", ["script", "variable"])
def test_a_run_that_keeps_nothing_can_continue_and_changes_nothing(folder, monkeypatch, why):
    say("Kept")
    before = {file: file.read_bytes() for file in folder.iterdir()}
    if why == "script":
        monkeypatch.setattr(os, "isatty", lambda descriptor: False)
    else:
        monkeypatch.setenv("STREAMGEN_NO_HISTORY", "1")
    assert say("Secret", KeptConversation.last()).said_by("user") == ["Kept", "Secret"]
    assert {file: file.read_bytes() for file in folder.iterdir()} == before
    say("Secret")
    if why == "variable":  # so that --continue does not take "Kept" for the last question
        del before[folder / "last.json"]
    assert {file: file.read_bytes() for file in folder.iterdir()} == before


@pytest.mark.parametrize("terminal", [[], [2]])
def test_a_script_that_gives_no_number_removes_nothing(folder, command, monkeypatch, terminal):
    say("A")
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor in terminal)
    with pytest.raises(UsageError, match="add --all"):
        command("remove")
    with pytest.raises(StreamersError, match="no conversation"):
        command("remove", "")
    assert titles() == ["A"]


@pytest.mark.parametrize("flag", ["--merge", "--split", "--raw", "--each-line", "--ctx-size=4"])
def test_continue_never_goes_back_past_a_run_that_was_not_kept(toy, folder, tmp_path, flag):
    say("Unrelated")
    (tmp_path / "text").write_text("Boats came home.\n")
    source = "--input" if flag == "--each-line" else "--file"
    arguments = ["-m", str(toy), "-n1", "-qt1", flag, source, str(tmp_path / "text"), "--no-stdin"]
    with pytest.raises(Failed) if flag == "--ctx-size=4" else nullcontext():
        app = typer.main.get_command(build_app(["generate"]))
        app.main(["generate", *arguments, "Sum up"], "streamgen", standalone_mode=False)
    with pytest.raises(StreamersError, match="no conversation to continue"):
        KeptConversation.last()
    assert titles() == ["Unrelated"]


def test_nor_past_a_question_that_was_typed_with_stderr_sent_elsewhere(folder, monkeypatch):
    say("Unrelated")
    monkeypatch.setattr(os, "isatty", lambda descriptor: descriptor == 1)
    say("Not kept")
    with pytest.raises(StreamersError, match="no conversation to continue"):
        KeptConversation.last()


def test_reasoning_is_kept_only_where_it_led_to_a_call(folder):
    conversation = KeptConversation("acme/tiny", [])
    for calls in ([ToolCall("call_1", "look", {})], []):
        conversation.begin_exchange("A")
        for event in [Thinking("Let me ", ()), Thinking("see.", ()), *calls]:
            conversation(event)
        conversation(End((), "stop", 1, 0, 1, 0, None, 0.0, answer="B"))
    answers = KeptConversation.last().messages[1::2]
    assert [each.extra for each in answers] == [{"reasoning_content": "Let me see."}, {}]


def test_a_follow_up_that_fails_can_be_asked_again(folder):
    say("A")
    KeptConversation.last().begin_exchange("B")
    assert KeptConversation.last().said_by("user") == ["A"]


def test_continue_does_not_start_afresh_where_a_named_file_was(folder, tmp_path):
    say("A", KeptConversation("acme/tiny", path=tmp_path / "own.jsonl")).path.unlink()
    with pytest.raises(StreamersError, match=r"own\.jsonl is gone"):
        KeptConversation.last()


@pytest.mark.parametrize("continues", [False, True])
def test_the_one_conversation_of_a_release_joins_the_history(folder, command, continues):
    folder.mkdir(parents=True)
    shutil.copy(ROOT / "tests/data/conversations-1/last.json", folder)
    say("New", KeptConversation.last() if continues else None)
    assert titles() == (["A"] if continues else ["New", "A"])
    assert command("show", str(len(titles()))).startswith("system:\nS\n\nuser:\nA\n\nassistant:\nB")


def test_the_first_format_of_a_record_opens_and_others_are_passed_over(folder, command):
    shutil.copytree(ROOT / "tests/data/history-1", folder)
    (folder / f"{'a' * 16}.json").write_text("{")
    (folder / f"{'b' * 16}.json").write_text('{"format": 2}')
    (kept,) = history.entries().values()
    assert (kept.model, kept.time, kept.title) == ("acme/tiny", 1798540000.5, "A")
    assert command("show", "1") == "user:\nA\n\nassistant:\nB\n"


def test_a_history_that_cannot_be_written_loses_no_answer(folder):
    folder.parent.mkdir()
    folder.touch()
    assert say("A").said_by("assistant") == ["Re: A"]


def test_chat_goes_on_from_a_number_with_its_model_and_system_prompt(toy, tmp_path):
    config = tmp_path / "config.toml"
    config.write_text('[generate]\nsystem = "Default"\nmodel = "no/model"\nmax-tokens = 2')
    env = {"STREAMGEN_CONFIG": str(config)}
    ask = f"streamgen generate -m {toy}"
    listing = Terminal(
        f"{ask} --system Rule Older; {ask} Newer; streamgen history", env=env
    ).finish()
    assert [row.split()[-2:] for row in listing.lines[-2:]] == [
        ["toy.gguf", "Newer"],
        ["toy.gguf", "Older"],
    ]
    chat = Chat("--conversation 2", env, tmp_path).enter("More").leave()
    assert "Going on after 1 exchange. The last was:\n  You: Older\n  Answer: " in chat.text
    shown = run("history", "show", 1).out
    assert shown.startswith("system:\nRule\n\nuser:\nOlder\n") and "user:\nMore\n" in shown
    run("generate", "-m", toy, "-n", 1, "--conversation", 1, "A script's", cwd=tmp_path)
    assert (tmp_path / "1").exists()
    removal = Terminal("streamgen history remove").wait_for("2 in all? [y/N]")
    removal.type("\r")
    assert removal.finish().status == 0 and titles() == ["Older", "Newer"]


def test_a_number_that_is_not_in_the_history_still_names_a_new_file(toy, tmp_path):
    Chat(f"-m {toy} -n 1 --conversation 2024", {}, tmp_path).enter("Hello").leave()
    assert "Hello" in (tmp_path / "2024").read_text()


def test_search_gives_each_conversation_once_with_its_number(folder, command):
    say("Which ferry is quicker?", say("Plan a trip by ferry. " * 9))
    say("2+2?")
    (row,) = (line.split("\t") for line in command("search", "quicker", "ferries").splitlines())
    assert row[:5] == command().splitlines()[1].split("\t")
    assert row[5] == "Which ferry is quicker? Re: Which ferry is quicker?"
    event = json.loads(command("search", "-f", "jsonl", "ferry"))
    assert (event["type"], event["number"], event["path"]) == ("passage", 2, row[4])
    with pytest.raises(Failed):
        command("search", "zebra")
