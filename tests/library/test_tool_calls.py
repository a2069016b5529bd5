"""Calls are split from the text in every format, however the text is grouped."""

import pytest
from support.calling import (
    KIMI_3_ANSWER,
    KIMI_3_REASONING,
    NOW,
    SCHEMAS,
    TOOLS,
    WRITTEN,
    calls_in,
    groupings,
    split,
    splitter_for,
)
from support.toys import Recorder, byte_level

from streamers import GenerationRequest, TextStreamer
from streamers.filters.call_formats import FORMATS, CallDialect
from streamers.filters.thinking import MAX_HELD_CHARACTERS, Dialect, ThinkingSplitter
from streamers.filters.tool_calls import CallSplitter


@pytest.mark.parametrize("name", FORMATS)
def test_any_grouping_gives_the_same_reasoning_text_and_calls(name):
    lead, answer = "<think>R</think>\nLet me see.\n\n", "Let me see."
    if name == "gpt-oss":
        lead, answer = "<|channel|>analysis<|message|>R<|end|><|start|>assistant", ""
    if name == "kimi 3":
        lead = KIMI_3_REASONING + KIMI_3_ANSWER + answer
    for pieces in groupings(lead + WRITTEN[name]):
        assert split(pieces, FORMATS[name], prompt="") == ("R", answer, calls_in(name)), pieces


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_that_is_cut_short_is_neither_a_call_nor_text(name):
    text = WRITTEN[name]
    counts = []
    for end in range(len("<|channel|>"), len(text.removesuffix(FORMATS[name].end).rstrip())):
        _, answer, calls = split([text[:end]], FORMATS[name], required=True)
        assert (answer, calls) == ("", calls_in(name)[: len(calls)])
        counts.append(len(calls))
    assert max(counts) == len(calls_in(name)) - 1
    assert split(text[:70], FORMATS[name]) == ("", "", [])


@pytest.mark.parametrize("name", FORMATS)
def test_a_call_is_reported_as_lost_only_if_it_is(name):
    def is_lost(text):
        splitter = splitter_for(FORMATS[name])
        splitter.feed(text)
        splitter.finish("")
        return splitter.has_lost_call

    text = WRITTEN[name]
    assert all(is_lost(text[:end]) for end in range(text.index("42"), text.index("é")))
    if "now" in text:
        assert is_lost(text[: text.index("now")])
    assert not any(map(is_lost, [text, text + "\n", "No call. "]))
    assert is_lost(text.replace("3", "3x"))


def test_a_call_is_lost_rather_than_given_without_an_argument():
    splitter = splitter_for(FORMATS["minicpm 5"])
    assert splitter.feed('<function name="note"><param name="place">["</function>') == []
    assert splitter.has_lost_call


@pytest.mark.parametrize("name", ["glm 4.6", "glm 4.7", "lfm 2", "kimi 2"])
def test_a_name_is_told_from_a_longer_one(name):
    text = WRITTEN[name].replace("note", "now_or_never")
    schemas = {"now": SCHEMAS["now"], "now_or_never": SCHEMAS["note"], "no": {}}
    for pieces in groupings(text, 3):
        calls = split(pieces, FORMATS[name], schemas=schemas)[2]
        assert [each for each, _ in calls] == ["now_or_never", "now"]


@pytest.mark.parametrize(
    ("name", "text", "arguments"),
    [
        (
            "lfm 2",
            r"""<|tool_call_start|>[note(text='a=") None\'\\n\xe9', "b c"=[True, "it's"])]""",
            {"text": "a=\") None'\\né", "b c": [True, "it's"]},
        ),
        (
            "minicpm 5",
            '<function name="note"><param name="code"><![CDATA[</param></function>]]]></param>'
            '<param name="done">False</param><param name="text">None</param></function>',
            {"code": "</param></function>]", "done": False, "text": "None"},
        ),
        (
            "glm 4.7",
            '<tool_call>note<arg_key>place</arg_key><arg_value>{"a": "</arg_value>"}</arg_value>'
            "<arg_key>text</arg_key><arg_value>\n [1] \n</arg_value></tool_call>",
            {"place": {"a": "</arg_value>"}, "text": "\n [1] \n"},
        ),
    ],
)
def test_a_string_may_look_like_the_syntax_around_it(name, text, arguments):
    for pieces in groupings(text + FORMATS[name].end[1:], 3):
        assert split(pieces, FORMATS[name]) == ("", "", [("note", arguments)])


@pytest.mark.parametrize(
    "text",
    [
        "Calls go in <tool_call> tags, which end with </tool_call>.",
        'Write <tool_call>{"name": "now", "arguments": {}}</tool_call> for that.',
        f"Like this:\n```xml\n{NOW}\n```\n",
        "<tool_call> is a tag.",
        NOW.replace("now", "never"),
        "It ends with <tool_call>",
        "<",
    ],
)
def test_quoted_markup_is_text(text):
    for pieces in groupings(text):
        assert split(pieces, FORMATS["json"]) == ("", text, [])


def test_markup_in_reasoning_or_spelled_out_is_no_call():
    assert split(f"<think>{NOW}</think>A", FORMATS["json"]) == (NOW, "A", [])
    assert split(NOW, FORMATS["json"], opener_is_token=True) == ("", NOW, [])
    pieces = ["Sure.", "<tool_call>", NOW.removeprefix("<tool_call>")]
    assert split(pieces, FORMATS["json"], opener_is_token=True) == ("", "Sure.", [("now", {})])


def test_an_answer_in_json_is_no_call_of_llamas():
    for text in ('{"name": "Ada", "parameters": {}}', '{"name": "note"}', "{"):
        assert split(text, FORMATS["llama 3"]) == ("", text, [])


def test_what_is_held_outside_a_call_is_bounded():
    splitter = CallSplitter(CallDialect(FORMATS["json"], SCHEMAS), ThinkingSplitter())
    text = "A\n<tool_call>" + " " * 5000
    released = "".join(part for character in text for part, _ in splitter.feed(character))
    assert text.startswith(released)
    assert len(text) - len(released) <= MAX_HELD_CHARACTERS


@pytest.mark.parametrize(("thinking", "text"), [(True, "So ST"), (False, "<think>R</think>So ST")])
def test_a_streamer_gives_the_text_first_and_stops_ignore_a_call(thinking, text):
    tokenizer, heard = byte_level(), Recorder()
    streamer = TextStreamer(tokenizer, True, thinking=thinking, listener=heard, echo=False)
    streamer._expect(("STOP", "now"), Dialect(calls=CallDialect(FORMATS["json"], SCHEMAS)))
    streamer.put([])
    streamer.put(tokenizer.encode(f"<think>R</think>So ST\n{NOW}\n{NOW}").ids)
    streamer.end()
    assert "".join(heard.of("text")) == text
    assert [event[0] for event in heard.events[-2:]] == ["on_tool_call"] * 2
    assert len({call.id for call in heard.of("tool_call")}) == 2


def test_a_request_takes_bare_functions_and_survives_json():
    request = GenerationRequest("Hi", tools=[tool["function"] for tool in TOOLS], tool_choice="now")
    assert list(request.tools) == TOOLS
    assert GenerationRequest.from_json(request.to_json()) == request


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"tools": TOOLS[0]}, "must be a list"),
        ({"tools": TOOLS * 2}, "two tools are named"),
        ({"tools": [{"type": "web_search"}]}, "'web_search'"),
        ({"tools": [{"name": "a b"}]}, "'a b'"),
        ({"tools": [{"name": "a", "parameters": [1]}]}, "JSON schema"),
        ({"tools": TOOLS, "tool_choice": "never"}, "note, now"),
        ({"tool_choice": "required"}, "needs tools"),
        ({"tools": TOOLS, "raw": True}, "raw prompt"),
    ],
)
def test_bad_tools_are_refused(options, words):
    with pytest.raises(ValueError, match=words):
        GenerationRequest("Hi", **options)
