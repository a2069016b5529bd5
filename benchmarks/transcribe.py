"""Compares transcribe with faster-whisper: python benchmarks/transcribe.py PART AUDIO...

speed     time, memory and errors, against its defaults and its batched pipeline
default   time and errors with no -m, against the models that --beside names
words     substitutions, deletions and insertions, untimed, as for conversations
terms     errors on each recording's rare words when they are the --vocabulary,
          and all errors when the vocabulary has only the other recordings' words
stages    where our own time goes, and how many windows each stage is given
short     ten of a recording's utterances, a process each
hour      the first text of an hour of MP3
flat      ten minutes against three hours
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

from measure import STREAMGEN, alternate, peer, report
from scoring import errors, rare_words, reference_text, term_errors, utterances

from streamers.backends.hardware import usable_cores
from streamers.backends.models.locate import whisper_model
from streamers.backends.models.speech_default import AUTO, LISTENER, PARAKEET, WHISPER
from streamers.backends.models.tokenizer_files import load_tokenizer

THREADS = usable_cores()
FFMPEG = ["ffmpeg", "-v", "error", "-y"]


def ours(model, audio):
    return [STREAMGEN, "transcribe", "-m", model, "-t", THREADS, "--no-resume", audio]


def theirs(model, audio, mode="plain"):
    """It has no Parakeet, so it gets the Whisper that our default would otherwise use."""
    folder = whisper_model(WHISPER if model in (AUTO, PARAKEET) else model)
    return peer("whisper", folder, THREADS, mode, audio)


def looped(audio, minutes, folder):
    """The recording over and over, as 44.1 kHz stereo MP3."""
    unit = folder / "unit.mp3"
    if not unit.exists():
        subprocess.run([*FFMPEG, "-i", audio, "-ar", "44100", "-ac", "2", unit], check=True)
    path = folder / f"{minutes}.mp3"
    repeat = ["-stream_loop", "-1", "-i", unit, "-t", str(minutes * 60), "-c", "copy", path]
    subprocess.run([*FFMPEG, *repeat], check=True)
    return path


def speed(audio, options, folder):
    commands = {
        "ours": ours(options.model, audio),
        "defaults": theirs(options.model, audio),
        "batched": theirs(options.model, audio, "batched"),
    }
    compare(commands, audio, options)


def default(audio, options, folder):
    compare({AUTO: [STREAMGEN, "transcribe", "--no-resume", audio]}, audio, options)


def compare(commands, audio, options):
    for other in options.beside:
        commands[other] = ours(other, audio)
    timings = alternate(options.rounds, *commands.values())
    reference = reference_text(audio)
    for name, timing in zip(commands, timings, strict=True):
        line = (
            f"{audio.name} {name:<8} {timing.seconds:6.1f} s"
            f" ({timing.seconds / timings[0].seconds:.2f}x)"
            f"  first {timing.first:4.1f} s  {timing.megabytes:4.0f} MB"
        )
        if reference:
            wrong = errors(reference, timing.out, english=not options.characters)
            line += f"  errors {wrong.total:.1f}%  deletions {wrong.deleted:.1f}%"
        print(line, flush=True)


def text_of(model, audio, *flags):
    command = [str(part) for part in (*ours(model, audio), *flags)]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def words(audio, options, folder):
    for model in (AUTO, *options.beside):
        wrong = errors(reference_text(audio), text_of(model, audio), not options.characters)
        print(
            f"{audio.name} {model:<8} errors {wrong.total:.1f}%: deleted {wrong.deleted:.1f},"
            f" inserted {wrong.inserted:.1f}, changed {wrong.changed:.1f}",
            flush=True,
        )


def terms(audio, options, folder):
    tokenizer = load_tokenizer(whisper_model(LISTENER) / "tokenizer.json")
    reference = reference_text(audio)
    own = rare_words(reference, tokenizer)
    everyones = rare_words(" ".join(map(reference_text, options.audio)), tokenizer)
    unsaid = [term for term in everyones if term not in own]
    for model in (AUTO, *options.beside):
        for name, listed in (("none", []), ("its own", own), ("unsaid", unsaid)):
            text = text_of(model, audio, "--vocabulary", ",".join(listed))
            count, wrong = term_errors(reference, text, own)
            print(
                f"{audio.name} {model:<8} {name:<7} {len(listed):3} terms:"
                f" errors {errors(reference, text).total:.1f}%, {wrong} of {count} rare words",
                flush=True,
            )


def stages(audio, options, folder):
    """Each window should be encoded once. The times are summed over the workers."""
    from stages import profile

    from streamers.backends.whisper import Transcriber
    from streamgen.hosting.local import keep_freed_memory

    keep_freed_memory()  # as the command does
    with Transcriber(options.model) as transcriber:
        _, found = profile(lambda: transcriber.transcribe(audio))
    for name, stage in found.items():
        share = stage.seconds / found["all of Whisper"].seconds
        print(f"{audio.name} {name:<16} {stage.items:4} times {stage.seconds:6.1f} s {share:5.0%}")


def short(audio, options, folder):
    under_ten_seconds = [each for each in utterances(audio) if each.end - each.start < 10]
    chosen = under_ten_seconds[:: len(under_ten_seconds) // 10][:10]
    clip = folder / "clip.wav"
    pairs = []
    for utterance in chosen:
        cut = ["-ss", str(utterance.start), "-to", str(utterance.end), "-i", audio, clip]
        subprocess.run([*FFMPEG, *cut], check=True)
        commands = ours(options.model, clip), theirs(options.model, clip)
        pairs.append(alternate(options.rounds, *commands))

    reference = " ".join(each.text for each in chosen)
    wrong, seconds = [], []
    for side in zip(*pairs, strict=True):
        wrong.append(errors(reference, " ".join(each.out for each in side)).total)
        seconds.append(sum(each.seconds for each in side) / len(side))
    report(f"a clip under 10 s: word errors {wrong[0]:.1f}% against {wrong[1]:.1f}%", *seconds)


def hour(audio, options, folder):
    """The peer reaches its peak before its first text, so it is stopped there. `flat` has ours."""
    path = looped(audio, 60, folder)
    commands = ours(options.model, path), theirs(options.model, path)
    our_run, their_run = alternate(options.rounds, *commands, until_first=True)
    report("an hour of MP3, first text", our_run.first, their_run.first)
    print(f"the peer's peak memory: {their_run.megabytes:.0f} MB")


def flat(audio, options, folder):
    commands = [ours(options.model, looped(audio, minutes, folder)) for minutes in (10, 180)]
    brief, long = alternate(5, *commands, until_first=True)
    print(f"first text: {brief.first:.2f} s for ten minutes, {long.first:.2f} s for three hours")
    brief, long = alternate(1, *commands)
    print(f"peak memory: {brief.megabytes:.0f} MB and {long.megabytes:.0f} MB")


def main():
    functions = (speed, default, words, terms, stages, short, hour, flat)
    parts = {part.__name__: part for part in functions}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("audio", type=Path, nargs="+")
    parser.add_argument("-m", "--model", default="base")
    parser.add_argument("-r", "--rounds", type=int, default=1)
    parser.add_argument("--beside", action="append", default=[], help="another model of ours")
    parser.add_argument("--characters", action="store_true", help="score these, and not words")
    options = parser.parse_args()
    for audio in options.audio:
        with tempfile.TemporaryDirectory() as folder:
            parts[options.part](audio, options, Path(folder))


if __name__ == "__main__":
    main()
