"""A template like the default model's: a dated opening, a reasoning mode and a list of tools."""

import os
from dataclasses import replace
from datetime import date

import pytest
from support.ggufs import TEMPLATE, write_gguf
from support.running import events, run

from streamers import GenerationRequest, Message
from streamers.backends.llama import Generator, native
from streamers.backends.llama.templates import chat_template
from streamers.backends.models import forget_prompts
from streamers.chat.question import Question

DATED = (
    "{% set system = messages[0].content if messages[0].role == 'system' else '' %}"
    "{% set thinks = enable_thinking or '/think' in system %}"
    "Facts that come first. Date: {{ strftime_now('%d %B') }}. Reasoning Mode: {{ thinks }}. "
    "{{ system or 'Be of use to whoever asks.' }}"
    '{% if xml_tools %} Tools: {{ xml_tools }} Write <tool_call>\n{"name": ...}{% endif %}'
    "{% for m in messages if m.role != 'system' %}[{{ m.role }}] {{ m.content }}{% endfor %}"
    "[assistant]{{ '<think>' if thinks else '<think></think>' }}"
)
OPENING = "Facts that come first. Date: 05 May. Reasoning Mode: False. "
INSTRUCTIONS = "Be of use to whoever asks.[user] "


@pytest.fixture
def model(cache, tmp_path, monkeypatch):
    set_day(monkeypatch, 5)
    return write_gguf(tmp_path / "toy.gguf", template=DATED)


def set_day(monkeypatch, day):
    class Clock:
        @staticmethod
        def now():
            return date(2030, 5, day)

    monkeypatch.setattr(chat_template, "datetime", Clock)


def ask(model, prompt="Hi", cache=True, **options):
    with Generator(model, threads=1, cache=cache) as generator:
        return generator.generate(prompt, temperature=0, max_tokens=6, **options)


def stored(cache, model):
    with Generator(model) as generator:
        paths = cache.glob("prompts/v1/*")
        return sorted(generator.tokenizer.decode(native.saved_tokens(path)) for path in paths)


def test_it_thinks_only_when_asked(model):
    def thinks(request):
        *_, end = generator.events(replace(request, max_tokens=3))
        return end.thinking_tokens > 0

    asking = [
        {"thinking": True},
        {"thinking_budget": 9},
        {"reasoning_effort": "high"},
        {"template_variables": {"enable_thinking": True}},
        {"system": "Be brief. /think"},
    ]
    silent = [{}, {"system": "Think."}, {"reasoning_effort": "none"}, {"thinking_budget": 0}]
    with Generator(model, threads=1) as generator:
        for options in asking:
            assert thinks(GenerationRequest("Hi", **options)), options
            assert not thinks(GenerationRequest("Hi", **options | {"thinking": False})), options
        for options in silent:
            assert not thinks(GenerationRequest("Hi", **options)), options
        row = Question(GenerationRequest(""), [], "", "Hi").with_thinking_capped(100)
        assert not thinks(row.request())


def test_a_typed_flag_asks(model):
    flags = ("generate", "-m", model, "-n", 12, "-f", "jsonl", "Hi")
    assert events(run(*flags).out)[-1]["thinking_tokens"] == 0
    assert events(run(*flags, "--thinking", "hide", status=1).out)[-1]["thinking_tokens"] == 12


@pytest.mark.parametrize("kind", ["full", "sliding", "hybrid"])
def test_the_opening_is_read_once(cache, model, kind):
    write_gguf(model, kind, DATED)
    assert ask(model, "A secret").cached_input_tokens == 0
    again = ask(model, "Why?")
    assert again.cached_input_tokens >= len(OPENING + INSTRUCTIONS)
    assert again.input_tokens - again.cached_input_tokens == len("Why?[assistant]<think></think>")
    assert again.answer == ask(model, "Why?", cache=False).answer
    assert stored(cache, model) == [OPENING + INSTRUCTIONS]


def test_it_outlasts_a_conversation_that_starts_with_it(cache, model):
    ask(model, continues=True)
    forget_prompts([Message("user", "Hi")])
    assert stored(cache, model) == [OPENING + INSTRUCTIONS]


def test_the_opening_has_nothing_of_the_users(cache, model):
    ask(model, system="A secret")
    assert ask(model, system="Another").cached_input_tokens >= len(OPENING)
    assert stored(cache, model) == [OPENING]


def test_it_is_not_stored_against_the_users_wish_nor_if_it_is_short(cache, model):
    for options in ({"cache": False}, {"store": False}, {"scope": "mine"}, {"seed": 1}):
        ask(model, **options)
    ask(write_gguf(model, template="Be brief." + TEMPLATE))
    assert not list(cache.glob("prompts/v1/*"))


def test_a_new_days_entries_replace_the_old(cache, model, monkeypatch):
    document, other = "The gate code is 4172. " * 14, "The boats left early. " * 14
    ask(model, document)
    ask(model, other)
    for path in cache.glob("prompts/v1/*"):
        os.utime(path, (0, 0))
    set_day(monkeypatch, 6)
    assert ask(model, document).cached_input_tokens == 0
    kinds = [("06 May" in text, document in text, other in text) for text in stored(cache, model)]
    assert kinds == [(False, False, True), (True, False, False), (True, True, False)]


def test_tools_go_in_the_templates_own_list(model):
    call = {"id": "1", "function": {"name": "clock", "arguments": "{}"}}
    messages = [
        {"role": "user", "content": "When?"},
        {"role": "assistant", "tool_calls": [call]},
        {"role": "tool", "content": "Noon"},
    ]
    with Generator(model) as generator:
        ids = generator.encode_prompt(messages, tools=[{"name": "clock"}])
        opening, turns = generator.tokenizer.decode(ids).split("[user] When?")
    assert "whoever asks. Tools: [{" in opening and opening.count("clock") == 1
    assert '<tool_call>\n{"name": "clock", "arguments": {}}' in turns and "Noon" in turns
