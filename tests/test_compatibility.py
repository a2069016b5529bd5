"""What was written against a release, or stored by one, still works.

Each data/release-N was made by that release: its names and flags, and samples of its formats.
scripts/surface.py writes the names and flags.
"""

import dataclasses
import inspect
import json
import pkgutil
import zlib

import pytest
import typer
from support.checkpoints import write_llama
from support.running import CHAT, ROOT, THANKS, events, run

from streamers import GenerationRequest, Interrupt, TranscriptionRequest
from streamers.backends.llama import Generator, prefix_cache
from streamers.events import Event
from streamers.requests import GenerationOptions, TranscriptionOptions
from streamgen.app import build_app
from streamgen.server.openai.routes import application

SAMPLES = ROOT / "tests/data/release-1"
SECOND = ROOT / "tests/data/release-2"
SURFACES = {
    folder.name: json.loads((folder / "surface.json").read_text()) for folder in (SAMPLES, SECOND)
}
OPTIONS = {
    "generate": GenerationRequest,
    "encode_prompt": GenerationRequest,
    "stream": GenerationRequest,
    "transcribe": TranscriptionRequest,
}
COMMANDS = {
    "generate": (
        [*("generate", "-m", CHAT, "--temp", 0, "-n", 4), "--each-line", "--show-prompt"],
        {"stdin": b"France\n\n\xff\n", "status": 1},
        "Name the capital of",
    ),
    "transcribe": (["transcribe", "-m", "tiny", "--word-timestamps"], {}, THANKS),
    "inspect": (["decode-tokens", "-m", CHAT, "--inspect"], {}, "19556 905"),
    "choices": (["generate", "-m", CHAT, "--choice=yes", "--choice=no", "--logprobs=1"], {}, "Hi?"),
    "speakers": (["transcribe", "-m", "tiny", "--speakers", "--word-timestamps"], {}, THANKS),
}


def released(kind):
    return [(release, name) for release in SURFACES for name in SURFACES[release][kind]]


@pytest.fixture(scope="module")
def app():
    return typer.main.get_command(build_app())


@pytest.mark.parametrize(("release", "name"), released("names"))
def test_a_name_takes_its_arguments_with_their_defaults(release, name):
    found, released = pkgutil.resolve_name(name), SURFACES[release]["names"][name]
    assert found is not None
    if not released:
        return
    now = {k: v for k, v in inspect.signature(found).parameters.items() if k != "self"}
    positional = [each[0] for each in released if each[1] == "positional"]
    assert list(now)[: len(positional)] == positional
    record = OPTIONS.get(name.rpartition(".")[2])
    if record and "Encoder" not in name:
        assert now.pop("options").kind is inspect.Parameter.VAR_KEYWORD
        now = dict(inspect.signature(record).parameters) | now
    for parameter, _, *default in released:
        assert default in ([], [repr(now.pop(parameter).default)])
    added = [each for each in now.values() if not each.kind.name.startswith("VAR_")]
    assert all(each.default is not each.empty for each in added)


@pytest.mark.parametrize(("release", "name"), released("flags"))
def test_a_flag_keeps_its_spellings_default_choices_and_variable(app, release, name):
    *path, variable = name.split()
    command = app
    for word in path:
        command = command.commands[word]
    spellings, default, choices = SURFACES[release]["flags"][name]
    if name == "serve no_cache":  # now the default. The server's tests hold its variable.
        variable = "cache"
    (flag,) = [each for each in command.params if each.name == variable]
    assert {*spellings} <= {*flag.opts, *flag.secondary_opts} and flag.default == default
    assert {*choices} <= {*getattr(flag.type, "choices", ())}


@pytest.mark.parametrize(
    ("keywords", "request_kind"),
    [(GenerationOptions, GenerationRequest), (TranscriptionOptions, TranscriptionRequest)],
)
def test_the_typed_keywords_are_the_fields_of_their_request(keywords, request_kind):
    fields = {each.name: each.type for each in dataclasses.fields(request_kind) if each.kw_only}
    assert keywords.__annotations__ == fields


@pytest.mark.parametrize("name", COMMANDS)
def test_events_keep_their_order_fields_and_types(name, gguf, whisper_folder):
    arguments, options, last = COMMANDS[name]
    (path,) = ROOT.glob(f"tests/data/release-*/{name}.jsonl")
    sample = path.read_text()
    made = events(run(*arguments, "-f", "jsonl", last, **options).out)
    for old, new in zip(events(sample), made, strict=True):
        assert {k: type(v) for k, v in old.items()} == {k: type(new[k]) for k in old}
        assert (old["type"], old.get("text")) == (new["type"], new.get("text"))
    assert [Event.from_json(line).to_json() for line in sample.splitlines()] == sample.splitlines()


def test_stored_events_decode(gguf, whisper_folder):
    assert run("decode-tokens", "-i", SAMPLES / "generate.jsonl").out.endswith("of France\n\n\n")
    timed = run("decode-tokens", "--timestamps", "-i", SAMPLES / "transcribe.jsonl")
    assert timed.out == "[00:00.000 --> 00:00.640] Thank you.\n"


def test_exit_codes(gguf):
    """141 and the signals are held by the commands' own tests."""
    for status, argument in ((0, 1), (1, 10**6), (2, "--nope")):
        assert run("decode-tokens", "-m", CHAT, argument, status=status).returncode == status


def test_a_stored_prompt_is_restored(cache, tmp_path, monkeypatch):
    monkeypatch.setattr(prefix_cache, "MIN_TOKENS", 8)
    model, data = write_llama(tmp_path / "model"), (SAMPLES / "prompt.state").read_bytes()
    with Generator(model) as generator:
        generator.generate("y" * 14, raw=True, max_tokens=1)
    (entry,) = cache.glob("prompts/v1/*")  # for its key, which stands for the model's file
    entry.with_name(f"{entry.name[:24]}-{zlib.crc32(data):08x}.state").write_bytes(data)
    with Generator(model) as generator:
        result = generator.generate("x" * 14, raw=True, max_tokens=5, temperature=0)
    assert (result.cached_input_tokens, result.tokens) == (14, (76, 249, 249, 249, 151))


def test_a_stored_json_transcript_opens():
    assert run("transcribe", "-f", "vtt", SECOND / "transcript.json").out == (
        (SECOND / "transcript.vtt").read_text()
    )


def test_the_routes_are_still_there():
    routes = {route.path for route in application([], [], Interrupt()).routes}
    assert set(SURFACES["release-2"]["routes"]) <= routes
