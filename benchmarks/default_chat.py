"""The default chat model, as whole commands, beside llama-completion on the same GGUF.

Run it as: python benchmarks/default_chat.py [PART...]
The parts are short, long and answer. The peer has its defaults, and so have we.
"""

import os
import sys
import tempfile
from statistics import median

from measure import STREAMGEN, llama_command, once, report
from texts import manual

from streamers.backends.models import DEFAULT_CHAT_MODEL, chat_model, tokenizer

MODEL = chat_model(DEFAULT_CHAT_MODEL)


def in_turn(prompts, tokens):
    """Our timings and the peer's. Each prompt is new, so no cache has more than its template."""
    ours = [STREAMGEN, "generate", "-m", MODEL, "-n", tokens]
    theirs = [llama_command("llama-completion"), "-m", MODEL, "-n", tokens]
    theirs += ["--single-turn", "--no-display-prompt", "-p"]
    pairs = [(once([*ours, prompt]), once([*theirs, prompt], quiet=True)) for prompt in prompts]
    return zip(*pairs, strict=True)


def report_first_text(what, sides):
    report(what, *(median(timing.first for timing in side) for side in sides))


def short():
    countries = ["Peru", "Kenya", "Japan", "Spain", "Chile"]
    questions = [f"{country} has which capital?" for country in countries]
    report_first_text("a short prompt, first text", in_turn(questions, tokens=3))


def long():
    words = tokenizer(MODEL)
    texts = [words.decode(words.encode(manual(topic))[:1000]) for topic in ("types", "compound")]
    prompts = [f"{text}\n\nWhat is this about?" for text in texts]
    report_first_text("1,000 tokens, first text", in_turn(prompts, tokens=3))


def answer():
    prompts = [f"Write a long story about a {thing}." for thing in ("boat", "fox", "clock")]
    sides = in_turn(prompts, tokens=128)
    report("128 tokens", *(median(timing.seconds for timing in side) for side in sides))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["STREAMGEN_CACHE_DIR"]:
        report_first_text("the first question ever, first text", in_turn(["Hello."], tokens=3))
        for name in sys.argv[1:] or ["short", "long", "answer"]:
            globals()[name]()
