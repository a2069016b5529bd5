"""The names that the manual shows exist, and what a release stored still opens.

Each data/release-N has samples of that release's formats, which it made itself.
"""

import builtins
import dataclasses
import importlib
import inspect
import keyword
import re
import zlib

import pytest
from support.checkpoints import write_llama
from support.running import CHAT, ROOT, THANKS, events, run

from streamers import GenerationRequest, TranscriptionRequest
from streamers.backends.llama import Generator, prefix_cache
from streamers.backends.llama.native import Gpu
from streamers.events import Event
from streamers.formats import EXTENSIONS
from streamers.requests import GenerationOptions, TranscriptionOptions

SAMPLES = ROOT / "tests/data/release-1"
SECOND = ROOT / "tests/data/release-2"
# What the model read when that sample was made. It does not list the choices.
PROMPT_OF_THE_CHOICES = (
    "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face"
    "<|im_end|>\n<|im_start|>user\nHi?<|im_end|>\n<|im_start|>assistant\n"
)
COMMANDS = {
    "generate": (
        [*("generate", "-m", CHAT, "--temp", 0, "-n", 4), "--each-line", "--show-prompt"],
        {"stdin": b"France\n\n\xff\n", "status": 1},
        "Name the capital of",
    ),
    "transcribe": (["transcribe", "-m", "tiny", "--word-timestamps"], {}, THANKS),
    "inspect": (["decode-tokens", "-m", CHAT, "--inspect"], {}, "19556 905"),
    "choices": (
        ["generate", "-m", CHAT, "--choice=yes", "--choice=no", "--logprobs=1", "--raw"],
        {},
        PROMPT_OF_THE_CHOICES,
    ),
    "speakers": (["transcribe", "-m", "tiny", "--speakers", "--word-timestamps"], {}, THANKS),
}
# The manual's words in code type that are packages, variables, keys and values.
NOT_NAMES = {
    *("streamers", "streamgen", "onnxruntime", "MALLOC_ARENA_MAX", "ORT_DISABLE_TELEMETRY"),
    *("description", "reasoning_content", "device_lost", "low", "high", "serve", *EXTENSIONS),
}
PUBLIC_MODULES = [
    "streamers",
    "streamers.events",
    "streamers.formats",
    "streamers.subtitles",
    "streamers.chat",
    "streamers.documents",
    "streamers.documents.search",
    "streamers.voices",
    "streamers.tables",
    "streamers.transcripts",
    "streamers.backends",
    "streamers.backends.models",
    "streamers.backends.llama",
    "streamers.backends.whisper",
]


def names_within(thing):
    """A public object's members and fields, and the arguments that it and they take."""
    names = set(dir(thing)) | set(getattr(thing, "__dataclass_fields__", ()))
    for each in [thing, *(getattr(thing, name, None) for name in dir(thing))]:
        if inspect.isfunction(each) or inspect.ismethod(each):
            names |= set(inspect.signature(each).parameters)
    if inspect.isclass(thing) and inspect.isfunction(thing.__init__):
        names |= set(thing.__init__.__code__.co_names)  # the attributes that it sets
    return names


def test_the_names_in_the_librarys_manual_exist():
    known = set(dir(builtins)) | set(keyword.kwlist) | NOT_NAMES | names_within(Gpu)
    for module in map(importlib.import_module, PUBLIC_MODULES):
        for name in module.__all__:
            known |= {name} | names_within(getattr(module, name))
    manual = (ROOT / "docs/library.md").read_text().partition("## Coming from another library")[0]
    shown = set(re.findall(r"`([A-Za-z_]\w*)(?:[(=][^`]*)?`", manual))
    assert len(shown) > 200
    assert shown - known == set()
    modules = set(re.findall(r"`(streamers(?:\.[a-z]+)+)`", manual))
    assert modules == set(PUBLIC_MODULES) - {"streamers"}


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
