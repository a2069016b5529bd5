"""The resident process, the server and conversations: python benchmarks/serving.py [PART...]

The parts are second, clip, clients, soak and chat. `second` and `clients` need llama-server.
"""

import http.client
import json
import os
import random
import re
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, suppress
from itertools import takewhile
from pathlib import Path
from statistics import median

import psutil
from measure import CHAT, HERE, STREAMGEN, alternate, once, report
from texts import manual

from streamers.backends.models import DEFAULT_CHAT_MODEL, chat_model, tokenizer

THINGS = ["boat", "fox", "clock", "river", "baker", "storm", "garden", "train"]
COUNTRIES = ["Peru", "Kenya", "Japan", "Spain", "Chile"]


@contextmanager
def server(*command):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*map(str, command), "--port", str(port)], **quiet) as process:
        try:
            while process.poll() is None:
                with suppress(OSError, KeyError):
                    ask(port, "Hi", 1)
                    break
                time.sleep(0.2)
            yield port, process
        finally:
            process.kill()


def body(text, tokens, **more):
    messages = [{"role": "user", "content": text}]
    return json.dumps({"messages": messages, "max_tokens": tokens, "temperature": 0, **more})


def send(port, text):
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    connection.request("POST", "/v1/chat/completions", text, {"Content-Type": "application/json"})
    return closing(connection)


def ask(port, text, tokens):
    with send(port, body(text, tokens)) as connection:
        reply = json.load(connection.getresponse())
    return reply["usage"]["completion_tokens"], reply["choices"][0]["message"]["content"]


def words_alike(one, other):
    pairs = zip(one.split(), other.split(), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def stop():
    once([STREAMGEN, "models", "stop"])


def second():
    model = chat_model(DEFAULT_CHAT_MODEL)
    ours, times = [STREAMGEN, "generate", "-m", model, "-n", 2, "--temp", 0], []
    with server("llama-server", "-m", model, "-c", 4096) as (port, _):
        for country in COUNTRIES:
            stop()
            first = once([*ours, "--keep", "1m", f"Name a river of {country}, and no more."])
            question = f"{country} has which capital?"
            curl = ["curl", "-sN", f"127.0.0.1:{port}/v1/chat/completions", "-d"]
            peer = once([*curl, body(question, 2, stream=True)])
            again, alone = (once([*ours, "--keep", keep, question]) for keep in ("1m", 0))
            cold = once([*ours, "--keep", 0, f"Name a river of {country}, and no more."])
            times.append([again.first, alone.first, peer.seconds, first.first, cold.first])
    again, alone, peer, first, cold = map(median, zip(*times, strict=True))
    report("a second question, first text, against --keep 0", again, alone)
    report("the same, against llama-server with curl", again, peer)
    report("the first command, against --keep 0", first, cold)


def clip():
    ours = [STREAMGEN, "transcribe", HERE.parent / "tests/data/garden.ogg", "--keep"]
    once([*ours, "1m"])
    kept, alone = alternate(5, [*ours, "1m"], [*ours, 0])
    report("a second 4 s clip, first text, against --keep 0", kept.first, alone.first)


def clients():
    model = chat_model(CHAT)
    prompts = [f"Write a long story about a {thing}." for thing in THINGS]

    def pace(port):
        started = time.perf_counter()
        with ThreadPoolExecutor(8) as threads:
            replies = list(threads.map(lambda text: ask(port, text, 96), prompts))
        return 1000 * (time.perf_counter() - started) / sum(count for count, _ in replies), replies

    with (
        server(STREAMGEN, "serve", "-m", model) as (ours, _),
        server("llama-server", "-m", model, "-np", 8, "-c", 8192) as (theirs, _),
    ):
        rounds = [[pace(port) for port in (ours, theirs)] for _ in range(3)]
        paces = (median(each[0] for each in runs) for runs in zip(*rounds, strict=True))
        report("eight clients, per token, against llama-server -np 8", *paces, "ms")
        for name, port, (_, together) in zip(
            ("ours", "peer"), (ours, theirs), rounds[-1], strict=True
        ):
            alone = [ask(port, text, 96)[1] for text in prompts]
            kept = [words_alike(a, b[1]) for a, b in zip(alone, together, strict=True)]
            print(f"{name}: words until an answer parts from the one made alone: {kept}")


def soak():
    def one(number):
        choose = random.Random(number)
        with send(port, body(f"Count from {number}.", 3, stream=choose.random() < 0.5)) as sent:
            if choose.random() < 0.5:
                time.sleep(choose.random() * 0.1)
            else:
                assert sent.getresponse().read()

    with (
        server(STREAMGEN, "serve", "-m", CHAT) as (port, process),
        ThreadPoolExecutor(8) as threads,
    ):
        for start, end in ((0, 100), (100, 1000), (1000, 2000)):
            list(threads.map(one, range(start, end)))
            used = psutil.Process(process.pid)
            print(
                f"after {end}: {used.memory_info().rss / 1e6:.0f} MB, {used.num_threads()} threads"
            )


def chat():
    """Through the events that `chat` shows, so from Enter to the first text."""
    model = os.environ.get("STREAMGEN_CHAT_MODEL", DEFAULT_CHAT_MODEL)
    words = tokenizer(chat_model(model))
    long = words.decode(words.encode(manual("types"))[:3000])
    with tempfile.TemporaryDirectory() as folder:
        model, os.environ["STREAMGEN_CACHE_DIR"] = chat_model(model), folder
        file = Path(folder, "talk.jsonl")

        def turn(text, keep="1m"):
            flags = ["-m", model, "-n", 8, "--temp", 0, "-f", "jsonl", "--keep", keep]
            out = once([STREAMGEN, "generate", *flags, "--conversation", file, text]).out
            return json.loads(out.splitlines()[-1])

        firsts = []
        for country in COUNTRIES[:3]:
            stop()
            file.unlink(missing_ok=True)
            shutil.rmtree(Path(folder, "prompts"), ignore_errors=True)
            firsts.append(turn(f"What is the capital of {country}?")["first_text_seconds"])
        turn(re.sub(r"\s+", " ", long))
        later = [turn(f"What is the capital of {country}?") for country in COUNTRIES]
        pace = median(each["first_text_seconds"] for each in later)
        report(
            f"a turn after {later[0]['input_tokens']} tokens, against a first", pace, median(firsts)
        )
        stop()


if __name__ == "__main__":
    try:
        for name in sys.argv[1:] or ["second", "clip", "clients", "soak", "chat"]:
            globals()[name]()
    finally:
        stop()
