"""When the command shows Markdown, on a real pseudo-terminal."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.terminal import RECITE, Terminal

from streamers.events import End, Prompt, Start, Text, ToolCall
from streamgen.generate.answer import AnswerOptions
from streamgen.terminal.answers import MarkdownText

ASK = f"{RECITE} --markdown Hi"


@pytest.mark.parametrize(
    ("options", "raw", "is_formatted"),
    [
        ({}, False, True),
        ({"markdown": False}, False, False),
        ({}, True, False),
        ({"choice": ["a,b"]}, False, False),
        ({"json_schema": "{}"}, False, False),
        ({"grammar_file": Path("g")}, False, False),
        ({"logprobs": 0}, False, False),
        ({"markdown": True, "logprobs": 0, "json_schema": "{}"}, True, True),
    ],
)
def test_when_it_is_on(options, raw, is_formatted):
    console = SimpleNamespace(
        screen=None, on_terminal=True, can_show_markdown=True, write=print, write_markdown=print
    )
    output = AnswerOptions(**options).text_outputs(console, raw)[-1]
    assert isinstance(output, MarkdownText) == is_formatted


def test_prompts_and_calls_are_not_markdown_and_each_answer_is_a_document(window):
    shown = window()
    output = MarkdownText(shown.write, shown.screen.write)
    call = ToolCall("1", "f", {"a": "*b*"})
    for event in (Prompt("# p", ()), Text("```\n*a*"), End.empty(), Start("m", index=1)):
        output(event)
    for event in (Text("*b*"), call, End.empty()):
        output(event)
    call_line = '{"id": "1", "name": "f", "arguments": {"a": "*b*"}}'
    assert shown.close().lines == ["# p", "*a*", "", "b", call_line]


def test_only_a_terminal_gets_it_even_with_no_panel(gguf, tmp_path):
    text = "# Hi\n- **a**\n```sh\n# b\n```\n"
    command = f"{ASK} -q; {ASK} -x 2>err; {ASK} >out"
    script = {"RECITE": json.dumps([*text])}
    terminal = Terminal(command, columns=200, env=script, cwd=tmp_path).finish()
    assert terminal.lines[:5] == ["Hi", "• a", "", "# b", "# b"]
    assert terminal.screen.buffer[1][2].bold and not terminal.screen.cursor.hidden
    assert ((tmp_path / "out").read_text(), (tmp_path / "err").read_text()) == (text, "")


def test_ctrl_c_keeps_the_open_block(gguf, tmp_path):
    script = {"RECITE": json.dumps(["a|b\n-|-\n1|", *["on "] * 20]), "PAUSE": "never"}
    terminal = Terminal(f"exec {ASK}", env=script, cwd=tmp_path).wait_for("1 │ on on")
    terminal.type("\x03")
    assert terminal.finish().status == -2 and not terminal.screen.cursor.hidden
    assert terminal.text.count("a │ b") == terminal.text.count("1 │ on on") == 1
    assert "╭" not in terminal.text
