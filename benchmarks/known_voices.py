"""Counts missed and wrong names: python benchmarks/known_voices.py [--voice-model FILE] AUDIO...

The references are as for speakers.py. Each speaker is added from their first 20 s of speech, and
then heard in clips of 4, 8 and 16 s from the rest. Each clip is tried twice: among all the known
voices, and as a stranger, with its own voice taken out. The prints are the tracker's.
"""

import argparse
import subprocess
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
from speakers import reference_turns

from streamers import StreamersError, TranscriptionRequest
from streamers.backends.speech.speakers.enrolment import hear_sample, listen
from streamers.backends.speech.speakers.known import Namer

RATE = 16_000
SAMPLE_SECONDS = 20
CLIP_SECONDS = (4, 8, 16)
CODECS = {
    "as it is": None,
    "MP3": ["-b:a", "32k", "-f", "mp3"],
    "telephone": [
        "-af",
        "highpass=300,lowpass=3400",
        "-ar",
        "8000",
        "-c:a",
        "pcm_mulaw",
        "-f",
        "wav",
    ],
}
# How the voice was added, and how it is then heard.
CONDITIONS = [*(("as it is", codec) for codec in CODECS), ("telephone", "telephone")]
RAW = ["-f", "f32le", "-ar", str(RATE), "-ac", "1"]


def ffmpeg(*arguments, data=None):
    return subprocess.check_output(["ffmpeg", "-v", "error", *arguments, "-"], input=data)


def through(codec, samples):
    if CODECS[codec] is None:
        return samples
    coded = ffmpeg(*RAW, "-i", "-", *CODECS[codec], data=samples.tobytes())
    return np.frombuffer(ffmpeg("-i", "-", *RAW, data=coded), np.float32)


def speech_by_speaker(audio):
    """What each one says while nobody else speaks."""
    samples = np.frombuffer(ffmpeg("-i", audio, *RAW), np.float32)
    speaking = defaultdict(lambda: np.zeros(len(samples), bool))
    for turn in reference_turns(audio):
        speaking[turn.speaker][int(turn.start * RATE) : int(turn.end * RATE)] = True
    alone = sum(mask.astype(np.int8) for mask in speaking.values()) == 1
    return {name: samples[mask & alone] for name, mask in speaking.items()}


def sample_and_clips(speech):
    """Of someone who says little, the sample is the first half."""
    at = min(SAMPLE_SECONDS * RATE, len(speech) // 2)
    sample, clips = speech[:at], []
    for seconds in CLIP_SECONDS:
        if at + seconds * RATE <= len(speech):
            clips.append(speech[at : at + seconds * RATE])
            at += seconds * RATE
    return sample, clips


def added(samples, codec, voice_model):
    voices = []
    for name, sample in samples.items():
        request = TranscriptionRequest(through(codec, sample), voice_model=voice_model)
        try:
            voices.append(hear_sample(name, request, None).voice)
        except StreamersError as error:
            print(f"{name}, {codec}, was refused: {str(error).splitlines()[0]}")
    return voices


def heard_in(clip, voice_model):
    *_, heard = listen(TranscriptionRequest(clip, voice_model=voice_model))
    return heard


def names_given(heard, voices):
    request = TranscriptionRequest("", speakers=True, voices=voices)
    namer = Namer(request, heard.model, print)
    labels = {namer.label(0, speaker, heard.prints) for speaker in heard.prints}
    return labels - {request.speaker_label(0)}


def tally(clips, voices):
    counts = Counter()
    for name, heard in clips:
        others = [voice for voice in voices if voice.name != name]
        counts["strangers"] += 1
        counts["strangers named"] += bool(names_given(heard, others))
        if len(others) < len(voices):
            given = names_given(heard, voices)
            counts["known"] += 1
            counts["no name"] += not given
            counts["wrong name"] += bool(given - {name})
    return counts


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("audio", nargs="+", type=Path)
    parser.add_argument("--voice-model")
    arguments = parser.parse_args()
    model = arguments.voice_model
    samples, clips = {}, []
    for audio in arguments.audio:
        for name, speech in speech_by_speaker(audio).items():
            samples[name], own = sample_and_clips(speech)
            clips += [(name, clip) for clip in own]
    voices = {codec: added(samples, codec, model) for codec in dict(CONDITIONS)}
    heard = {
        codec: [(name, heard_in(through(codec, clip), model)) for name, clip in clips]
        for codec in CODECS
    }
    print("| Added | Heard | Voices | No name | Wrong name | Strangers named |")
    print("|---|---|---|---|---|---|")
    for added_as, heard_as in CONDITIONS:
        counts = tally(heard[heard_as], voices[added_as])
        print(
            f"| {added_as} | {heard_as} | {len(voices[added_as])} "
            f"| {counts['no name']} of {counts['known']} | {counts['wrong name']} "
            f"| {counts['strangers named']} of {counts['strangers']} |"
        )


if __name__ == "__main__":
    main()
