"""transcribe against faster-whisper.

python benchmarks/transcribe.py speed AUDIO...    time and word errors, in English
python benchmarks/transcribe.py clips AUDIO...    character errors, in any language
python benchmarks/transcribe.py short AUDIO       ten of its utterances, a process each
python benchmarks/transcribe.py hour AUDIO        first text on an hour of MP3
python benchmarks/transcribe.py flat AUDIO        ten minutes against three hours
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from measure import STREAMGEN, alternate, peer, report

from streamers.backends.hardware import usable_cores
from streamers.backends.models.locate import whisper_model

parser = argparse.ArgumentParser(usage=__doc__)
parser.add_argument("part", choices=["speed", "clips", "short", "hour", "flat"])
parser.add_argument("audio", type=Path, nargs="+")
parser.add_argument("-m", "--model", default="base")
parser.add_argument("-r", "--rounds", type=int, default=1)
options = parser.parse_args()
MODEL, THREADS = whisper_model(options.model), usable_cores()


def ours(audio):
    return [STREAMGEN, "transcribe", "-m", MODEL, "-t", THREADS, "--no-resume", audio]


def theirs(audio, mode="plain"):
    return peer("whisper", MODEL, THREADS, mode, audio)


def looped(audio, minutes, folder):
    """The recording over and over, as 44.1 kHz stereo MP3."""
    unit, path = Path(folder, "unit.mp3"), Path(folder, f"{minutes}.mp3")
    ffmpeg = ["ffmpeg", "-v", "error"]
    if not unit.exists():
        subprocess.run([*ffmpeg, "-i", audio, "-ar", "44100", "-ac", "2", unit], check=True)
    repeat = ["-stream_loop", "-1", "-i", unit, "-t", str(minutes * 60), "-c", "copy", path]
    subprocess.run(ffmpeg + repeat, check=True)
    return path


def speed(audio, folder):
    from scoring import errors

    timings = alternate(options.rounds, ours(audio), theirs(audio), theirs(audio, "batched"))
    for name, timing in zip(("ours", "defaults", "batched"), timings, strict=True):
        wrong, deleted = errors(audio, timing.out)
        print(
            f"{audio.name} {name:<8} {timing.seconds:6.1f} s"
            f" ({timing.seconds / timings[0].seconds:.2f}x)"
            f"  first {timing.first:4.1f} s  {timing.megabytes:4.0f} MB"
            f"  errors {wrong:.1f}%  deletions {deleted:.1f}%",
            flush=True,
        )


def clips(audio, folder):
    from scoring import errors

    a, b = alternate(options.rounds, ours(audio), theirs(audio))
    wrong = [f"{errors(audio, each.out, english=False)[0]:.1f}%" for each in (a, b)]
    report(f"{audio.name}: character errors {wrong[0]} against {wrong[1]}", a.seconds, b.seconds)


def short(audio, folder):
    from scoring import errors

    rows = [row.split("\t") for row in audio.with_suffix(".tsv").read_text().splitlines()[1:]]
    rows = [row for row in rows if float(row[2]) - float(row[1]) < 10]
    rows, clip, timings = rows[:: len(rows) // 10][:10], Path(folder, "clip.wav"), []
    for _, start, end, _ in rows:
        cut = ["ffmpeg", "-v", "error", "-y", "-ss", start, "-to", end, "-i", audio, clip]
        subprocess.run(cut, check=True)
        timings.append(alternate(options.rounds, ours(clip), theirs(clip)))
    clip.with_suffix(".txt").write_text(" ".join(row[3] for row in rows))
    sides = list(zip(*timings, strict=True))
    wrong = [f"{errors(clip, ' '.join(each.out for each in side))[0]:.1f}%" for side in sides]
    seconds = [sum(each.seconds for each in side) / len(rows) for side in sides]
    report(f"a clip under 10 s: word errors {wrong[0]} against {wrong[1]}", *seconds)


def hour(audio, folder):
    """The peer reaches its peak before its first text, so it is stopped there. `flat` has ours."""
    path = looped(audio, 60, folder)
    a, b = alternate(options.rounds, ours(path), theirs(path), until_first=True)
    report("an hour of MP3, first text", a.first, b.first)
    print(f"the peer's peak memory: {b.megabytes:.0f} MB")


def flat(audio, folder):
    short, long = (ours(looped(audio, minutes, folder)) for minutes in (10, 180))
    a, b = alternate(5, short, long, until_first=True)
    print(
        f"first text: {a.first:.2f} s for ten minutes, {b.first:.2f} s for three hours", flush=True
    )
    a, b = alternate(1, short, long)
    print(f"peak memory: {a.megabytes:.0f} MB and {b.megabytes:.0f} MB ({b.seconds:.0f} s in all)")


with tempfile.TemporaryDirectory() as scratch:
    for each in options.audio:
        globals()[options.part](each, scratch)
