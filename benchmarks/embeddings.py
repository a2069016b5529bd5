"""Compares /v1/embeddings with llama-server's on the same file, and with the model's own vectors.

    python benchmarks/embeddings.py FOLDER [--threads N] [--rounds N]

FOLDER has articles-en.txt and questions-en.csv, as for search.py. With --agreement, it instead
needs sentence-transformers, and also reads the German and Chinese files.
"""

import argparse
import csv
import json
import socket
import statistics
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from measure import STREAMGEN, llama_command, report

from streamers import Embedder
from streamers.backends import usable_cores
from streamers.backends.models import DEFAULT_EMBEDDING_MODEL, embedding_model

KEY = "benchmark"
ODD_TEXTS = [
    "Crème brûlée À LA CARTE, naïve Ångström, İstanbul, Straße, ΟΔΟΣ",
    "Cre\u0300me, with a so\xadft hyphen, a zero\u200bwidth space and a \ufb01ne ligature",
    "今天天气很好，我们去公园吧。",
    "안녕하세요, 만나서 반갑습니다",
    "मुझे किताबें पढ़ना पसंद है",
    "がんばってください",
    "I ❤️ pizza 🍕 and 👨‍👩‍👧 🫠",
    "[CLS] one [SEP] two [MASK] [PAD] [UNK] [unused3] [sep] <s> ##ing ▁x",
    "a" * 150,
    " \n\t\0",
]


def texts_of(folder, language):
    paragraphs = (folder / f"articles-{language}.txt").read_text(encoding="utf-8").split("\n")
    with (folder / f"questions-{language}.csv").open(encoding="utf-8", newline="") as file:
        questions = [row["question"] for row in csv.DictReader(file)]
    return [paragraph[:850] for paragraph in paragraphs if paragraph], questions


def report_agreement(folder):
    """sentence-transformers would cut a text at 256 tokens, so it is told not to."""
    from sentence_transformers import SentenceTransformer

    ours, theirs = Embedder(threads=1), SentenceTransformer(DEFAULT_EMBEDDING_MODEL, device="cpu")
    theirs.max_seq_length = ours.max_tokens
    groups = {"odd texts": ODD_TEXTS}
    for language in ("en", "de", "zh"):
        paragraphs, questions = texts_of(folder, language)
        groups[language] = list(filter(ours.fits, paragraphs[::12] + questions[::6]))
    for name, texts in groups.items():
        cosines = (ours.embed(texts) * theirs.encode(texts, batch_size=1)).sum(axis=1)
        print(f"{name}: {len(texts)} texts, least cosine {cosines.min():.6f}")


def post(port, texts):
    request = urllib.request.Request(
        f"http://127.0.0.1:{port}/v1/embeddings",
        json.dumps({"input": texts, "encoding_format": "base64"}).encode(),
        {"Authorization": f"Bearer {KEY}", "Content-Type": "application/json"},
    )
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply)


@contextmanager
def serving(*command):
    """Gives the port, once the server answers."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    words = map(str, [*command, "--port", port, "--api-key", KEY])
    with subprocess.Popen(list(words), stderr=subprocess.DEVNULL) as server:
        try:
            while server.poll() is None:
                with suppress(OSError):
                    post(port, ["ready"])
                    break
                time.sleep(0.1)
            yield port
        finally:
            server.terminate()


def seconds_for(port, requests):
    started = time.perf_counter()
    for texts in requests:
        post(port, texts)
    return time.perf_counter() - started


def report_speed(folder, threads, rounds):
    model = embedding_model(DEFAULT_EMBEDDING_MODEL)
    paragraphs, questions = texts_of(folder, "en")
    loads = {
        "30 paragraphs in one request": [paragraphs[:30]],
        "150 questions in one request": [questions[:150]],
        "60 questions, a request each": [[question] for question in questions[:60]],
    }
    commands = [
        [STREAMGEN, "serve", "--embedding-model", model],
        [llama_command("llama-server"), "--embeddings", "-m", model],
    ]
    with ExitStack() as stack:
        ports = [stack.enter_context(serving(*command, "-t", threads)) for command in commands]
        for name, requests in loads.items():
            by_round = [[seconds_for(port, requests) for port in ports] for _ in range(rounds)]
            report(name, *map(statistics.median, zip(*by_round, strict=True)))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--threads", type=int, default=usable_cores())
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--agreement", action="store_true")
    arguments = parser.parse_args()
    if arguments.agreement:
        report_agreement(arguments.folder)
    else:
        report_speed(arguments.folder, arguments.threads, arguments.rounds)
