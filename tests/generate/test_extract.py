"""`--extract` writes the first code block, and stops the model at its end."""

import json
from dataclasses import replace

import pytest
import typer
from support.running import CHAT, events, run

from streamers import GenerationRequest, Interrupt
from streamers.errors import UsageError
from streamers.events import End, Start, Text
from streamgen.app import build_app
from streamgen.generate.extract import CodeOnly, UntilCodeEnds


class Reciting:
    """Gives an answer in pieces of `size`. Like a real engine, it is a piece late to stop."""

    def __init__(self, answer, size):
        self.pieces = [answer[at : at + size] for at in range(0, len(answer), size)]
        self.given = []

    def events(self, request, interrupt):
        yield Start("reciting")
        reason = "stop"
        for number, piece in enumerate(self.pieces):
            if interrupt.requested:
                reason = "interrupted"
            self.given.append(piece)
            yield Text(piece, (number,))
            if reason == "interrupted":
                break
        yield replace(End.empty(reason), answer="".join(self.given))


def extracted(model):
    passed = []
    output = CodeOnly(passed.append)
    for event in UntilCodeEnds(model).events(GenerationRequest("Hi"), Interrupt()):
        output(event)
    return passed


@pytest.mark.parametrize("size", [1, 2, 5, 1000])
@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ("Here:\n```python\nif a:\n\n    b\n```\nAnd:\n```\nc\n```\n", "if a:\n\n    b\n"),
        ("~~~\n```\n~~\n~~~~ \nafter", "```\n~~\n"),
        ("````md\n```sh\nls\n```\n````", "```sh\nls\n```\n"),
        ("```\n`date`\n        ```\n```", "`date`\n        ```\n"),
        ("1. Run:\n   ```sh\n   if a\n\n     b\n   ```\n2. Then", "if a\n\n  b\n"),
        ("- ```\nif a\n  b\n```\n", "if a\n  b\n"),
        ("> ```\n> a\n>\n>   b\nafter\n", "a\n\n  b\n"),
        ("```\r\na\r\n\r\n```\r\nafter", "a\r\n\r\n"),
        ("Cut:\n```c\nint a;\nint", "int a;\nint"),
        ("```\n```\nafter", ""),
        ("Run this: ```sh\nls -l\n```\nThat lists them.", "ls -l\n"),
        ("Here it is ```\r\nls\r\n```", "ls\r\n"),
        ("Like ```this```: ~~~py title=a.py\na\n~~~\nafter", "a\n"),
        ("1. Run ```sh\n   if a\n     b\n   ```\n2. Then", "if a\n  b\n"),
        ("> Run ```sh\n> a\n> ```\nafter", "a\n"),
        ("Run ```sh\ncd\nls```\nafter", "cd\nls\n"),
        ("Run ```sh\nls\n``` to list them.", "ls\n"),
        ("Run ```rust\n/// ```\na('```')\n```\nafter", "/// ```\na('```')\n"),
        ("Cut: ```c\nint a;\nint", "int a;\nint"),
        ("Blocks start with ```\nSo:\n```sh\nls\n```\nafter", "ls\n"),
        ("Blocks start with ```\nThat is all.", "Blocks start with ```\nThat is all."),
        ("Start it with ```python", "Start it with ```python"),
        ("```md\n# Use\n```sh\nls\n```\nDone.\n```\nafter", "# Use\n```sh\nls\n```\nDone.\n"),
        (
            "No block, but ```this``` and\n```that```\n",
            "No block, but ```this``` and\n```that```\n",
        ),
    ],
)
def test_any_split_gives_the_same_code_and_every_id(answer, code, size):
    model = Reciting(answer, size)
    _, *texts, end = extracted(model)
    assert "".join(text.text for text in texts) == code == end.answer
    assert end.finish_reason == "stop"
    assert [n for event in (*texts, end) for n in event.tokens] == list(range(len(model.given)))


def test_code_is_passed_on_before_its_line_ends_and_the_model_is_stopped():
    model = Reciting("```\nabc\n```\n" + "more" * 100, 1)
    assert [event.text for event in extracted(model)[1:-1]] == ["a", "b", "c", "\n"]
    assert "".join(model.given) == "```\nabc\n```\nm"


def test_ctrl_c_still_reaches_the_model():
    interrupt = Interrupt()
    answer = UntilCodeEnds(Reciting("```\nabcdef", 1)).events(GenerationRequest("Hi"), interrupt)
    next(answer)
    interrupt.request()
    assert list(answer)[-1].finish_reason == "interrupted"


@pytest.mark.parametrize("flag", ["--each-line", "--records=csv", "--merge", "--json-schema={}"])
def test_what_it_does_not_go_with(flag):
    name = flag.partition("=")[0]
    with pytest.raises(UsageError, match=f"--extract can't be used with {name}"):
        app = typer.main.get_command(build_app(["generate"]))
        app.main(["generate", "-x", flag, "Hi"], "streamgen", standalone_mode=False)


@pytest.mark.usefixtures("gguf", "both_ways")
def test_a_real_model_is_stopped_and_the_conversation_keeps_its_words(tmp_path):
    said = "So:\n```sh\nls -l\n```\n"
    (tmp_path / "endless").write_text(f'root ::= {json.dumps(said)} more\nmore ::= "and " more\n')
    asking = ("generate", "-m", CHAT, "-n", 300, "--grammar-file", "endless", "-x", "Hi")
    done = run(*asking, "-f", "jsonl", "--conversation", "talk.jsonl", cwd=tmp_path)
    (end,) = events(done.out, "end")
    assert "".join(event["text"] for event in events(done.out, "text")) == "ls -l\n"
    assert (end["answer"], end["finish_reason"], done.err) == ("ls -l\n", "stop", "")
    assert end["generated_tokens"] < 100
    assert json.loads((tmp_path / "talk.jsonl").read_text().splitlines()[-1])["content"] == said
