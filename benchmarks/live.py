"""Measures live lag and errors, with audio fed at real speed: python benchmarks/live.py AUDIO...

A word's lag runs from its end, as our offline transcript times it, to its arrival on stdout.
`--hour` instead feeds an hour as fast as it is taken, and shows memory and pace along the way.
"""

import argparse
import difflib
import json
import math
import re
import subprocess
import threading
import time
from pathlib import Path

import numpy as np
import psutil
from measure import STREAMGEN, once, peer
from scoring import errors, reference_text

from streamers.backends.hardware import usable_cores
from streamers.backends.models.locate import whisper_model
from streamers.backends.speech.audio.recording import Recording

BYTES_A_SECOND = 32_000
BLOCK_BYTES = 1600
LOADING_SECONDS = 4  # that a process is given before its audio begins
LIVE = ["--live", "--pcm", 16_000, "-"]


def start_feeding(command, pcm, speed=1.0):
    """Start the process, and a thread that feeds it. Gives it, and the time its audio begins."""
    process = subprocess.Popen(
        list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    )
    began = time.monotonic() + LOADING_SECONDS

    def feed():
        with process.stdin:
            for offset in range(0, len(pcm), BLOCK_BYTES):
                due = began + (offset + BLOCK_BYTES) / BYTES_A_SECOND / speed
                time.sleep(max(0, due - time.monotonic()))
                process.stdin.write(pcm[offset : offset + BLOCK_BYTES])

    threading.Thread(target=feed).start()
    return process, began


def listen(command, pcm):
    """The text that the command writes, and when each of its words arrived."""
    process, began = start_feeding(command, pcm)
    text, arrivals = b"", []
    while block := process.stdout.read(65536):
        text += block
        new_words = len(text.split()) - len(arrivals)
        arrivals += [time.monotonic() - began] * new_words
    return text.decode(), arrivals


def letters(word):
    return re.sub(r"\W", "", word.lower())


def lags(offline_words, text, arrivals):
    """The lag of each word that both transcripts have."""
    spoken = [letters(word["word"]) for word in offline_words]
    written = [letters(word) for word in text.split()]
    matches = difflib.SequenceMatcher(None, spoken, written, autojunk=False).get_matching_blocks()
    return [
        arrivals[match.b + index] - offline_words[match.a + index]["end"]
        for match in matches
        for index in range(match.size)
    ]


def compare(audio, pcm, ours, options):
    reference = reference_text(audio)
    is_english = options.language == "en"
    events = once([*ours, "-f", "jsonl", "--word-timestamps", audio]).out.splitlines()
    words = [word for event in map(json.loads, events) for word in event.get("words", [])]
    offline = errors(reference, "".join(word["word"] for word in words), is_english)
    print(f"{audio.name} offline  errors {offline.total:.1f}%", flush=True)

    commands = {"ours": [*ours, *LIVE]}
    if not options.no_baseline:
        folder = whisper_model("base")
        commands["baseline"] = peer("agreement", folder, usable_cores(), options.language)
    for name, command in commands.items():
        text, arrivals = listen(command, pcm)
        seconds = lags(words, text, arrivals)
        wrong = errors(reference, text, is_english)
        print(
            f"{audio.name} {name:<8} mean lag {np.mean(seconds):.2f} s"
            f"  95th {np.percentile(seconds, 95):.2f} s"
            f"  errors {wrong.total:.1f}%  deletions {wrong.deleted:.1f}%",
            flush=True,
        )


def hour(pcm, ours):
    size = 3600 * BYTES_A_SECOND
    looped = (pcm * math.ceil(size / len(pcm)))[:size]
    process, began = start_feeding([*ours, *LIVE, "-q", "-f", "jsonl"], looped, speed=math.inf)
    minutes = 10
    for event in map(json.loads, process.stdout):
        if event["type"] == "chunk_end" and event["end"] > minutes * 60 - 15:
            megabytes = psutil.Process(process.pid).memory_info().rss >> 20
            seconds = time.monotonic() - began
            print(f"{minutes} min after {seconds:.0f} s, {megabytes} MB", flush=True)
            minutes += 10


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("audio", type=Path, nargs="+")
    parser.add_argument("-m", "--model", default="auto")
    parser.add_argument("-l", "--language", default="en")
    parser.add_argument("--detect", action="store_true", help="do not tell ours the language")
    parser.add_argument("--no-baseline", action="store_true")
    parser.add_argument("--hour", action="store_true")
    options = parser.parse_args()
    ours = [STREAMGEN, "transcribe", "-m", options.model]
    if not options.detect:
        ours += ["-l", options.language]
    for audio in options.audio:
        samples = np.concatenate(list(Recording(audio).blocks(print)))
        pcm = (samples.clip(-1, 1) * 32767).astype("<i2").tobytes()
        if options.hour:
            hour(pcm, ours)
        else:
            compare(audio, pcm, ours, options)


if __name__ == "__main__":
    main()
