"""Input that must never give a wrong result with exit 0."""

import json

import pytest
from support.running import refusal, run

from streamers import GenerationRequest, StreamersError
from streamers.backends.llama import Generator, check_constraint
from streamers.chat.message_files import messages_of, read_messages

MOOD = {"enum": ["happy"]}
CHAIN = {
    "$defs": {f"d{n}": {"$ref": f"#/$defs/d{n + 1}"} for n in range(3000)},
    "$ref": "#/$defs/d0",
}


@pytest.fixture(scope="module")
def generator(gguf):
    with Generator(gguf, cache=False) as loaded:
        yield loaded


@pytest.mark.parametrize(
    ("schema", "answer"),
    [
        ({"name": "mood", "strict": True, "schema": MOOD}, "happy"),
        ({"type": "json_schema", "json_schema": {"name": "mood", "schema": MOOD}}, "happy"),
        ({"type": "function", "function": {"name": "f", "parameters": MOOD}}, "happy"),
        ({"items": MOOD, "minItems": 1, "maxItems": 1}, ["happy"]),
        ({"const": 9007199254740993}, 9007199254740993),
        (
            {
                "type": "object",
                "properties": {"schema": MOOD},
                "required": ["schema"],
                "additionalProperties": False,
            },
            {"schema": "happy"},
        ),
    ],
)
def test_a_schema_is_enforced(generator, schema, answer):
    assert json.loads(generator.generate("Hi", json_schema=schema).answer) == answer


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"json_schema": {"Enum": ["a"]}}, "'Enum' is no keyword"),
        ({"json_schema": {"type": "string", "Enum": ["a"]}}, "'Enum' is no keyword"),
        ({"json_schema": {"name": "string"}}, "'name' is no keyword"),
        ({"json_schema": {"properties": {"a": {"Type": "string"}}}}, "'Type' is no keyword"),
        ({"json_schema": {"items": {"const": 2**60}}}, "rounded"),
        ({"json_schema": CHAIN}, "limit of 200"),
        ({"grammar": "root ::= " + "(" * 9000 + '"a"' + ")" * 9000}, "limit"),
        ({"grammar": 'root ::= "a'}, "open quote"),
        ({"grammar": 'root ::= ("a"'}, "pair up"),
        ({"grammar": 'main ::= "a"'}, "no rule named 'root'"),
        ({"grammar": 'start: "a"\nb = @'}, "line 2, column"),
    ],
)
def test_one_that_would_not_be_is_refused(options, words):
    with pytest.raises(StreamersError, match=words):
        check_constraint(GenerationRequest("Hi", **options))


@pytest.mark.parametrize(
    ("grammar", "answer"),
    [
        ('root ::= name " is here."\nname ::= [A-Za-z ]+', "Ann is here."),
        (r'root ::= "\u00e9" [\u0400-\u0400]', "éЀ"),
        ('root ::= who\nwho ::= "#1"  # a comment\n   | "Ann"\n', "Ann"),
        ('start: "Lark"', "Lark"),
    ],
)
def test_a_grammar_means_what_it_does_in_llama_cpp(generator, grammar, answer):
    result = generator.generate(
        "Repeat exactly: Ann is here.", grammar=grammar, temperature=0, max_tokens=20
    )
    assert (result.answer, result.finish_reason) == (answer, "stop")


def test_messages_as_other_programs_save_them(generator, tmp_path):
    call = {"id": "a", "function": {"name": "f", "arguments": '{"city": "Oslo"}'}}
    turns = [
        {"role": "user", "content": [{"type": "text", "text": each} for each in ("One", "Two")]},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "7"},
        {"role": "assistant", "content": "It is mango,"},
    ]
    (file := tmp_path / "m.json").write_text(json.dumps({"system": "Rule", "messages": turns}))
    messages = read_messages(file)
    assert messages[2].tool_calls[0].arguments == {"city": "Oslo"}
    shown = generator.tokenizer.decode(generator.encode_prompt(messages))
    assert shown.startswith("system\nRule\nuser\nOne\nTwo\n") and shown.endswith(
        "assistant\nIt is mango,"
    )
    for many, words in (
        ('{"role": "user", "content": "a"}\n' * 20_000, "10,000"),
        ('{"role": "user", "content": "a", "x": ' + "[" * 900 + "]" * 900 + "}", "deeper"),
    ):
        file.write_text(many)
        with pytest.raises(StreamersError, match=words):
            read_messages(file)


def test_a_huge_prompt_is_refused_from_its_start(generator, monkeypatch):
    sizes, tokenize = [], generator._loaded.model.tokenize
    monkeypatch.setattr(
        generator._loaded.model,
        "tokenize",
        lambda data, *a: sizes.append(len(data)) or tokenize(data, *a),
    )
    with pytest.raises(StreamersError, match=r"about \d{7,} tokens"):
        generator.generate("語" * 8_000_000)
    assert sum(sizes) < 1_000_000


def test_a_failed_line_is_blank(toy):
    flags = ("--each-line", "-n", 9, "--json-schema", '{"type": "string", "minLength": 99}')
    assert run("generate", "-m", toy, *flags, stdin="a\n", status=1).out == "\n"


def test_text_that_is_not_what_it_seems(toy):
    for encoding in ("utf-16-le", "utf-16-be"):
        shown = run("generate", "-m", toy, "--show-prompt", "-n", 0, stdin="Hello".encode(encoding))
        assert "[user] Hello\n" in shown.out
    assert "NUL" in refusal("generate", "-m", toy, stdin=b"Hello\0")
    assert "UTF-16" in refusal("generate", "-m", toy, stdin="Hello".encode("utf-16")[:-1])


def test_nothing_is_never_summarised(toy, tmp_path):
    (tmp_path / "empty.txt").touch()
    assert "no text" in run("generate", "-m", toy, "--split", "Sum up", stdin="\n", status=1).err
    assert "empty" in refusal("generate", "-m", toy, "--merge", "--file", tmp_path / "empty.txt")


def test_a_conversation_without_room_ends(toy, tmp_path, command):
    ask = ("generate", "-m", toy, "-c", 256, "--conversation", tmp_path / "c.jsonl", "Hi")
    command(*ask, "-n", 2)
    assert "left out" not in command(*ask, "-n", 9999, "--choice", "a").err
    assert "the prompt has" in command(*ask, "--system", "x" * 300, status=1).err


def test_only_a_file_can_mark_a_message_as_replacing_another():
    turns = [{"role": "user", "content": "A"}, {"role": "user", "content": "B", "replaces": True}]
    assert [message.content for message in messages_of(turns, "messages")] == ["A", "B"]
