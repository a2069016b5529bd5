"""`/v1/responses`, through OpenAI's SDK and against a scripted backend."""

import pytest
from support.serving import RESPONSES_PATH, Scripted, error_of, serve_here

from streamers import FunctionCall
from streamers.events import Logprob, Text, Thinking, ToolCall
from streamers.protocols import ChatInfo

HELLO = {"role": "user", "content": "Hello"}
WEATHER = {"type": "function", "name": "weather", "parameters": {"type": "object"}}
FILES = {
    "type": "namespace",
    "name": "files",
    "description": "",
    "tools": [{"type": "function", "name": "read"}],
}
ASK = {"model": "", "input": [HELLO], "tools": [WEATHER, FILES, {"type": "web_search"}]}
SCRIPT = [
    *(Thinking("H"), Thinking("m."), Text(""), Text("Wa"), Text("it.")),
    *(ToolCall("a", "weather", {"city": "Oslo"}), ToolCall("b", "files.read", {})),
]


@pytest.fixture(scope="module")
def backend():
    scripted = Scripted(ChatInfo("toy", 100, 100))
    scripted.script, scripted.finish_reason = SCRIPT, "tool_calls"
    return scripted


@pytest.fixture(scope="module")
def client(backend):
    with serve_here([backend]) as started:
        yield started


@pytest.fixture
def responses(client):
    with client.sdk() as sdk:
        yield sdk.responses


def test_reasoning_text_and_calls_are_an_item_each(responses, backend):
    with responses.stream(**ASK) as stream:
        streamed = stream.get_final_response()
    for response in (responses.create(**ASK), streamed):
        reasoning, _, weather, read = response.output
        assert (reasoning.content[0].text, response.output_text) == ("Hm.", "Wait.")
        assert (weather.call_id, weather.arguments) == ("a", '{"city": "Oslo"}')
        assert (read.namespace, read.name, response.status) == ("files", "read", "completed")
    names = [tool["function"]["name"] for tool in backend.requests[-1].tools]
    assert names == ["weather", "files.read"]


def test_the_streams_events_come_in_order(responses):
    def text_item(kind):
        deltas = [f"{kind}.delta"] * 2
        return item("content_part.added", *deltas, f"{kind}.done", "content_part.done")

    def item(*inside):
        return ["output_item.added", *inside, "output_item.done"]

    call = item("function_call_arguments.delta", "function_call_arguments.done")
    events = list(responses.create(**ASK, stream=True))
    assert [event.type.removeprefix("response.") for event in events] == [
        *("created", "in_progress"),
        *text_item("reasoning_text"),
        *text_item("output_text"),
        *call * 2,
        "completed",
    ]
    assert [event.sequence_number for event in events] == list(range(len(events)))
    done = [event for event in events if event.type == "response.output_item.done"]
    assert [(each.output_index, each.item) for each in done] == list(
        enumerate(events[-1].response.output)
    )


def test_a_responses_items_come_back_as_one_turn(responses, backend):
    results = [
        {"type": "function_call_output", "call_id": "a", "output": "Rain"},
        {"type": "function_call_output", "call_id": "b", "output": []},
    ]
    items = [HELLO, *responses.create(**ASK).output, *results]
    responses.create(**ASK | {"input": items}, instructions="Be brief.")
    system, _, turn, *answers = backend.requests[-1].messages
    assert (system.role, system.content) == ("system", "Be brief.")
    assert (turn.content, turn.extra) == ("Wait.", {"reasoning_content": "Hm."})
    assert turn.tool_calls == (
        FunctionCall("weather", {"city": "Oslo"}, "a"),
        FunctionCall("files.read", {}, "b"),
    )
    assert [(each.tool_call_id, each.content) for each in answers] == [("a", "Rain"), ("b", "")]


def test_a_custom_tool_takes_plain_text(responses, backend, monkeypatch):
    monkeypatch.setattr(backend, "script", [ToolCall("a", "files.edit", {"input": 'x\n"'})])
    grammar = {"type": "grammar", "syntax": "lark", "definition": 'start: "x"'}
    asked = ASK | {
        "tools": [FILES | {"tools": [{"type": "custom", "name": "edit", "format": grammar}]}]
    }
    *_, delta, done, _, last = responses.create(**asked, stream=True)
    assert (delta.type, delta.delta) == ("response.custom_tool_call_input.delta", 'x\n"')
    assert (done.type, done.input) == ("response.custom_tool_call_input.done", 'x\n"')
    (call,) = last.response.output
    assert (call.type, call.namespace, call.name) == ("custom_tool_call", "files", "edit")
    result = {"type": "custom_tool_call_output", "call_id": "a", "output": "Done"}
    responses.create(**asked | {"input": [HELLO, call, result]})
    request = backend.requests[-1]
    assert request.messages[1].tool_calls == (FunctionCall("files.edit", {"input": 'x\n"'}, "a"),)
    assert request.messages[2].content == "Done"
    function = request.tools[0]["function"]
    assert function["parameters"]["properties"]["input"]["x-lark"] == 'start: "x"'
    assert function["strict"]


def test_an_answer_that_is_cut_short_is_incomplete(responses, backend, monkeypatch):
    monkeypatch.setattr(backend, "script", [Text("Wa", logprobs=(Logprob(1, "Wa", -1, ()),))])
    monkeypatch.setattr(backend, "finish_reason", "length")
    *_, last = responses.create(**ASK, stream=True, include=["message.output_text.logprobs"])
    (message,) = last.response.output
    assert (last.type, message.status) == ("response.incomplete", "incomplete")
    assert last.response.incomplete_details.reason == "max_output_tokens"
    assert (backend.requests[-1].logprobs, message.content[0].logprobs[0].token) == (0, "Wa")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"input": "Hello", "store": True, "truncation": "auto"}, {"prompt": [HELLO]}),
        ({"input": [{"type": "item_reference", "id": "rs_1"}, HELLO]}, {"prompt": [HELLO]}),
        ({"max_output_tokens": 5, "temperature": 0}, {"max_tokens": 5, "temperature": 0}),
        ({"reasoning": {"effort": "low", "summary": "auto"}}, {"thinking_budget": 512}),
        ({"tool_choice": {"type": "function", "name": "weather"}}, {"tool_choice": "weather"}),
        (
            {"text": {"format": {"type": "json_schema", "name": "n", "schema": {"enum": [1]}}}},
            {"json_schema": {"enum": [1]}},
        ),
    ],
    ids=range(6),
)
def test_parameters_reach_the_request(responses, backend, change, expected):
    responses.create(**ASK | change)
    assert {name: getattr(backend.requests[-1], name) for name in expected} == expected


@pytest.mark.parametrize(
    ("change", "param", "words"),
    [
        ({"previous_response_id": "resp_1"}, "previous_response_id", "stores nothing"),
        ({"input": [{"type": "item_reference", "id": "msg_1"}]}, "input", "store set to false"),
        ({"background": True}, "background", "can't honour"),
        ({"input": []}, "input", "missing or empty"),
        ({"input": [7]}, "input", "item 1 of input must be an object"),
        ({"input": [HELLO | {"content": [{"type": "input_image"}]}]}, "input", "given whole"),
        ({"input": [{"type": "function_call", "name": "a"}]}, "input", "its arguments"),
        ({"input": [{"type": "computer_call"}]}, "input", "'computer_call'"),
        ({"tools": [{"type": "file_search"}]}, "tools", "'file_search'"),
        ({"tool_choice": {"type": "web_search"}}, "tool_choice", "or a function"),
        ({"text": {"format": {"type": "xml"}}}, "text.format", "'xml'"),
    ],
    ids=range(11),
)
def test_what_cannot_be_honoured_is_named(client, change, param, words):
    status, found, message = error_of(client.ask(ASK | change, RESPONSES_PATH))
    assert (status, found, words in message) == (400, param, True)
