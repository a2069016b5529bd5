"""A call is always valid, in every format, and the command writes and keeps calls."""

import json

import pytest
from support.calling import KIMI_3_REASONING, MARKER, NOW, TOOLS, WRITTEN, calls_in, split, steer
from support.conversations import Prompter
from support.ggufs import TEMPLATE, write_gguf
from support.running import events, refusal, run

from streamers import GenerationRequest, Generator, StreamersError, UnfinishedCallError
from streamers.backends.llama.call_schemas import enforceable
from streamers.backends.llama.scheduler import Scheduler
from streamers.backends.llama.templates.chat_template import ChatTemplate
from streamers.backends.llama.templates.turn_forms import tidied
from streamers.chat.question import explained
from streamers.events import Error
from streamers.filters.call_formats import FORMATS, NAME
from streamers.protocols import ChatInfo

PICK = {
    "name": "pick",
    "parameters": {
        "$defs": {"size": {"enum": ["big", "7"]}},
        "properties": {
            "size": {"$ref": "#/$defs/size"},
            "code": {"type": "string", "pattern": "^[a-c]{2}$"},
            "ranks": {"items": {"type": "integer", "minimum": 1, "maximum": 3}, "maxItems": 2},
            "word": {"type": ["string", "null"], "maxLength": 3, "pattern": "(?=unenforceable)"},
        },
        "required": ["size", "code", "ranks"],
    },
}


def template_of(name):
    """The least that shows a format: the tools, and a head for each call."""
    row = FORMATS[name]
    head = row.start + row.heads[0].replace(NAME, "{{ call.function.name }}")
    reasoning = {"gpt-oss": "<|channel|>", "kimi 3": KIMI_3_REASONING}.get(name, "</think>")
    opened = "<|open|>{{ 'think' if thinking else 'response' }}<|sep|>" if name == "kimi 3" else ""
    return (
        f"{{# {reasoning} #}}{{{{ tools | tojson }}}}{{% for m in messages %}}{{{{ m.content }}}}"
        f"{{% for call in m.tool_calls %}}{head} {row.sign} {{{{ call.function.arguments }}}}"
        f"{{% endfor %}}{{% endfor %}}{opened}"
    )


@pytest.fixture(params=FORMATS)
def caller(request, cache, tmp_path):
    name = request.param
    markers = sorted({*MARKER.findall(WRITTEN[name])})
    if name == "gpt-oss":
        markers += ["<|start|>"]
    allowed = range(-1, 257 + len(markers))  # the end, each byte, and each marker
    path = write_gguf(tmp_path / "toy.gguf", "full", template_of(name), markers, allowed)
    with Generator(path) as generator:
        yield name, generator


# These have their arguments as another format does, so only their layout needs a test.
TWINS = ("glm 4.6", "lfm 2.5", "deepseek r1", "deepseek 3.1", "deepseek 3.2", "kimi 2", "kimi 3")
without_twins = pytest.mark.parametrize(
    "caller", [name for name in FORMATS if name not in TWINS], indirect=True
)


def test_the_grammar_allows_a_formats_calls_and_only_those(caller):
    name, generator = caller

    def written(text, **options):
        options.setdefault("thinking", False)
        ids = steer(generator, GenerationRequest("Hi", tools=TOOLS, **options), text)
        return generator.tokenizer.decode(ids, skip_special_tokens=False)

    assert written("No call.") == "No call."
    for options in ({}, {"tool_choice": "required"}, {"json_schema": {"enum": ["a"]}}):
        assert written(WRITTEN[name], **options) == WRITTEN[name]
    one = written(WRITTEN[name], parallel_tool_calls=False)
    assert split(one, FORMATS[name])[2] == calls_in(name)[:1]
    broken = WRITTEN[name].replace("count", "wrong")
    assert "wrong" not in written(broken)[: broken.index("wrong") + 5]
    reasoning, answer = "<think>R</think>", '"a"'
    if name == "gpt-oss":
        reasoning, answer = (
            "<|channel|>analysis<|message|>R<|end|>",
            '<|channel|>final<|message|>"a"',
        )
    assert written(answer, json_schema={"enum": ["a"]}) == answer
    if name != "gpt-oss":  # a model that would answer in words is not pushed into a call
        assert written("Well", json_schema={"enum": ["a"]}) == answer
    prompt = ""
    if name == "kimi 3":
        _, prompt, reasoning = KIMI_3_REASONING.partition("<|open|>think<|sep|>")
    reasoned = written(reasoning + "No.", tool_choice="now", thinking=True)
    assert split(reasoned, FORMATS[name], prompt) == ("R", "", [("now", {})])


@without_twins
def test_a_model_that_writes_at_random_makes_valid_calls(caller):
    _, generator = caller
    for seed in range(3):
        result = generator.generate(
            "Hi", tools=[PICK], tool_choice="pick", seed=seed, thinking=False
        )
        (call,) = result.tool_calls
        assert (result.finish_reason, result.answer, call.name) == ("tool_calls", "", "pick")
        found = dict(call.arguments)
        assert found.pop("size") in ("big", "7")
        assert found.pop("code") in [a + b for a in "abc" for b in "abc"]
        assert len(found["ranks"]) <= 2
        assert set(found.pop("ranks")) <= {1, 2, 3}
        assert len(found.pop("word", None) or "") <= 3
        assert not found


def tool_with(text_schema, strict=True):
    parameters = {"properties": {"text": text_schema}, "required": ["text"]}
    return {"name": "note", "parameters": parameters, "strict": strict}


def text_argument(caller, text_schema, wanted):
    """The argument that comes of a model's wish to write `wanted`, which is spelled as in JSON."""
    name, generator = caller
    value = json.loads(f'"{wanted}"')
    text = WRITTEN[name].replace("code", "text")
    if FORMATS[name].syntax in ("json", "python"):
        text = text.replace("'42'", '"42"').replace("42", wanted)
    else:
        text = text.replace("42", value)
    request = GenerationRequest(
        "Hi", tools=[tool_with(text_schema)], parallel_tool_calls=False, thinking=False
    )
    written = generator.tokenizer.decode(steer(generator, request, text), skip_special_tokens=False)
    return split(written, FORMATS[name])[2][0][1]["text"]


@without_twins
def test_a_string_keeps_its_escapes_its_format_and_its_grammar(caller):
    for rules in ({}, {"maxLength": 9}, {"pattern": "^Z.+$"}):
        found = text_argument(caller, {"type": "string", **rules}, r"Z\u00fcrich \ud83d\ude00")
        assert found == "Zürich 😀"
    date = {"type": "string", "format": "date"}
    assert text_argument(caller, date, "2031-04-30") == "2031-04-30"
    assert text_argument(caller, date, "2031-04-31") == "2031-04-30"
    grammar = 'start: line+ "end"\nline: "+" /.*/ LF\n%import common.LF'
    lines = {"type": "string", "x-lark": grammar}
    assert text_argument(caller, lines, r"+\"a\"\n+\u00e9\nend") == '+"a"\n+é\nend'
    assert text_argument(caller, lines, r"+a\nenX") == "+a\nend"


@pytest.mark.parametrize("rules", [{}, {"pattern": "^.+$"}])
def test_a_schemas_strings_keep_their_escapes_in_a_real_vocabulary(gguf, rules):
    text = json.dumps('Zürich, "東京" \\u00e9\x1b')
    request = GenerationRequest("Hi", json_schema={"type": "string", **rules})
    with Generator(gguf) as generator:
        assert generator.tokenizer.decode(steer(generator, request, text)) == text


@without_twins
def test_a_strict_tool_is_enforced_or_refused(caller):
    name, generator = caller

    def build(text_schema, strict=True):
        generator._builder.build(GenerationRequest("Hi", tools=[tool_with(text_schema, strict)]))

    build({"uniqueItems": True}, strict=False)
    with pytest.raises(StreamersError, match="the tool note: it has uniqueItems"):
        build({"uniqueItems": True})
    if FORMATS[name].syntax == "json":
        build({"type": "object", "minProperties": 1})
    else:
        with pytest.raises(StreamersError, match="minProperties"):
            build({"type": "object", "minProperties": 1})


@pytest.mark.parametrize("caller", ["json"], indirect=True)
def test_a_call_that_the_limit_cuts_after_some_text_is_an_error(caller, monkeypatch):
    _, generator = caller
    script = generator.tokenizer.encode("Wait.\n" + WRITTEN["json"])
    monkeypatch.setattr(
        Scheduler, "_pick", lambda _, context, answer, row: script[answer.generated]
    )
    options = {"tools": TOOLS, "thinking": False, "draft": False}
    for limit in (60, len(script) - 20):  # in the first call, and in the second
        with pytest.raises(UnfinishedCallError):
            generator.generate("Hi", max_tokens=limit, **options)
        request = GenerationRequest("Hi", max_tokens=limit, **options)
        found = list(explained(generator.events(request), request, ChatInfo("toy", 9999, 9999)))
        (error,) = [each for each in found if isinstance(each, Error)]
        assert f"cut short by -n {limit}" in error.message
        assert (found[-1].finish_reason, found[-1].answer) == ("length", "Wait.")
    assert generator.generate("Hi", max_tokens=4, **options).answer == "Wait"


def test_a_seed_of_minus_one_is_random(toy):
    with Generator(toy, cache=False) as generator:
        options = {"seed": -1, "max_tokens": 40, "temperature": 5}
        assert len({generator.generate("Hi", **options).tokens for _ in range(3)}) > 1


def test_only_the_keywords_that_cannot_be_enforced_are_left_out():
    properties = {
        "a": {"type": "string", "pattern": "(?!x)", "maxLength": 2},
        "b": {"$ref": "elsewhere.json"},
        "c": {"type": "any", "not": {"const": 1}},
    }
    assert enforceable({"properties": properties, "required": ["a"]}) == {
        "type": "object",
        "properties": {"a": {"type": "string", "maxLength": 2}, "b": {}, "c": {}},
        "required": ["a"],
        "additionalProperties": False,
    }


def test_references_are_followed_anywhere_unless_they_never_end():
    flag = {"$ref": "#/components/0"}
    schema = {"properties": {"a": flag, "b": {"$ref": "#"}}, "required": ["b"]}
    found = enforceable(schema | {"components": [{"type": "boolean"}]})
    assert found["properties"] == {"a": {"$ref": "#/$defs/0"}, "b": {}}
    assert found["$defs"] == {"0": {"type": "boolean"}}


def test_a_template_without_tools_gets_them_as_text():
    call = {"id": "1", "function": {"name": "now", "arguments": ""}}
    turns = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "content": "noon"},
    ]
    strict = "{% if messages[-1].role != 'user' %}{{ raise_exception('no') }}{% endif %}" + TEMPLATE
    for tools in (TOOLS, ()):
        text = ChatTemplate(strict, "", "").render(tidied(turns), False, tools)
        assert NOW in text
        assert "The tool now returned: noon" in text
        assert ("Does it." in text) == bool(tools)


@pytest.mark.parametrize(
    ("addition", "warnings"),
    [("", 0), ("{{ tools | tojson }}{% for m in messages %}{{ m.tool_calls }}{% endfor %}", 1)],
)
def test_an_unknown_format_of_calls_is_told_to_each_job_that_has_tools(
    addition, warnings, tmp_path, caplog
):
    template = TEMPLATE + addition
    assert '<tool_call>\n{"name": <the tool\'s name>, ' in Prompter(template).of_shape("suct")
    with Generator(write_gguf(tmp_path / "toy.gguf", template=template), cache=False) as generator:

        def told(**options):
            events = generator.events(GenerationRequest("Hi", max_tokens=0, **options))
            return sum(event.type == "warning" for event in events)

        assert told(tools=TOOLS) == told(tools=TOOLS, index=0) == warnings
        assert told() == told(tools=TOOLS, index=1) == 0
        assert not caplog.records  # a resident process would repeat those to every command
        generator.generate("Hi", max_tokens=0, tools=TOOLS)
    assert caplog.text.count("format of tool calls is not supported") == warnings


@pytest.fixture
def tools_file(tmp_path):
    path = tmp_path / "tools.json"
    path.write_text(json.dumps([PICK]), "utf-8-sig")
    return path


def test_the_command_writes_a_call_and_goes_on_from_its_result(gguf, tools_file, tmp_path):
    kept = tmp_path / "chat.jsonl"
    common = ["generate", "-m", gguf, "--temp", "0", "--tools", tools_file, "--conversation", kept]
    call = json.loads(run(*common, "--tool-choice", "pick", "Pick a big one.").out)
    assert (list(call), call["name"]) == (["id", "name", "arguments"], "pick")
    with kept.open("a") as file:
        print(json.dumps({"role": "tool", "tool_call_id": call["id"], "content": [7]}), file=file)
    shown = run(*common, "--tool-choice", "none", "-n", "5", "--show-prompt", "-f", "jsonl").out
    (prompt,) = events(shown, "prompt")
    assert json.dumps(call["arguments"], ensure_ascii=False) in prompt["text"]
    assert "The tool pick returned: [7]" in prompt["text"]
    assert json.loads(kept.read_text().splitlines()[1])["tool_calls"][0]["id"] == call["id"]


def test_plain_chat_works_with_tools_on_offer(gguf):
    with Generator(gguf) as generator:
        result = generator.generate(
            "What is the capital of France?", tools=TOOLS, temperature=0, max_tokens=20
        )
    assert ("Paris" in result.answer, result.tool_calls) == (True, ())


def test_the_command_explains_what_is_wrong(gguf, tools_file):
    common = ["generate", "-m", gguf, "Hi", "--tools", tools_file]
    assert "cut short" in refusal(*common, "--tool-choice", "required", "-n", "5")
    assert "pick" in refusal(*common, "--tool-choice", "other", status=2)
    assert "--raw" in refusal(*common, "--raw", status=2)
    tools_file.write_text('[{"description": "no name"}]')
    assert "needs a name" in refusal(*common)
