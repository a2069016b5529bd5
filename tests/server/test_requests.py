"""What the server accepts and refuses, against a scripted backend in this process."""

import json
import socket

import pytest
from support.serving import KEY, Scripted, error_of, serve_here, upload

from streamers.events import Error, Logprob, Text
from streamers.protocols import ChatInfo, SpeechInfo
from streamgen.server import guard

HELLO = {"role": "user", "content": "Hello"}
ASK = {"messages": [HELLO]}
COMPLETIONS = "/v1/completions"


@pytest.fixture(scope="module")
def backend():
    return Scripted(ChatInfo("/models/toy.gguf", 100, 100))


@pytest.fixture(scope="module")
def speech():
    return Scripted(SpeechInfo("tiny"))


@pytest.fixture(scope="module")
def client(backend, speech):
    with serve_here([backend], [speech]) as started:
        yield started


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"temperature": 1, "top_p": None, "novel": None}, {"temperature": 1, "top_p": None}),
        ({"user": [1], "n": 1, "tools": [], "store": False}, {"exclusive": False}),
        ({"model": "toy.gguf", "stream_options": {"novel": 1}}, {"max_tokens": None}),
        ({"seed": 0}, {"exclusive": True}),
        ({"seed": -1}, {"exclusive": False, "seed": None}),
        ({"stop": "ab"}, {"stop": ("ab",)}),
        ({"stop": ""}, {"stop": ()}),
        ({"stop": ["", "a"]}, {"stop": ("a",)}),
        ({"max_tokens": -1, "top_k": -1}, {"max_tokens": None, "top_k": 0}),
        ({"repetition_penalty": 1.1}, {"repeat_penalty": 1.1}),
        ({"cache_prompt": True, "verbosity": "low", "store": True}, {"seed": None}),
        ({"prediction": {"type": "content", "content": "Hi"}, "novel": 1}, {"seed": None}),
        ({"reasoning_effort": "xhigh"}, {"thinking": True, "thinking_budget": None}),
        ({"max_tokens": 5, "max_completion_tokens": 0}, {"max_tokens": 0}),
        ({"logprobs": True}, {"logprobs": 0}),
        ({"reasoning_effort": "low"}, {"thinking": True, "thinking_budget": 512}),
        ({"reasoning_effort": "medium"}, {"reasoning_effort": "medium"}),
        (
            {"chat_template_kwargs": {"novel": [1], "enable_thinking": None}},
            {"template_variables": {"novel": [1]}, "thinking": None, "reasoning_effort": None},
        ),
        ({"reasoning_effort": "none"}, {"thinking": False, "thinking_budget": 0}),
        ({"chat_template_kwargs": {"enable_thinking": False}}, {"thinking": False}),
        ({"response_format": {"type": "json_object"}}, {"json_schema": {"type": "object"}}),
        ({"response_format": {"type": "json_object"}}, {"guided": False, "temperature": None}),
        ({"response_format": {"schema": 7}}, {"json_schema": None}),
    ],
    ids=str,
)
def test_parameters_reach_the_request(client, backend, change, expected):
    assert client.ask(ASK | change)[0] == 200
    assert {name: getattr(backend.requests[-1], name) for name in expected} == expected


@pytest.mark.parametrize(
    ("change", "status", "param", "words"),
    [
        ({"tools": [{"type": "function"}]}, 400, "tools", "needs a name"),
        ({"tools": [{"type": "custom", "name": "a", "format": 1}]}, 400, "tools", "a grammar"),
        ({"tool_choice": "required"}, 400, "tool_choice", "needs tools"),
        ({"tool_choice": {"type": "function"}}, 400, "tool_choice", "or a function"),
        ({"n": 2}, 400, "n", "n = 2"),
        ({"logit_bias": {"7": 100}}, 400, "logit_bias", "can't honour"),
        ({"grammar": 'root ::= "a"'}, 400, "grammar", "can't honour"),
        ({"max_tokens": -2}, 400, "max_tokens", "from 0"),
        ({"response_format": {"type": "\ud800"}}, 400, "response_format", "can't honour"),
        (
            {"messages": [HELLO | {"content": [{"type": "image_url"}]}]},
            400,
            "messages",
            "a picture must be given whole",
        ),
        ({"messages": []}, 400, "messages", "missing or empty"),
        ({"messages": None}, 400, "messages", "missing or empty"),
        ({"top_p": 7}, 400, "top_p", "from 0 to 1"),
        ({"top_p": True}, 400, "top_p", "top_p must be a number"),
        ({"max_tokens": "7"}, 400, "max_tokens", "max_tokens must be an integer"),
        ({"stop": [1]}, 400, "stop", "a string or a list"),
        ({"stop": "a", "response_format": {"type": "json_object"}}, 400, "stop", "would cut"),
        ({"top_logprobs": 2}, 400, "top_logprobs", "needs logprobs"),
        ({"reasoning_effort": "some"}, 400, "reasoning_effort", "xhigh or max, not 'some'"),
        ({"stream_options": {"include_usage": 1}}, 400, "include_usage", "true or false"),
        ({"chat_template_kwargs": {"messages": 1}}, 400, "chat_template_kwargs", "can't be set"),
        ({"response_format": {"type": "xml"}}, 400, "response_format", "'xml'"),
        ({"response_format": {"type": "json_schema"}}, 400, "json_schema", "missing"),
        ({"model": "HuggingFaceTB/SmolLM2-360M-Instruct", "n": 2}, 404, "model", "not served"),
        ({"model": __file__}, 404, "model", "This route has: toy.gguf."),
    ],
    ids=range(25),
)
def test_what_cannot_be_honoured_is_named(client, change, status, param, words):
    found_status, found_param, message = error_of(client.ask(ASK | change))
    assert (found_status, found_param) == (status, param)
    assert words in message


def test_a_plain_completion_has_a_choice_for_each_prompt(client, backend):
    assert client.ask({"prompt": ["a"]}, COMPLETIONS)[0] == 200
    assert (backend.requests[-1].prompt, backend.requests[-1].max_tokens) == ("a", None)
    many = {"prompt": [str(number) for number in range(40)]}
    choices = json.loads(client.ask(many, COMPLETIONS)[1])["choices"]
    assert [(each["index"], each["text"]) for each in choices] == [(n, "Hi") for n in range(40)]
    stream = client.ask(many | {"stream": True}, COMPLETIONS)[1]
    assert (stream.count('"finish_reason": "stop"'), stream.count("[DONE]")) == (40, 1)
    assert stream.endswith("[DONE]\n\n")
    for prompt in ("", [], ["a", ""], [1], 1, ["a"] * 2049):
        assert error_of(client.ask({"prompt": prompt}, COMPLETIONS))[:2] == (400, "prompt")


def test_a_message_that_comes_back_with_every_field_reaches_the_template_plain(client, backend):
    echoed = {"role": "assistant", "content": None, "refusal": None, "tool_calls": []}
    assert client.ask({"messages": [HELLO, echoed, HELLO]})[0] == 200
    assert backend.requests[-1].prompt[1] == {"role": "assistant", "content": ""}


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"temperature": "0.00", "model": "gpt-4o-mini-transcribe"}, {"language": None}),
        ({"temperature": "0.2", "chunking_strategy[type]": "server_vad"}, {"language": None}),
        ({"languages[]": "de", "language": ""}, {"language": "de"}),
        (
            {"prompt": "Hello.", "keywords[]": "Oslo"},
            {"initial_prompt": "Hello.", "vocabulary": ("Oslo",)},
        ),
    ],
    ids=str,
)
def test_audio_parameters_reach_the_request(client, speech, fields, expected):
    assert client.ask(*upload(b"audio", **fields))[0] == 200
    assert {name: getattr(speech.requests[-1], name) for name in expected} == expected


def test_openais_names_for_speech_models_mean_ours_only_if_there_is_one(client, backend):
    with client.sdk() as sdk:
        assert sdk.models.retrieve("whisper-1").id == "whisper-1"
    assert client.ask(ASK | {"model": "whisper-1"})[0] == 404
    with serve_here([backend]) as without:
        assert without.ask(b"", "/v1/models/whisper-1", method="GET")[0] == 404


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"temperature": "warm"}, "temperature"),
        ({"known_speaker_names[]": "Ada"}, "known_speaker_names"),
        ({"response_format": "xml"}, "response_format"),
        ({"response_format": "srt", "stream": "true"}, "response_format"),
        ({"timestamp_granularities[]": "word"}, "timestamp_granularities"),
        ({"language": "Elvish"}, "language"),
    ],
    ids=str,
)
def test_an_audio_parameter_that_cannot_be_honoured_is_named(client, fields, param):
    assert error_of(client.ask(*upload(b"audio", **fields)))[:2] == (400, param)


def test_a_conversation_files_mark_replaces_nothing(client, backend):
    messages = [
        {"role": "system", "content": "Be brief."},
        HELLO,
        {"role": "assistant", "content": "Hi"},
        {"role": "system", "content": "Be kind.", "replaces": True},
        {"role": "user", "content": "Again", "replaces": True},
    ]
    assert client.ask({"messages": messages})[0] == 200
    sent = backend.requests[-1].messages
    assert [message.content for message in sent] == [each["content"] for each in messages]


def test_a_token_that_is_part_of_a_character_has_its_own_bytes(client, backend, monkeypatch):
    tokens = (Logprob(1, "\ufffd", -1, (), bytes="e6 97"), Logprob(2, "é", -1, ()))
    monkeypatch.setattr(backend, "script", [Text("", logprobs=tokens)])
    (choice,) = json.loads(client.ask(ASK | {"logprobs": True})[1])["choices"]
    assert [bytes(each["bytes"]) for each in choice["logprobs"]["content"]] == [
        b"\xe6\x97",
        "é".encode(),
    ]


def test_an_error_after_the_start_is_a_status_or_ends_the_stream(client, backend, monkeypatch):
    monkeypatch.setattr(backend, "script", [Text("Hi"), Error("it broke", "internal")])
    assert error_of(client.ask(ASK)) == (500, None, "it broke")
    status, stream = client.ask(ASK | {"stream": True})
    assert error_of((status, stream.split("data: ")[-1])) == (200, None, "it broke")


@pytest.mark.parametrize(
    ("body", "headers", "status"),
    [
        (ASK, {}, 401),
        (b"", KEY | {"Content-Length": "16000001"}, 413),
        (b"{", KEY, 400),
        (b"[]", KEY, 400),
        (b"[" * 100_000, KEY, 400),
    ],
    ids=range(5),
)
def test_the_guard(client, body, headers, status):
    assert error_of(client.ask(body, headers=headers))[0] == status


def test_a_client_that_stalls_is_cut_off(client, monkeypatch):
    monkeypatch.setattr(guard, "IDLE_SECONDS", 0.5)
    with socket.create_connection(("127.0.0.1", client.port), timeout=20) as stalled:
        stalled.sendall(b"POST /v1/completions HTTP/1.1\r\n")
        assert client.ask(b"{", headers=KEY | {"Content-Length": "2"})[0] == 408
        assert stalled.recv(1) == b""
