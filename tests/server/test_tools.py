"""Tools in chat completions, through OpenAI's SDK and against a scripted backend."""

import pydantic
import pytest
from openai import pydantic_function_tool
from support.serving import Scripted, serve_here

from streamers import FunctionCall
from streamers.events import Text, Thinking, ToolCall
from streamers.protocols import ChatInfo

HELLO = {"role": "user", "content": "Hello"}
CALLS = [ToolCall("a", "Weather", {"city": "Tromsø"}), ToolCall("b", "Weather", {"city": "Oslo"})]


class Weather(pydantic.BaseModel):
    city: str


def function(name):
    return {"type": "function", "function": {"name": name}}


@pytest.fixture(scope="module")
def backend():
    scripted = Scripted(ChatInfo("toy", 100, 100))
    scripted.script, scripted.finish_reason = [Thinking("Hm."), *CALLS], "tool_calls"
    return scripted


@pytest.fixture(scope="module")
def chat(backend):
    with serve_here([backend]) as client, client.sdk() as sdk:
        yield sdk.chat.completions


def test_calls_are_the_same_whole_and_streamed(chat):
    asked = {"model": "", "messages": [HELLO], "tools": [pydantic_function_tool(Weather)]}
    whole = chat.parse(**asked).choices[0]
    with chat.stream(**asked) as stream:
        streamed = stream.get_final_completion().choices[0]
    for choice in (whole, streamed):
        calls = [(call.id, call.function.parsed_arguments) for call in choice.message.tool_calls]
        assert calls == [("a", Weather(city="Tromsø")), ("b", Weather(city="Oslo"))]
        assert (choice.finish_reason, choice.message.reasoning_content) == ("tool_calls", "Hm.")
    assert whole.message.content is None


def test_a_reply_and_its_results_come_back_as_they_were(chat, backend, monkeypatch):
    monkeypatch.setattr(backend, "script", [Text("Wait."), *CALLS])
    asked = {"model": "", "tools": [function("Weather")]}
    reply = chat.create(**asked, messages=[HELLO]).choices[0].message
    result = {"role": "tool", "tool_call_id": "a", "content": [{"type": "text", "text": "Rain"}]}
    chat.create(**asked, messages=[HELLO, reply.model_dump(), result])
    _, turn, answer = backend.requests[-1].messages
    assert turn.tool_calls[0] == FunctionCall("Weather", {"city": "Tromsø"}, "a")
    assert (turn.content, len(turn.tool_calls), turn.extra) == ("Wait.", 2, {})
    assert (answer.tool_call_id, answer.content) == ("a", "Rain")


def test_a_custom_tool_takes_plain_text(chat, backend, monkeypatch):
    monkeypatch.setattr(backend, "script", [ToolCall("a", "run", {"input": "ls"})])
    grammar = {"type": "grammar", "grammar": {"syntax": "regex", "definition": "ls|pwd"}}
    asked = {
        "model": "",
        "tools": [{"type": "custom", "custom": {"name": "run", "format": grammar}}],
        "tool_choice": {"type": "custom", "custom": {"name": "run"}},
    }
    reply = chat.create(**asked, messages=[HELLO]).choices[0].message
    assert (reply.tool_calls[0].custom.name, reply.tool_calls[0].custom.input) == ("run", "ls")
    chat.create(**asked, messages=[HELLO, reply.model_dump()])
    request = backend.requests[-1]
    assert request.messages[1].tool_calls == (FunctionCall("run", {"input": "ls"}, "a"),)
    text = request.tools[0]["function"]["parameters"]["properties"]["input"]
    assert (request.tool_choice, text["pattern"]) == ("run", "^(?:ls|pwd)$")


@pytest.mark.parametrize(
    ("given", "choice", "names"),
    [
        ("none", "none", ["a", "b", "auto"]),
        ("any", "required", ["a", "b", "auto"]),
        (function("b"), "b", ["a", "b", "auto"]),
        (function("auto"), "required", ["auto"]),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [function("b")]}},
            "auto",
            ["b"],
        ),
    ],
    ids=range(5),
)
def test_the_choice_of_tool_reaches_the_request(chat, backend, given, choice, names):
    tools = [function("a"), function("b"), function("auto")]
    chat.create(
        model="", messages=[HELLO], tools=tools, tool_choice=given, parallel_tool_calls=False
    )
    request = backend.requests[-1]
    assert [tool["function"]["name"] for tool in request.tools] == names
    assert (request.tool_choice, request.parallel_tool_calls) == (choice, False)
