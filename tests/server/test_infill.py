"""`/infill`: the prompt that a toy model reads, and where a scripted completion ends."""

import json
from itertools import count
from types import SimpleNamespace

import pytest
from support.ggufs import write_gguf
from support.serving import Scripted, serve_here

from streamers.backends.llama import Generator
from streamers.events import Prompt, Text
from streamers.protocols import ChatInfo
from streamers.requests.infill import InfillRequest
from streamgen.server.infill import routes

PATH = "/infill"
GAP = {"input_prefix": "def f():\n", "prompt": "  ret", "input_suffix": "\nf()\n"}
MARKERS = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
FILE_MARKERS = ["<|repo_name|>", "<|file_sep|>"]


@pytest.fixture(scope="module")
def backend():
    return Scripted(ChatInfo("scripted", 100, 100))


@pytest.fixture(scope="module")
def coder(tmp_path_factory):
    path = write_gguf(tmp_path_factory.mktemp("infill") / "coder.gguf", markers=MARKERS)
    with Generator(path, ctx_size=256, threads=1, cache=False) as model:
        yield model


@pytest.fixture(scope="module")
def client(backend, coder, tmp_path_factory):
    toy = write_gguf(tmp_path_factory.mktemp("infill") / "plain.gguf")
    with Generator(toy, threads=1, cache=False) as plain, serve_here([backend, coder, plain]) as it:
        yield it


def prompt_of(model, request):
    """The prompt, with brackets around each marker."""
    (prompt,) = [event for event in model.events(request) if isinstance(event, Prompt)]
    words = model.tokenizer
    return "".join(
        f"[{words.id_to_token(id)}]" if words.is_control(id) else words.decode([id])
        for id in prompt.tokens
    )


def test_the_models_markers_frame_the_code_and_code_that_spells_one_stays_text(coder, tmp_path):
    request = InfillRequest(
        "a<|fim_middle|>", suffix="</s>", snippets=[("b.py", "<s>")], max_tokens=0, show_prompt=True
    )
    gap = "[<|fim_prefix|>]a<|fim_middle|>[<|fim_suffix|>]</s>[<|fim_middle|>]"
    assert prompt_of(coder, request) == f"[<s>]<s>\n\n{gap}"
    path = write_gguf(tmp_path / "files.gguf", markers=MARKERS + FILE_MARKERS)
    with Generator(path, threads=1, cache=False) as model:
        files = "[<|repo_name|>]project\n[<|file_sep|>]b.py\n<s>[<|file_sep|>]file\n"
        assert prompt_of(model, request) == f"[<s>]{files}{gap}"


def test_a_model_without_markers_says_so(client):
    status, body = client.ask(GAP | {"model": "plain.gguf", "stream": True}, PATH)
    assert (status, json.loads(body)["error"]["code"]) == (400, 400)
    assert "no fill-in-the-middle tokens" in body
    assert "input_suffix is missing" in client.ask({"input_prefix": ""}, PATH)[1]


def test_a_real_completion_is_counted_cached_and_cut_at_a_stop_string(client):
    def ask(**options):
        return json.loads(client.ask(GAP | {"model": "coder.gguf"} | options, PATH)[1])

    assert ask(n_predict=0)["content"] == ""
    whole = ask(n_predict=8)
    assert (len(whole["content"]), whole["tokens_predicted"], whole["stop_type"]) == (8, 8, "limit")
    assert (whole["timings"]["prompt_n"], whole["truncated"]) == (1, False)
    cut = ask(stop=[whole["content"][:3]])
    assert (cut["content"], cut["tokens_predicted"], cut["stop_type"]) == ("", 3, "word")
    extra = [{"text": "x = 1\n" * 30, "time": 1}] * 9
    crowded = ask(n_predict=8, input_extra=extra, input_prefix="y" * 10_000)
    assert (crowded["truncated"], crowded["tokens_predicted"]) == (True, 8)


def test_what_is_far_from_the_cursor_is_left_out_first(client, backend):
    asked = {"input_prefix": "a" * 200 + "near", "input_suffix": "next" + "z" * 200}
    client.ask(asked | {"input_extra": [{"text": "other"}], "n_predict": 10}, PATH)
    request = backend.requests[-1]
    assert (request.prompt[-5:], request.suffix[:5], request.snippets) == ("anear", "nextz", [])
    assert 60 < len(request.prompt) <= 90


@pytest.mark.parametrize("size", [1, 3, 100])
@pytest.mark.parametrize(
    ("options", "expected", "why"),
    [
        ({}, "urn 1\n\n  pass\n x\n ", "eos"),
        ({"n_indent": 2}, "urn 1\n\n  pass\n", "limit"),
        ({"stop": ["ss"]}, "urn 1\n\n  pa", "word"),
        ({"t_max_predict_ms": 500}, "urn 1\n\n", "limit"),
    ],
    ids=range(4),
)
def test_it_ends_where_the_editor_asks(client, backend, monkeypatch, size, options, expected, why):
    code = "urn 1\n\n  pass\n x\n "
    pieces = [Text(code[at : at + size]) for at in range(0, len(code), size)]
    monkeypatch.setattr(backend, "script", pieces)
    monkeypatch.setattr(routes, "time", SimpleNamespace(monotonic=count(1).__next__))
    whole = json.loads(client.ask(GAP | options, PATH)[1])
    assert (whole["content"], whole["stop_type"]) == (expected, why)
    stream = client.ask(GAP | options | {"stream": True}, PATH)[1]
    *parts, last = map(json.loads, stream.split("data: ")[1:])
    assert ("".join(part["content"] for part in parts), last["stop"]) == (expected, True)


def test_llama_vim_gets_the_fields_that_it_names_with_no_space_after_the_colon(client, backend):
    asked = GAP | {"model": " ", "id_slot": 0, "top_k": 40, "samplers": ["top_k", "infill"]}
    body = client.ask(asked | {"response_fields": ["content", "timings/prompt_n", ""]}, PATH)[1]
    assert body == '{"content":"Hi","timings/prompt_n":0}'
    request = backend.requests[-1]
    assert (request.prompt, request.suffix, request.temperature) == (
        "def f():\n  ret",
        "\nf()\n",
        0,
    )
