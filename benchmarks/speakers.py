"""Scores who spoke: python benchmarks/speakers.py [OPTIONS] AUDIO...

The reference is NAME.rttm, or LibriSpeech's NAME.tsv, whose utterances are named by their speaker.
A word is right if its label, under the best pairing, is somebody who spoke at its midpoint. In a
conversation's NAME.tsv, which has no times, it is who says the matching word. Other words are left
out. splices.py makes more meetings, and peers/senko_turns.py the turns for --peer.

A false change is one of label, in mid-sentence, between two words of one voice. A flip is a label
that lasts under 2 s between two turns of another label, all of it within one voice's speech.
"""

import argparse
import json
from collections import Counter
from difflib import SequenceMatcher
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np
from measure import STREAMGEN, alternate, once
from scipy.optimize import linear_sum_assignment
from scoring import utterances

from streamers.sentences import is_last_word

FLIP_SECONDS = 2
MUST_BE_FOUND_SECONDS = 5


class Turn(NamedTuple):
    speaker: str
    start: float
    end: float


def read_rttm(path):
    rows = [line.split() for line in path.read_text().splitlines()]
    return [Turn(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows]


def reference_turns(audio):
    if audio.with_suffix(".rttm").exists():
        return read_rttm(audio.with_suffix(".rttm"))
    return [Turn(each.name.split("-")[0], each.start, each.end) for each in utterances(audio)]


def middle(word):
    return (word["start"] + word["end"]) / 2


def letters(text):
    return "".join(filter(str.isalnum, text.lower()))


def true_speakers(audio, words):
    """For each word, the set of those who spoke then. And the seconds that each spoke in all."""
    table = audio.with_suffix(".tsv")
    is_conversation = table.exists() and table.read_text().partition("\n")[0].count("\t") == 1
    turns = turns_by_text(audio, words) if is_conversation else reference_turns(audio)
    seconds = Counter()
    for turn in turns:
        seconds[turn.speaker] += turn.end - turn.start
    speaking = [
        {turn.speaker for turn in turns if turn.start <= middle(word) < turn.end} for word in words
    ]
    return speaking, seconds


def turns_by_text(audio, words):
    """A turn for each of our words that the conversation's transcript has too."""
    rows = [line.split("\t") for line in audio.with_suffix(".tsv").read_text().splitlines()]
    said = [(speaker, letters(word)) for speaker, text in rows for word in text.split()]
    ours = [letters(word["word"]) for word in words]
    matcher = SequenceMatcher(None, [word for _, word in said], ours, autojunk=False)
    return [
        Turn(said[theirs + step][0], words[at + step]["start"], words[at + step]["end"])
        for theirs, at, size in matcher.get_matching_blocks()
        for step in range(size)
    ]


def nearest_speaker(turns, word):
    at = middle(word)
    return min(turns, key=lambda turn: max(turn.start - at, at - turn.end)).speaker


def false_changes(words, labels, speaking):
    return sum(
        labels[at] != labels[at + 1]
        and not is_last_word(words[at]["word"])
        and len(speaking[at]) == 1
        and speaking[at] == speaking[at + 1]
        for at in range(len(words) - 1)
    )


def flips(words, labels, speaking):
    runs = [list(run) for _, run in groupby(range(len(words)), labels.__getitem__)]
    count = 0
    for run in runs[1:-1]:
        before, after = run[0] - 1, run[-1] + 1
        is_brief = words[run[-1]]["end"] - words[run[0]]["start"] < FLIP_SECONDS
        voices = set().union(*speaking[before : after + 1])
        count += is_brief and labels[before] == labels[after] and len(voices) == 1
    return count


def score(words, labels, speaking, seconds):
    speakers, names = list(seconds), sorted(set(labels))
    truth = np.array([[speaker in each for each in speaking] for speaker in speakers], int)
    shared = truth @ np.array([[label == name for label in labels] for name in names], int).T
    pairs = [
        pair for pair in zip(*linear_sum_assignment(shared, True), strict=True) if shared[pair]
    ]
    due = {row for row, each in enumerate(speakers) if seconds[each] >= MUST_BE_FOUND_SECONDS}
    return Counter(
        words=truth.any(axis=0).sum(),
        right=sum(shared[pair] for pair in pairs),
        right_with_one_label=truth.sum(axis=1).max(),
        due=len(due),
        found=len(due & {row for row, _ in pairs}),
        invented=len(names) - len(pairs),
        false_changes=false_changes(words, labels, speaking),
        flips=flips(words, labels, speaking),
    )


def report(name, who, counts):
    print(
        f"{name:<20} {who:<5} right {counts['right'] / counts['words']:6.1%}"
        f" (one label {counts['right_with_one_label'] / counts['words']:4.0%})"
        f" of {counts['words']:4} words  found {counts['found']} of {counts['due']}"
        f"  invented {counts['invented']}  false changes {counts['false_changes']}"
        f"  flips {counts['flips']}",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("audio", type=Path, nargs="+")
    parser.add_argument("-m", "--model", default="parakeet")
    parser.add_argument("-t", "--threads")
    parser.add_argument("--voice-model", help="such as scripts/export-voice-model.sh makes")
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--cost", action="store_true", help="also time a run without --speakers")
    parser.add_argument("--peer", type=Path, help="also label our words by this folder's turns")
    options = parser.parse_args()
    plain = [STREAMGEN, "transcribe", "-m", options.model, "-f", "jsonl", "--word-timestamps"]
    plain += ["-q", "-l", "en", "--live" if options.live else "--no-resume"]
    if options.threads:
        plain += ["-t", options.threads]
    labelling = [*plain, "--speakers", "--no-voices"]
    if options.voice_model:
        labelling += ["--voice-model", options.voice_model]

    totals = {}
    for audio in options.audio:
        if options.cost:
            run, without = alternate(1, [*labelling, audio], [*plain, audio])
            print(f"{audio.name:<20} time {run.seconds:.1f} s against {without.seconds:.1f} s")
        else:
            run = once([*labelling, audio])
        events = map(json.loads, run.out.splitlines())
        words = [word for each in events if each["type"] == "chunk_end" for word in each["words"]]
        labels = {"ours": [word["speaker"] for word in words]}
        if options.peer:
            turns = read_rttm(options.peer / f"{audio.stem}.rttm")
            labels["peer"] = [nearest_speaker(turns, word) for word in words]
        for who, given in labels.items():
            counts = score(words, given, *true_speakers(audio, words))
            report(audio.name, who, counts)
            totals.setdefault(who, Counter()).update(counts)
    for who, counts in totals.items():
        report("all", who, counts)


if __name__ == "__main__":
    main()
