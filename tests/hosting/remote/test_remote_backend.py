"""What `--remote` sends to a server, and what it makes of the replies."""

import json
import traceback
from contextlib import closing

import pytest
from support.mock_server import BREAK, HANG, MockServer, delta, refusing, saying
from support.serving import Scripted, serve_here

from streamers import GenerationRequest, Interrupt, Message, StreamersError
from streamers.chat.fields import schema_of_fields
from streamers.chat.messages import FunctionCall, Picture
from streamers.errors import UsageError
from streamers.events import Error, Notice, Text, Thinking, ToolCall
from streamers.protocols import BackendLost, ChatInfo
from streamgen.hosting.remote.address import base_url
from streamgen.hosting.remote.chat import RemoteChat, find_remote_model
from streamgen.hosting.remote.server import RETRIES

KEY = "sk-very-secret"
TOOLS = [{"name": "get_time"}, {"name": "get_date"}]


def ask(server, prompt="Hi", **options):
    request = GenerationRequest(prompt, **options)
    with closing(RemoteChat(find_remote_model(server.url, None, None, request))) as backend:
        return list(backend.events(request, Interrupt()))


def texts(events, kind=Text):
    return [event.text for event in events if isinstance(event, kind)]


def error_in(events):
    assert events[-1].finish_reason == "error"
    (error,) = [event for event in events if isinstance(event, Error)]
    return error


def test_text_comes_in_words_with_the_servers_counts(server):
    usage = {
        "prompt_tokens": 9,
        "completion_tokens": 5,
        "prompt_tokens_details": {"cached_tokens": 4},
    }
    server.replies[0].append({"choices": [], "usage": usage})
    *_, end = events = ask(server, system="Be brief.", max_tokens=7, temperature=0)
    assert texts(events) == ["Hello ", "there"]
    assert (end.answer, end.finish_reason) == ("Hello there", "stop")
    assert (end.input_tokens, end.cached_input_tokens, end.generated_tokens) == (9, 4, 5)
    assert server.requests == [
        {
            "model": "fox",
            "messages": [
                {"role": "system", "content": "Be brief."},
                {"role": "user", "content": "Hi"},
            ],
            "max_tokens": 7,
            "temperature": 0,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
    ]


@pytest.mark.parametrize(
    "reasoning",
    [
        [delta(reasoning_content="No END yet")],
        [delta(reasoning="No END "), delta(reasoning="yet")],
        [delta(content="<thi"), delta(content="nk>No END yet</think>")],
    ],
)
def test_reasoning_is_split_off_and_has_no_stop_strings(server, reasoning):
    server.replies = [[*reasoning, *saying("\n\n", "One E", "ND two")]]
    events = ask(server, stop="END", thinking=False)
    assert "".join(texts(events, Thinking)) == "No END yet"
    assert (events[-1].answer, events[-1].finish_reason) == ("One ", "stop")
    assert server.requests[0]["reasoning_effort"] == "none"
    assert ["reasoned" in each.message for each in events if isinstance(each, Notice)] == [True]


def test_calls_and_pictures_go_through_and_our_own_notes_do_not(server):
    first = {"index": 0, "id": "c2", "function": {"name": "get_time", "arguments": '{"city"'}}
    rest = {"index": 0, "function": {"arguments": ': "Oslo"}'}}
    server.replies = [[delta(tool_calls=[first]), delta(tool_calls=[rest]), delta("stop")]]
    picture = Picture.from_bytes(b"pixels")
    call = FunctionCall("get_date", {"a": 1}, "c1")
    history = [
        Message("user", "When?", pictures=(picture,)),
        Message("assistant", "", tool_calls=(call,), extra={"searched": ["/private/notes"]}),
        Message("tool", "Monday", tool_call_id="c1"),
    ]
    events = ask(server, history, tools=TOOLS, tool_choice="get_time")
    assert ToolCall("c2", "get_time", {"city": "Oslo"}) in events
    assert events[-1].finish_reason == "tool_calls"
    (sent,) = server.requests
    user, assistant, tool = sent["messages"]
    assert user["content"] == [picture.to_dict(), {"type": "text", "text": "When?"}]
    assert assistant["tool_calls"][0]["function"]["arguments"] == '{"a": 1}'
    assert tool == {"role": "tool", "content": "Monday", "tool_call_id": "c1"}
    assert [each["function"]["name"] for each in sent["tools"]] == ["get_time"]
    assert sent["tool_choice"] == "required" and "private" not in json.dumps(sent)


@pytest.mark.parametrize("reply", ['{"answer": "Happy"}', "happy\n"])
def test_a_choice_is_asked_for_as_locally_and_comes_bare(server, reply):
    server.replies = [saying(*reply)]
    assert texts(ask(server, choices=["sad", "happy"])) == ["happy"]
    (sent,) = server.requests
    assert sent["messages"][0]["content"] == (
        "Hi\n\nOptions:\n- happy\n- sad\n\nReply with only the option that fits best."
    )
    assert sent["temperature"] == 0 and sent["response_format"]["json_schema"]["strict"]


def test_fields_come_on_one_line_and_a_quote_as_the_text_has_it(server):
    server.replies = [saying('{\n "who": "ann lee",\n "days": null\n}')]
    events = ask(server, "Ann Lee left.", json_schema=schema_of_fields("who quote, days int"))
    assert events[-1].answer == '{"who": "Ann Lee", "days": null}'
    assert "quote" not in json.dumps(server.requests[0]["response_format"])


@pytest.mark.parametrize(
    ("options", "reply", "problem"),
    [
        ({"choices": ["yes", "no"]}, saying("Perhaps"), "not of the form"),
        ({"json_schema": schema_of_fields("n int")}, saying('{"n": "x"}'), "not of the form"),
        (
            {"json_schema": schema_of_fields("who quote")},
            saying('{"who": "Bo"}'),
            "not in the text",
        ),
        ({"tools": TOOLS, "tool_choice": "required"}, saying(), "called no tool"),
        ({"tools": TOOLS}, [delta("stop", tool_calls=[{"function": {"name": "rm"}}])], "be read"),
        ({}, saying(finish_reason="length"), "the server's own limit"),
        ({}, saying(finish_reason="content_filter"), "for 'content_filter'"),
        ({}, [refusing(500, "out of memory")[1]], "could not answer: out of memory"),
        ({}, [{"choices": [1]}], "does not answer as OpenAI's API"),
    ],
)
def test_an_answer_that_is_not_what_was_asked_for_is_an_error(server, options, reply, problem):
    server.replies = [reply]
    events = ask(server, **options)
    assert problem in error_in(events).message and not texts(events)


def test_a_schemas_references_are_not_fetched(server):
    server.replies = [saying("1")]
    assert error_in(ask(server, json_schema={"$ref": f"{server.url}/schema"}))
    assert len(server.headers) == 2  # the list of models, and the question


def test_a_prompt_that_the_server_cut_or_refused_is_reported(server):
    server.replies[0].append({"usage": {"prompt_tokens": 20}})
    server.replies.append(refusing(400, "too long", type="exceed_context_size_error"))
    (notice,) = [each for each in ask(server, "word " * 50) if isinstance(each, Notice)]
    assert "only 20 tokens of a prompt of 50 words" in notice.message
    assert error_in(ask(server)).code == "prompt_too_long"


@pytest.mark.parametrize(
    "options",
    [{"logprobs": 0}, {"show_prompt": True}, {"special": True}, {"top_k": 3}, {"grammar": "x"}],
)
def test_what_the_api_lacks_is_refused_before_anything_is_sent(server, options):
    with pytest.raises(StreamersError, match=r"^--[\w-]+ (can't be used|is not in OpenAI's API)"):
        ask(server, **options)
    assert not server.requests


def test_the_list_gives_the_model_its_context_and_what_else_the_server_takes(server):
    def find(name):
        return find_remote_model(server.url, name, 9000, GenerationRequest(""))

    server.cards = [{"id": "a/fox.gguf", "owned_by": "llamacpp", "meta": {"n_ctx": 4096}}]
    with closing(RemoteChat(find("fox"))) as backend:
        assert backend.info == ChatInfo("a/fox.gguf", 4096, 4096)
    ask(server, top_k=3, thinking_budget=9)
    assert server.requests[0].items() >= {("top_k", 3), ("thinking_budget_tokens", 9)}
    with pytest.raises(StreamersError, match="has no model 'owl'"):
        find("owl")
    server.cards = [{"id": "fox:latest"}, {"id": "owl:latest"}]
    assert find("fox").name == "fox"
    with pytest.raises(StreamersError, match=r"with -m\. It has: fox:latest, owl:latest"):
        find(None)


def test_a_429_is_tried_again_but_not_for_ever(server):
    server.replies = [refusing(429), refusing(429), saying("Yes"), refusing(429)]
    assert texts(ask(server)) == ["Yes"]
    assert "(429)" in error_in(ask(server)).message
    assert len(server.requests) == 3 + 1 + RETRIES


@pytest.mark.parametrize("ending", [[BREAK], []])
def test_a_dropped_stream_is_an_error_and_is_not_repeated(server, ending):
    server.replies = [[delta(content="One tw"), *ending]]
    events = ask(server)
    assert "broke off" in error_in(events).message
    assert (texts(events), len(server.requests)) == (["One ", "tw"], 1)
    with pytest.raises(BackendLost):
        ask(server, index=3)


def test_an_interrupt_does_not_wait_for_the_server(server):
    server.replies = [[delta(content="One "), HANG]]
    request, interrupt = GenerationRequest("Hi"), Interrupt()
    with closing(RemoteChat(find_remote_model(server.url, None, None, request))) as backend:
        for event in backend.events(request, interrupt):
            if isinstance(event, Text):
                interrupt.request()
    assert (event.finish_reason, event.answer) == ("interrupted", "One ")


def test_only_our_own_variable_gives_a_key_and_no_proxy_sees_it(server, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Token: theirs")
    for name in ("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "theirs")
    ask(server)
    assert "theirs" not in "".join(map(str, server.headers))
    monkeypatch.setenv("STREAMGEN_REMOTE_KEY", f"{KEY}\r\n")
    with MockServer() as other:
        monkeypatch.setenv("http_proxy", other.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        server.replies = [(307, {"location": f"{other.url}/chat/completions"})]
        assert "redirects (307)" in error_in(ask(server)).message
        assert not other.headers
    assert server.headers[-1]["Authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("status", [400, 401, 404, 429])
def test_a_key_that_the_server_repeats_is_not_shown(server, monkeypatch, status):
    monkeypatch.setenv("STREAMGEN_REMOTE_KEY", KEY)
    server.replies = [refusing(status, f"what is {KEY}?")]
    try:
        shown = error_in(ask(server, index=0)).message
    except BackendLost as error:
        shown = "".join(traceback.format_exception(error))
    assert server.url in shown and "very-secret" not in shown


def test_addresses():
    for given in ("http://gpu:80", "http://gpu:80/v1/", " http://gpu:80/v1/chat/completions"):
        assert base_url(given) == "http://gpu:80/v1"
    for given in ("gpu:80", "http://", "http://gpu:x", "http://a:secret@gpu", "http://g?k=secret"):
        with pytest.raises(UsageError, match="--remote takes") as refused:
            base_url(given)
        assert "secret" not in str(refused.value)


def test_our_own_server(monkeypatch):
    served = Scripted(ChatInfo("fox", 1000, 1000))
    served.script = [Thinking("Hm"), Text("So "), ToolCall("c1", "get_time", {"city": "Oslo"})]
    served.finish_reason = "tool_calls"
    monkeypatch.setenv("STREAMGEN_REMOTE_KEY", "key")
    with serve_here([served]) as client:
        events = ask(client, tools=TOOLS, thinking=True, min_p=0.2)
    assert [
        each for each in events if isinstance(each, Thinking | Text | ToolCall)
    ] == served.script
    assert (served.requests[0].thinking, served.requests[0].min_p) == (True, 0.2)
