"""Who spoke: python benchmarks/speakers.py [-m MODEL] [--live] [--cost] AUDIO...

The reference is NAME.rttm, or LibriSpeech's NAME.tsv, whose utterances are named by their speaker.
A word is right if its label, under the best pairing, is somebody who spoke at its midpoint.
Words at which the reference has nobody are left out.
The diarization error rate takes our chunks for the turns, with no collar, and counts overlaps.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from measure import STREAMGEN, alternate, once
from scipy.optimize import linear_sum_assignment

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("audio", type=Path, nargs="+")
parser.add_argument("-m", "--model", default="small")
parser.add_argument("--live", action="store_true")
parser.add_argument("--cost", action="store_true", help="also time a run without --speakers")
options = parser.parse_args()
PLAIN = [STREAMGEN, "transcribe", "-m", options.model, "-f", "jsonl", "--word-timestamps"]
PLAIN += ["--live" if options.live else "--no-resume"]
FRAMES = 100  # in a second


def reference(audio):
    if (rttm := audio.with_suffix(".rttm")).exists():
        rows = map(str.split, rttm.read_text().splitlines())
        return [(row[7], float(row[3]), float(row[3]) + float(row[4])) for row in rows]
    rows = (row.split("\t") for row in audio.with_suffix(".tsv").read_text().splitlines()[1:])
    return [(row[0].split("-")[0], float(row[1]), float(row[2])) for row in rows]


def activity(turns, seconds):
    """The speakers, and a row of frames for each."""
    names = list(dict.fromkeys(name for name, _, _ in turns))
    rows = np.zeros((len(names), int(seconds * FRAMES) + 1), int)
    for name, start, end in turns:
        rows[names.index(name), int(start * FRAMES) : int(end * FRAMES)] = 1
    return names, rows


def best_pairing(shared):
    return shared[linear_sum_assignment(shared, maximize=True)].sum()


def score(audio, output):
    chunks = [each for each in map(json.loads, output.splitlines()) if each["type"] == "chunk_end"]
    turns, ours = reference(audio), [(c["speaker"], c["start"], c["end"]) for c in chunks]
    seconds = max(end for _, _, end in turns + ours)
    (speakers, truth), (labels, found) = activity(turns, seconds), activity(ours, seconds)
    words = [word for chunk in chunks for word in chunk["words"]]
    speaking = truth[:, [int((word["start"] + word["end"]) / 2 * FRAMES) for word in words]]
    given = np.array([[word["speaker"] == label for word in words] for label in labels], int)
    wrong = np.maximum(truth.sum(axis=0), found.sum(axis=0)).sum() - best_pairing(truth @ found.T)
    covered = speaking.any(axis=0).sum()
    return (
        f"{audio.name:<20} right {best_pairing(speaking @ given.T) / covered:4.0%}"
        f" (one label {speaking.sum(axis=1).max() / covered:.0%})"
        f" of {covered} words, {len(words) - covered} left out"
        f"  DER {wrong / truth.sum():.0%}  speakers {len(labels)} of {len(speakers)}"
    )


for audio in options.audio:
    if options.cost:
        labelled, plain = alternate(1, [*PLAIN, "--speakers", audio], [*PLAIN, audio])
        cost = f"  time {labelled.seconds:.1f} s against {plain.seconds:.1f} s"
    else:
        labelled, cost = once([*PLAIN, "--speakers", audio]), ""
    print(score(audio, labelled.out) + cost, flush=True)
