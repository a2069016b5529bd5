"""`--search` in `generate` and `chat`, and the advice to use it."""

import json
from contextlib import closing, nullcontext

import pytest
from support.scripted import ScriptedModel

from streamers.chat import Conversation
from streamers.errors import UsageError
from streamers.events import Progress
from streamgen import app
from streamgen.chat import session as sessions
from streamgen.chat.command import take
from streamgen.commands import load_command
from streamgen.generate import command as generate
from streamgen.generate import history, prompt
from streamgen.generate.answer import AnswerOptions
from streamgen.hosting.options import ChatModelOptions, RuntimeOptions
from streamgen.options.config_file import keys_of
from streamgen.terminal.answers import SlowReading

RENT = (
    "The rent is 1,250 pounds a month, which the tenant pays to the agent on the first day of it."
)
BOILER = "The boiler was serviced in March by Halvorsen Heating, whose engineer found a small leak."
CONFLICTS = "--raw --merge --split --each-line --extract --choice=a,b --json-schema={} --logprobs=1"
MEETING = f"**Anna** [00:00] {RENT}\n\n**Bob** [02:10] {BOILER}\n"


@pytest.fixture
def answering(monkeypatch, tmp_path):
    """Gives the commands a model with these answers, in a folder that has two files."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lease.txt").write_text(f"{RENT} It never rises.\n\n{BOILER} It was mended.\n")
    (tmp_path / "call.md").write_text(MEETING)

    def use(*answers):
        model = ScriptedModel(*answers)
        for module in (generate, sessions):
            monkeypatch.setattr(module, "find_chat_model", lambda *_: None)
            monkeypatch.setattr(module, "open_backend", lambda *_: nullcontext(model))
        return model

    return use


@pytest.fixture
def pipe(monkeypatch, capfd):
    def run(text, *arguments):
        monkeypatch.setattr(prompt, "stdin_has_data", lambda: True)
        monkeypatch.setattr(prompt, "read_stdin", lambda warn: text)
        assert app._run(["generate", *arguments]) == 0
        return capfd.readouterr().out

    return run


def test_sources_are_listed_under_the_answer_and_in_the_end(answering, command):
    model = answering("In March.")
    asking = ("generate", "--search", "--file", "lease.txt", "When was the boiler serviced?")
    done = command(*asking)
    assert (done.out, done.err) == ("In March. [1]\n\n[1] lease.txt:3\n", "")
    assert RENT not in model.read[0]
    *_, end = map(json.loads, command(*asking, "-f", "jsonl").out.splitlines())
    (source,) = end["sources"]
    assert (source["number"], source["path"], source["line"]) == (1, "lease.txt", 3)
    assert source["text"].startswith(BOILER) and source["score"] > 0


def test_piped_text_is_searched_or_else_is_the_question(answering, pipe):
    answering("In March.")
    assert pipe(MEETING, "--search", "The boiler?").endswith("[1] -, 02:10, Bob\n")
    assert pipe("The boiler?\n", "--search", "--file", "lease.txt").endswith("[1] lease.txt:3\n")


@pytest.mark.parametrize("flag", CONFLICTS.split())
def test_what_leaves_no_room_for_sources_is_a_usage_error(answering, command, flag):
    done = command("generate", "--search", "--file", "lease.txt", flag, "Rent?", status=2)
    assert f"--search can't be used with {flag.partition('=')[0]}" in done.err


def test_a_search_needs_a_question_and_words_to_search(answering, command, tmp_path):
    (tmp_path / "empty.txt").write_text("\n")
    assert "--file" in command("generate", "--search", "Rent?", status=2).err
    assert "no prompt" in command("generate", "--search", "--file", "lease.txt", status=2).err
    assert "empty.txt" in command("generate", "--search", "--file", "empty.txt", "?", status=1).err


def test_a_conversation_file_has_its_files_searched_again_only_if_asked(answering, command):
    model = answering("Halvorsen Heating.", "In March.")
    talking = ("generate", "--conversation", "talk.jsonl")
    command(*talking, "--search", "--file", "lease.txt", "Who serviced the boiler?")
    assert command(*talking, "--search", "When?").out == "In March. [1]\n\n[1] lease.txt:3\n"
    assert command(*talking, "When?").out == "In March.\n" and model.read[-1] == "When?"
    assert Conversation("talk.jsonl").said_by("user")[0] == "Who serviced the boiler?"


def test_continue_goes_on_searching_until_it_is_told_not_to(answering, command, monkeypatch):
    monkeypatch.setattr(history, "_keeps_this_run", lambda: True)
    answering("Halvorsen Heating.", "In March.")
    command("generate", "--search", "--file", "lease.txt", "Who serviced the boiler?")
    assert command("generate", "--continue", "When?").out.endswith("[1] lease.txt:3\n")
    assert command("generate", "--continue", "--no-search", "When?").out == "In March.\n"


def test_chat_searches_its_files_for_each_message(answering, capfd):
    model = answering("1,250 pounds.", "In March.")
    groups = ChatModelOptions(), AnswerOptions(), RuntimeOptions()
    keys = keys_of(load_command("chat"))
    session = sessions.Session(history.KeptConversation("any"), *groups, keys, searches=True)
    with closing(session):
        session.start()
        for line in (
            "/file call.md",
            "/file call.md",
            "What is the rent?",
            "The boiler?",
            "/retry",
        ):
            take(session, line)
        with pytest.raises(UsageError, match="--search can't be used with --choice"):
            take(session, "/set choice a,b")
    out, err = capfd.readouterr()
    assert "call.md is searched for each message." in err
    assert out.count("[1] call.md, 00:00, Anna") == 1 and out.count("[1] call.md, 02:10, Bob") == 2
    assert model.read[0].count(RENT) == 1 and model.read[1] == model.read[2]
    assert session.conversation.said_by("user") == ["What is the rent?", "The boiler?"]


def test_files_that_do_not_fit_get_advice(command, toy, tmp_path):
    (tmp_path / "long.txt").write_text(RENT * 9)
    done = command("generate", "-m", toy, "-c", 64, "--file", tmp_path / "long.txt", "?", status=1)
    assert "--search for a question, or --merge for a summary" in done.err


def test_only_a_summary_of_a_transcript_gets_times(answering, command, tmp_path):
    answering("The boiler had a leak.")
    (tmp_path / "old.md").write_text(f"**Cy** [00:07] {RENT}\n")
    for asking, out in [
        (["Summarise this."], "The boiler had a leak. [02:10]\n"),
        (["--merge", "What went wrong?"], "The boiler had a leak. [02:10]\n"),
        (["--file", "old.md", "Sum it up."], "The boiler had a leak. [call.md, 02:10]\n"),
        (["Translate this."], "The boiler had a leak.\n"),
    ]:
        assert command("generate", "--file", "call.md", *asking).out == out


def test_piped_text_is_no_part_of_the_transcript_before_it(answering, pipe):
    model = answering("The boiler had a leak.")
    pipe("Agenda: the roof.\n", "--file", "call.md", "Summarise this.")
    assert f"{BOILER}\n\nAgenda: the roof." in model.read[0]
    out = pipe("**Cy** [00:07] The boiler had a leak.\n", "--file", "lease.txt", "Summarise this.")
    assert out == "The boiler had a leak. [00:07]\n"


@pytest.mark.parametrize(("seconds_a_batch", "times_said"), [(2, 0), (4, 1)])
def test_advice_is_given_once_if_reading_takes_over_half_a_minute(seconds_a_batch, times_said):
    said, batch = [], 0
    slow = SlowReading(said.append, "Use --search.", lambda: batch * seconds_a_batch)
    for batch in range(11):
        slow(Progress(100 + batch * 256, 100 + 2560))
        assert len(said) == (times_said if batch else 0)
