"""Each way of marking reasoning is split from the answer, cut short and turned off."""

import re

import pytest
from support.ggufs import TEMPLATE, write_gguf
from support.running import events, refusal, run
from support.toys import Recorder, byte_level

from streamers import GenerationRequest, TextStreamer
from streamers.backends.llama import Generator
from streamers.backends.llama.templates.chat_encoder import without_reasoning
from streamers.filters.thinking import Dialect, ThinkingSplitter

# The end of a prompt, and what the model then writes for the reasoning R and the answer A.
CONVENTIONS = {
    "qwen3": ("assistant\n", "<think>\nR\n</think>\n\nA"),
    "deepseek": ("<think>\n", "R</think>A"),
    "gemma 4": ("model\n", "<|channel>thought\nR<channel|>A"),
    "apertus": ("<|assistant_start|>", "<|inner_prefix|>R<|inner_suffix|>A"),
    "apriel": (
        "Here are my reasoning steps:\n",
        "R\n[BEGIN FINAL RESPONSE]\nA[END FINAL RESPONSE]",
    ),
    "cohere": ("<|START_THINKING|>", "R<|END_THINKING|><|START_TEXT|>A<|END_TEXT|>"),
    "granite": ("<response></response> assistant", "<think>R</think><response>A</response>"),
    "k2": ("<ifm|think>\n", "R</ifm|think>A"),
    "gpt-oss": (
        "<|start|>assistant",
        "<|channel|>analysis<|message|>R<|end|><|start|>assistant<|channel|>final<|message|>A",
    ),
    "muse": (
        "<|start|>assistant",
        " to=self<|message|>R<|eom|><|start|>assistant to=user<|message|>A",
    ),
    "solar": ("<|begin|>assistant", "<|think|>R<|end|><|begin|>assistant<|content|>A"),
    "inkling": (
        "<|end_message|>",
        "<|message_model|><|content_thinking|>R<|end_message|>"
        "<|message_model|><|content_text|>A<|end_message|>",
    ),
    "kimi k3": (
        "<|open|>think<|sep|>",
        "R<|close|>think<|sep|><|open|>response<|sep|>A<|close|>response<|sep|>",
    ),
}
OPENS = TEMPLATE + "<think>"


def split(prompt, output, dialect, as_tokens):
    tokenizer, heard = (
        byte_level(set(re.findall(r"<\|[\w|]+>|<\w+\|>", output)) if as_tokens else ()),
        Recorder(),
    )
    streamer = TextStreamer(tokenizer, True, thinking=True, listener=heard, echo=False)
    streamer._expect((), dialect)
    for text in (prompt, output):
        streamer.put(tokenizer.encode(text).ids)
    streamer.end()
    return "".join(heard.of("thinking_text")).strip(), "".join(heard.of("text"))


@pytest.mark.parametrize("as_tokens", [False, True])
@pytest.mark.parametrize("name", CONVENTIONS)
def test_a_convention_is_split_cut_short_and_turned_off(name, as_tokens):
    prompt, output = CONVENTIONS[name]
    dialect = Dialect(prompt + output)
    assert split(prompt, output, dialect, as_tokens) == ("R", "A")
    begun, splitter = re.match(r"(?s).*?(?<![A-Z_])R", output)[0], ThinkingSplitter(prompt, dialect)
    splitter.feed(begun)
    assert split(prompt, begun + splitter.way_out() + "A", dialect, as_tokens) == ("R", "A")
    off = without_reasoning(lambda thinking: prompt, dialect)
    assert off != prompt and split(off, "A", Dialect(dialect.template, False), as_tokens) == (
        "",
        "A",
    )


def test_an_answer_spent_on_thinking_is_an_error(cache, tmp_path):
    ask = ("generate", "-m", write_gguf(tmp_path / "toy.gguf", template=OPENS), "-n", 30, "Hi")
    assert "--thinking-budget" in refusal(*ask)
    for budget in (0, 7):
        found = events(run(*ask, "--thinking-budget", budget, "-f", "jsonl").out)
        assert found[-1]["thinking_tokens"] == budget + len("\n</think>")
        assert len(found[-1]["answer"]) >= 30 - budget - 13


@pytest.mark.parametrize(
    ("flags", "status"), [(["--each-line"], 1), (["--split", "-c", 256, "-n", 60], 0)]
)
def test_many_answers_keep_room_by_default(cache, tmp_path, flags, status):
    """The toy never ends an answer, which fails a line unless -n was given."""
    model = write_gguf(tmp_path / "toy.gguf", template=OPENS)
    done = run("generate", "-m", model, *flags, "-f", "jsonl", "Hi", stdin="a\n", status=status)
    ends = events(done.out, "end")
    assert len(ends[0]["answer"]) > 15 < ends[0]["thinking_tokens"]


def test_thinking_is_asked_for_and_can_be_turned_off(cache, tmp_path):
    asks = write_gguf(tmp_path / "a.gguf", template=TEMPLATE + "{{ '<think>' if enable_thinking }}")
    mute = write_gguf(tmp_path / "b.gguf", markers=["<think>", "</think>"])
    for model, thought in ((asks, 3), (mute, 0)):
        with Generator(model) as generator:
            assert generator.generate("Hi", max_tokens=3).thinking_tokens == thought
            off = list(generator.events(GenerationRequest("Hi", max_tokens=3, thinking=False)))
        assert ([e.type for e in off].count("warning"), off[-1].thinking_tokens) == (0, 0)


def test_a_tag_is_text_where_the_model_does_not_reason(gguf, cache, tmp_path):
    with Generator(gguf) as generator:
        copied = "<think>ab</think>\n" * 4
        result = generator.generate(copied, raw=True, max_tokens=9, temperature=0)
        assert result.answer.startswith("<think>ab") and result.thinking_tokens == 0
    assert split("", "<think>A", Dialect("</think>", opens=False), False) == ("", "<think>A")
