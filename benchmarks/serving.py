"""Measures the resident process, the server and long conversations.

Run it as: python benchmarks/serving.py [PART...]
The parts are second, share, clip, clients, soak and chat.
"""

import json
import os
import random
import re
import shutil
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil
from measure import CHAT, HERE, STREAMGEN, alternate, llama_command, once, report
from servers import complete, send, serving
from texts import manual

from streamers.backends.models import DEFAULT_CHAT_MODEL, chat_model, tokenizer

THINGS = ["boat", "fox", "clock", "river", "baker", "storm", "garden", "train"]
STORIES = [f"Write a long story about a {thing}." for thing in THINGS]
STORY_TOKENS = 96
COUNTRIES = ["Peru", "Kenya", "Japan", "Spain", "Chile"]


class Answer(NamedTuple):
    text: str
    tokens: int


class Round(NamedTuple):
    """The stories, as a server wrote them all at once."""

    answers: list[Answer]
    ms_per_token: float


def chat_body(text, max_tokens, stream=False):
    messages = [{"role": "user", "content": text}]
    return {"messages": messages, "max_tokens": max_tokens, "temperature": 0, "stream": stream}


def ask(server, text, max_tokens):
    reply = complete(server, chat_body(text, max_tokens))
    return Answer(reply["choices"][0]["message"]["content"], reply["usage"]["completion_tokens"])


def stop_residents():
    once([STREAMGEN, "models", "stop"])


def second_question():
    """Time a question to a model that is already loaded, and the command that loads it."""
    model = chat_model(DEFAULT_CHAT_MODEL)

    def first_text(prompt, keep):
        flags = ["-m", model, "-n", 2, "--temp", 0, "--keep", keep]
        return once([STREAMGEN, "generate", *flags, prompt]).first

    starting, cold, again, alone, peer = [], [], [], [], []
    with serving(llama_command("llama-server"), "-m", model) as server:
        curl = ["curl", "-sN", f"127.0.0.1:{server.port}/v1/chat/completions", "-d"]
        for country in COUNTRIES:
            opening = f"Name a river of {country}, and no more."
            question = f"{country} has which capital?"
            stop_residents()
            starting.append(first_text(opening, keep="1m"))
            ask(server, opening, 2)
            body = json.dumps(chat_body(question, 1, stream=True))
            peer.append(once([*curl, body]).seconds)
            again.append(first_text(question, keep="1m"))
            alone.append(first_text(question, keep=0))
            cold.append(first_text(opening, keep=0))
    report("a second question, first text, against --keep 0", median(again), median(alone))
    report("the same, against llama-server with curl", median(again), median(peer))
    report("the first command, against --keep 0", median(starting), median(cold))


def own_share():
    """Time all of a command to a loaded model but the model's work, against importing Typer."""
    command = [STREAMGEN, "generate", "-m", CHAT, "-n", 1, "-f", "jsonl", "--keep", "1m", "Hi"]
    once(command)
    ours, typer = [], []
    for _ in range(21):
        timing = once(command)
        ours.append(timing.seconds - json.loads(timing.out.splitlines()[-1])["seconds"])
        typer.append(once([sys.executable, "-c", "import typer"]).seconds)
    report(
        "our own share, against importing Typer", 1000 * median(ours), 1000 * median(typer), "ms"
    )


def second_clip():
    """Time a short recording, with Whisper already loaded."""
    command = [STREAMGEN, "transcribe", HERE.parent / "tests/data/garden.ogg", "--keep"]
    once([*command, "1m"])
    kept, alone = alternate(5, [*command, "1m"], [*command, 0])
    report("a second 4 s clip, first text, against --keep 0", kept.first, alone.first)


def eight_clients():
    """Time eight answers at once, and see how soon they part from those that are made alone."""
    model = chat_model(CHAT)
    with (
        serving(STREAMGEN, "serve", "-m", model) as ours,
        serving(llama_command("llama-server"), "-m", model, "-np", 8, "-c", 8192) as peer,
    ):
        our_rounds, peer_rounds = [], []
        for _ in range(3):
            our_rounds.append(write_together(ours))
            peer_rounds.append(write_together(peer))
        our_pace = median(each.ms_per_token for each in our_rounds)
        peer_pace = median(each.ms_per_token for each in peer_rounds)
        report("eight clients, per token, against llama-server -np 8", our_pace, peer_pace, "ms")
        report_parting("ours", ours, our_rounds[-1])
        report_parting("peer", peer, peer_rounds[-1])


def write_together(server):
    started = time.perf_counter()
    with ThreadPoolExecutor(len(STORIES)) as threads:
        answers = list(threads.map(lambda story: ask(server, story, STORY_TOKENS), STORIES))
    milliseconds = 1000 * (time.perf_counter() - started)
    return Round(answers, milliseconds / sum(answer.tokens for answer in answers))


def report_parting(name, server, together):
    counts = []
    for story, answer in zip(STORIES, together.answers, strict=True):
        alone = ask(server, story, STORY_TOKENS)
        counts.append(words_in_common(alone.text, answer.text))
    print(f"{name}: words until an answer parts from the one made alone: {counts}")


def words_in_common(one, other):
    """Count the words that two texts start with alike."""
    count = 0
    for word, other_word in zip(one.split(), other.split(), strict=False):
        if word != other_word:
            break
        count += 1
    return count


def soak():
    """Send 2,000 requests, drop half of them, and show what the server holds."""

    def send_or_drop(number):
        chance = random.Random(number)
        body = chat_body(f"Count from {number}.", 3, stream=chance.random() < 0.5)
        with send(server, body) as connection:
            if chance.random() < 0.5:
                time.sleep(chance.random() * 0.1)
            else:
                assert connection.getresponse().read()

    with serving(STREAMGEN, "serve", "-m", CHAT) as server, ThreadPoolExecutor(8) as threads:
        process = psutil.Process(server.pid)
        for numbers in (range(100), range(100, 1000), range(1000, 2000)):
            list(threads.map(send_or_drop, numbers))
            held = f"{process.memory_info().rss / 1e6:.0f} MB, {process.num_threads()} threads"
            print(f"after {numbers.stop}: {held}, {process.num_fds()} descriptors")


def long_conversation():
    """Time a turn late in a conversation, from Enter to the first text, against a first turn."""
    model = chat_model(os.environ.get("STREAMGEN_CHAT_MODEL", DEFAULT_CHAT_MODEL))
    words = tokenizer(model)
    long_message = re.sub(r"\s+", " ", words.decode(words.encode(manual("types"))[:3000]))
    with tempfile.TemporaryDirectory() as folder:
        os.environ["STREAMGEN_CACHE_DIR"] = folder
        file = Path(folder, "talk.jsonl")

        def turn(text):
            """Return the turn's `end` event."""
            flags = ["-m", model, "-n", 8, "--temp", 0, "-f", "jsonl", "--keep", "1m"]
            out = once([STREAMGEN, "generate", *flags, "--conversation", file, text]).out
            return json.loads(out.splitlines()[-1])

        first_turns = []
        for country in COUNTRIES[:3]:
            stop_residents()
            file.unlink(missing_ok=True)
            shutil.rmtree(Path(folder, "prompts"), ignore_errors=True)
            first_turns.append(turn(f"What is the capital of {country}?"))
        turn(long_message)
        late_turns = [turn(f"What is the capital of {country}?") for country in COUNTRIES]
        stop_residents()
    report(
        f"a turn after {late_turns[0]['input_tokens']} tokens, against a first",
        median(end["first_text_seconds"] for end in late_turns),
        median(end["first_text_seconds"] for end in first_turns),
    )


PARTS = {
    "second": second_question,
    "share": own_share,
    "clip": second_clip,
    "clients": eight_clients,
    "soak": soak,
    "chat": long_conversation,
}

if __name__ == "__main__":
    try:
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
    finally:
        stop_residents()
