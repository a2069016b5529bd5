"""generate against llama-cpp-python's Llama, and against itself: python benchmarks/generate.py

Name parts (start, loop, cache, lines, drafts, panel) to run only those.
"""

import json
import os
import shlex
import sys
import tempfile
from pathlib import Path

from measure import CHAT, STREAMGEN, alternate, once, peer, report
from texts import manual

from streamers.backends.hardware import usable_cores
from streamers.backends.models.locate import chat_model
from streamers.backends.models.tokenizer_files import load_vocabulary

MODEL, THREADS = chat_model(CHAT), usable_cores()
OURS = [STREAMGEN, "generate", "-m", MODEL, "-t", THREADS, "--temp", 0]
COUNTING = "1, 2, 3, 4, 5,"  # which never ends early


def llama(*arguments):
    return peer("llama", MODEL, THREADS, *arguments)


def saved(text):
    path = Path(os.environ["STREAMGEN_CACHE_DIR"], "input.txt")
    path.write_text(text)
    return path


def excerpt(topic, tokens):
    tokenizer = load_vocabulary(MODEL)
    return tokenizer.decode(tokenizer.encode(manual(topic))[:tokens])


def end_of(timing):
    return json.loads(timing.out.splitlines()[-1])


def start():
    question = "What is the capital of France?"
    ours, theirs = alternate(11, [*OURS, "-n", 8, question], llama(8, "chat", question))
    report("short prompt, first text", ours.first, theirs.first)


def loop():
    plain = [*OURS, "--raw", "-n", 400, "--no-cache", "--no-draft", COUNTING]
    ours, theirs = alternate(3, plain, llama(400, "raw", COUNTING))
    report("400 tokens, whole process", ours.seconds, theirs.seconds)


def cache():
    question, document = "What is this about?", saved(excerpt("types", 2000))
    once([*OURS, "-n", 1, "Summarise it."], document)
    ours, theirs = alternate(
        2, [*OURS, "-n", 8, question], llama(8, "chat", question), stdin=document
    )
    report("2,000 tokens asked about again, first text", ours.first, theirs.first)
    document, ask = saved(excerpt("specialnames", 3000)), [*OURS, "-n", 16, "-f", "jsonl"]
    once([*ask, "Summarise it."], document)
    ours, theirs = alternate(2, [*ask, question], [*ask, "--no-cache", question], stdin=document)
    share = end_of(ours)["cached_input_tokens"] / end_of(ours)["input_tokens"]
    report(f"3,000 tokens, {share:.1%} cached, against --no-cache", ours.seconds, theirs.seconds)


def lines():
    things = ["boat", "fox", "clock", "river", "baker", "storm", "garden", "train"]
    file = saved("".join(f"A {one} and a {other}\n" for one in things for other in things))
    each = [*OURS, "--each-line", "-n", 48, "Write a long story with this title:"]
    ours, theirs = alternate(3, each, [*each, "--parallel", 1], stdin=file)
    report("64 lines of 48 tokens, against --parallel 1", ours.seconds, theirs.seconds)


def drafts():
    passage = excerpt("objects", 250)
    for what, prompt in (
        ("copying a passage", ["--raw", f"{passage}\n\nThe same text again:\n\n{passage[:40]}"]),
        ("free prose", ["Write a long story about a lighthouse keeper."]),
    ):
        ask = [*OURS, "-n", 230, "--no-cache", "-f", "jsonl", *prompt]
        ends = [[end_of(once(ask + more)) for more in ([], ["--no-draft"])] for _ in range(5)]
        paces = [
            min((e["seconds"] - e["first_text_seconds"]) / e["generated_tokens"] for e in each)
            for each in zip(*ends, strict=True)
        ]
        report(f"{what}, per token, against --no-draft", *(1000 * each for each in paces), "ms")


def panel():
    def on_terminal(*flags):
        command = shlex.join(map(str, [*OURS, "--raw", "-n", 400, "--no-draft", *flags, COUNTING]))
        return ["env", "TERM=xterm", "script", "-qec", command, os.devnull]

    ours, theirs = alternate(7, on_terminal(), on_terminal("--no-panel"))
    report("400 tokens with the panel, against --no-panel", ours.seconds, theirs.seconds)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["STREAMGEN_CACHE_DIR"]:
        for name in sys.argv[1:] or ["start", "loop", "cache", "lines", "drafts", "panel"]:
            globals()[name]()
