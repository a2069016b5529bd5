"""Anthropic's routes, through its SDK, against a scripted backend in this process."""

import json
from dataclasses import replace

import anthropic
import pytest
from support.serving import MESSAGES_PATH, Scripted, serve_here

from streamers.chat.messages import FunctionCall
from streamers.events import Error, Text, Thinking, ToolCall
from streamers.protocols import ChatInfo

HELLO = {"role": "user", "content": "Hello"}
ASK = {"model": "toy", "max_tokens": 50, "messages": [HELLO]}
CACHED = {"cache_control": {"type": "ephemeral"}}
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
WEATHER = {"name": "weather", "description": "The sky.", "input_schema": SCHEMA}
THINK = {"thinking": {"type": "enabled", "budget_tokens": 1024}}


@pytest.fixture(scope="module")
def backend():
    return Scripted(ChatInfo("toy", 100, 100))


@pytest.fixture(scope="module")
def client(backend):
    with serve_here([backend]) as started:
        yield started


@pytest.fixture(scope="module")
def sdk(client):
    with client.anthropic_sdk() as opened:
        yield opened


@pytest.fixture
def answer(sdk, backend, monkeypatch):
    """Gives the message that a script makes, which must be the same whole and streamed."""

    def ask(script, finish_reason="stop", **options):
        monkeypatch.setattr(backend, "script", script)
        monkeypatch.setattr(backend, "finish_reason", finish_reason)
        whole = sdk.messages.create(**ASK | options)
        with sdk.messages.stream(**ASK | options) as stream:
            streamed = stream.get_final_message()
        plain = {"exclude": {"id"}, "exclude_none": True}
        assert streamed.model_dump(**plain) == whole.model_dump(**plain)
        return whole

    return ask


def text(words):
    return {"type": "text", "text": words}


def test_thinking_text_and_calls_are_blocks_in_order(answer):
    calls = [ToolCall(f"call_{city}", "weather", {"city": city}) for city in ("Oslo", "Århus")]
    script = [Thinking("Hm"), Thinking("m."), Text(""), Text("Let me"), Text(" look."), *calls]
    message = answer(script, "tool_calls", tools=[WEATHER], **THINK)
    thought, said, *uses = message.content
    assert (thought.thinking, said.text, message.stop_reason) == (
        "Hmm.",
        "Let me look.",
        "tool_use",
    )
    assert [ToolCall(use.id, use.name, use.input) for use in uses] == calls
    assert [block.type for block in answer(script[:4]).content] == ["text"]


@pytest.mark.parametrize(
    ("finish", "stops", "said", "reason", "sequence"),
    [
        ("stop", [], "one, two", "end_turn", None),
        ("length", ["two!"], "one, two", "max_tokens", None),
        ("context", [], "one, two", "model_context_window_exceeded", None),
        ("length", ["", "two", "e, t"], "on", "stop_sequence", "e, t"),
    ],
)
def test_an_answer_says_why_it_ended(answer, finish, stops, said, reason, sequence):
    message = answer([Text("one"), Text(", "), Text("two")], finish, stop_sequences=stops)
    assert [block.text for block in message.content] == [said]
    assert (message.stop_reason, message.stop_sequence) == (reason, sequence)


def test_a_call_that_max_tokens_cuts_is_no_error_but_a_garbled_one_is(answer):
    script = [Text("Let me"), Error("a call is lost", "unfinished_call")]
    assert answer(script, "length").stop_reason == "max_tokens"
    with pytest.raises(anthropic.BadRequestError, match="a call is lost"):
        answer(script, "error")


def test_cached_tokens_are_counted_apart(answer, backend, monkeypatch):
    events = backend.events

    def counted(request, interrupt):
        *others, end = events(request, interrupt)
        return [*others, replace(end, input_tokens=30, cached_input_tokens=20, generated_tokens=2)]

    monkeypatch.setattr(backend, "events", counted)
    usage = answer([Text("Hi")]).usage
    assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (10, 20, 2)


def test_what_a_coding_agent_sends_reaches_the_template_plain(sdk, backend):
    use = {"type": "tool_use", "name": "weather", "input": {"city": "Oslo"}}
    thought = {"type": "thinking", "thinking": "Hmm.", "signature": "x"}
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": [text("Rain")], **CACHED},
        {"type": "tool_result", "tool_use_id": "b", "content": "No line", "is_error": True},
        {"type": "tool_result", "tool_use_id": "c"},
    ]
    conversation = {
        "model": "claude-sonnet-4-5",
        "system": [text("x-anthropic-billing-header: cch=1;"), text("A."), text("B.") | CACHED],
        "tools": [WEATHER | CACHED, {"type": "web_search_20250305", "name": "web_search"}],
        "messages": [
            HELLO,
            {"role": "assistant", "content": [thought, *(use | {"id": id} for id in "abc")]},
            {"role": "user", "content": [*results, text("Go on.") | CACHED]},
        ],
    }
    reply = sdk.beta.messages.create(
        **conversation, max_tokens=50, metadata={"user_id": "u"}, betas=["novel-2026-01-01"]
    )
    request = backend.requests[-1]
    assert reply.model == "toy"
    assert [(each.role, each.content, each.tool_call_id) for each in request.messages] == [
        ("system", "A.\nB.", None),
        ("user", "Hello", None),
        ("assistant", "", None),
        ("tool", "Rain", "a"),
        ("tool", "The tool failed.\nNo line", "b"),
        ("tool", "", "c"),
        ("user", "Go on.", None),
    ]
    assert request.messages[2].tool_calls[1] == FunctionCall("weather", {"city": "Oslo"}, "b")
    assert request.messages[2].extra == {"reasoning_content": "Hmm."}
    assert [tool["function"]["parameters"] for tool in request.tools] == [SCHEMA]
    assert "cache_control" not in request.to_json()
    assert sdk.beta.messages.count_tokens(**conversation).input_tokens == 44
    assert replace(backend.counted, max_tokens=50) == request


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, {"thinking": False, "max_tokens": 50, "temperature": None}),
        (THINK, {"thinking": True, "thinking_budget": 1024}),
        ({"output_config": {"effort": "low"}}, {"thinking": False}),
        (
            {"thinking": {"type": "adaptive"}, "output_config": {"effort": "low"}},
            {"thinking": True, "thinking_budget": 512},
        ),
        ({"temperature": 0, "top_k": 3, "novel": 1}, {"temperature": 0, "top_k": 3}),
        ({"tool_choice": {"type": "any"}}, {"tool_choice": "required"}),
        ({"tool_choice": {"type": "none"}}, {"may_call_tools": False}),
        (
            {"tool_choice": {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}},
            {"tool_choice": "weather", "parallel_tool_calls": False},
        ),
        (
            {"output_config": {"format": {"type": "json_schema", "schema": SCHEMA}}},
            {"json_schema": SCHEMA},
        ),
    ],
    ids=range(9),
)
def test_parameters_reach_the_request(client, backend, change, expected):
    assert client.ask(ASK | {"tools": [WEATHER]} | change, MESSAGES_PATH)[0] == 200
    assert {name: getattr(backend.requests[-1], name) for name in expected} == expected


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"messages": []}, "messages is missing"),
        ({"messages": [{"role": "robot", "content": "Hi"}]}, "role must be"),
        ({"messages": [HELLO | {"content": 7}]}, "a string or a list"),
        ({"messages": [HELLO | {"content": [{"type": "text"}]}]}, "'text' that is incomplete"),
        ({"messages": [HELLO | {"content": [{"type": "document"}]}]}, "not plain text"),
        ({"system": [7]}, "system has 7"),
        ({"max_tokens": -1}, "max_tokens must be from 0"),
        ({"tools": [{"type": "bash_20250124", "name": "bash"}]}, "input_schema"),
        ({"tools": [WEATHER], "tool_choice": {"type": "tool", "name": "x"}}, "are: weather"),
        ({"mcp_servers": [{"name": "a"}]}, "can't honour"),
    ],
    ids=range(10),
)
def test_a_bad_request_is_refused_in_anthropics_shape(client, change, words):
    status, body = client.ask(ASK | change, MESSAGES_PATH)
    match status, json.loads(body):
        case 400, {"type": "error", "error": {"type": "invalid_request_error", "message": message}}:
            assert words in message
        case other:
            pytest.fail(repr(other))


def test_the_key_and_the_model_are_checked(sdk, client):
    with pytest.raises(anthropic.AuthenticationError, match="authentication_error"):
        sdk.with_options(api_key="wrong").messages.create(**ASK)
    with pytest.raises(anthropic.NotFoundError, match="not_found_error"):
        sdk.messages.count_tokens(model="other", messages=[HELLO])
    both = {"x-api-key": "wrong", "Authorization": "Bearer key"}
    assert client.ask(ASK, MESSAGES_PATH, both)[0] == 200


def test_an_error_is_a_status_or_ends_the_stream(sdk, backend, monkeypatch):
    monkeypatch.setattr(backend, "script", [Error("it has 200", "prompt_too_long")])
    with pytest.raises(anthropic.BadRequestError, match="prompt is too long: it has 200"):
        sdk.messages.create(**ASK)
    monkeypatch.setattr(backend, "script", [Text("Hi"), Error("it broke", "internal")])
    with pytest.raises(anthropic.APIStatusError, match=r"it broke.*api_error"):
        list(sdk.messages.create(**ASK, stream=True))
