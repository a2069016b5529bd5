"""What a newcomer is told: by --help, and when they type what another tool takes."""

import re

import pytest
import typer
from support.running import HARBOUR, refusal, run
from support.terminal import Terminal

from streamers.errors import UsageError
from streamgen.app import COMMANDS, build_app
from streamgen.options.habits import refuse_habits

APP = typer.main.get_command(build_app())
GROUPS = ("models", "history")
WITH_OPTIONS = {name: each for name, each in APP.commands.items() if name not in GROUPS}
WITH_OPTIONS |= {
    f"{group} {name}": each
    for group in GROUPS
    for name, each in APP.commands[group].commands.items()
}


@pytest.mark.parametrize("name", WITH_OPTIONS)
def test_help_has_each_option_once_in_sentences_and_short_sections(name):
    command = WITH_OPTIONS[name]
    text = command.get_help(typer.Context(command))
    listed = re.findall(r"(?m)^  (-\S.*?)(?:  |$)", text)
    for option in command.params:
        assert option.help[0].isupper() and option.help.endswith("."), option.help
        if option.param_type_name == "option":
            assert sum(option.opts[0] in row.replace(",", "").split() for row in listed) == 1
    assert not re.search(r"\[(default|\d|x[<>]|required)", text.partition("\n  -")[2])
    assert max(len(re.findall(r"(?m)^  -", part)) for part in text.split("\n\n")) <= 10


def test_the_common_options_come_first():
    assert re.search(r"Arguments:\n.*\n\nCommon options:\n  -m, --model", run("generate", "-h").out)


@pytest.mark.parametrize(
    ("typed", "ours"),
    [
        (["Why is the sky blue?"], "generate 'Why is the sky blue?'"),
        (["why", "so", "blue"], "generate 'why so blue'"),
        (["-m", "a/b", "Why?"], "generate -m a/b 'Why?'"),
        (["-c", "and then?"], "generate --continue 'and then?'"),
        (["generate", "-c", "and then?"], "generate --continue 'and then?'"),
        (["generate", "-c", "2 more?"], "generate --continue '2 more?'"),
        (["generate", "-s", "Be brief", "Hi"], "generate --system 'Be brief' Hi"),
        (["chat", "-c"], "chat --continue"),
        (["run", "a/b"], "chat -m a/b"),
        (["run", "a/b", "Why?"], "generate -m a/b 'Why?'"),
        (["pull", "small"], "models pull small"),
        (["list"], "models list"),
        (["ps"], "models list"),
        (["rm", "small"], "models remove small"),
        ([str(HARBOUR)], f"transcribe {HARBOUR}"),
        (["two\nlines"], "generate ..."),
    ],
)
def test_a_habit_from_another_tool_gets_our_command(typed, ours):
    with pytest.raises(UsageError) as refused:
        refuse_habits(typed, COMMANDS)
    assert str(refused.value).splitlines()[1:] == [f"streamgen {ours}"]


def test_a_habit_is_wrong_usage_and_our_own_spellings_are_not():
    assert "streamgen models list" in refusal("ps", status=2)
    assert "'generate'" in refusal("genrate", "Hi", status=2)
    for ours in (["-c", "512", "Hi"], ["--stop", "-c", "Hi"], ["--", "-c"], ["--system", "-s"]):
        assert refuse_habits(["generate", *ours], COMMANDS) is None


def test_the_list_of_models_has_a_header_but_not_for_programs(whisper_folder):
    header, *rows = Terminal("streamgen models list", columns=120).finish().lines
    assert header.split() == ["NAME", "KIND", "SIZE", "STATUS"]
    assert [row.split() for row in rows if row.startswith("tiny ")]
    assert "NAME" not in run("models", "list").out
