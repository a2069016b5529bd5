"""The share of cues that keep each rule: python benchmarks/subtitles.py AUDIO...

Both sides cut the same words, from our transcript. The peer is openai/whisper's SRT writer, with
two lines of 42 characters. It needs no model: pip install --no-deps openai-whisper
"""

import importlib.util
import io
import json
import re
import runpy
import sys
from datetime import timedelta
from pathlib import Path

import srt
from measure import STREAMGEN, once

from streamers import Chunk, Word
from streamers.subtitles import subtitles
from streamers.subtitles.breaks import columns

WHISPER = runpy.run_path(Path(importlib.util.find_spec("whisper").origin).with_name("utils.py"))
TITLE = re.compile(r"\b(Mr|Mrs|Ms|Dr|St|[A-HJ-Z])\.$", re.MULTILINE)
RULES = {
    "two lines of 42 columns": lambda cue, seconds: (
        cue.count("\n") < 2 and max(map(columns, cue.split("\n"))) <= 42
    ),
    "at least 5/6 s": lambda cue, seconds: seconds >= 0.833,
    "at most 7 s": lambda cue, seconds: seconds <= 7,
    "at most 20 characters a second": lambda cue, seconds: len(cue) <= 20 * seconds,
    "no break after a title": lambda cue, seconds: not TITLE.search(cue),
    "no line of one word": lambda cue, seconds: all(" " in line for line in cue.split("\n")),
    "ends at punctuation": lambda cue, seconds: not cue[-1].isalnum(),
}


def both(audio):
    command = [STREAMGEN, "transcribe", "-m", "base", "-f", "json", "--word-timestamps", audio]
    whole = json.loads(once(command).out)
    chunks = [
        Chunk(each["start"], each["end"], each["text"], (), tuple(Word(**w) for w in each["words"]))
        for each in whole["segments"]
    ]
    theirs = io.StringIO()
    WHISPER["WriteSRT"]("").write_result(whole, theirs, {"max_line_width": 42, "max_line_count": 2})
    return list(srt.parse(subtitles(chunks))), list(srt.parse(theirs.getvalue()))


sides = [
    [cue for cues in side for cue in cues] for side in zip(*map(both, sys.argv[1:]), strict=True)
]
print(f"{'cues':<32} ours {len(sides[0]):6}  peer {len(sides[1]):6}")
for name, keeps in RULES.items():
    ours, theirs = (
        sum(keeps(cue.content, (cue.end - cue.start) / timedelta(seconds=1)) for cue in side)
        / len(side)
        for side in sides
    )
    print(f"{name:<32} ours {ours:6.1%}  peer {theirs:6.1%}")
