"""Makes meetings for speakers.py: python benchmarks/splices.py LIBRISPEECH.flac FOLDER [SEED]

Three to six of the recording's readers take turns of 1 to 12 s, and one of them says little.
Each size is written clean, with noise, in the telephone's band, and with a room's echo.
"""

import sys
from contextlib import closing
from pathlib import Path

import av
import numpy as np
from scipy.signal import butter, fftconvolve, resample_poly, sosfilt
from scoring import utterances

from streamers.backends.speech.audio.recording import Recording

RATE = 16_000
MEETING_SECONDS = 90
QUIET_ONE_SECONDS = 6


def readings(audio):
    """For each reader, the first and last sample of what they read."""
    spans = {}
    for each in utterances(audio):
        span = spans.setdefault(each.name.split("-")[0], [int(each.start * RATE), 0])
        span[1] = int(each.end * RATE)
    return spans


def quietest_near(samples, at):
    """The middle of the quietest 150 ms within 0.7 s, so that few words are cut."""
    reach, width = int(0.7 * RATE), int(0.15 * RATE)
    energy = np.cumsum(np.square(samples[at - reach : at + reach], dtype=float))
    return at - reach + int((energy[width:] - energy[:-width]).argmin()) + width // 2


def plan_turns(samples, spans, count, random):
    """Each turn's reader, and its first and last sample in the recording."""
    readers = list(random.choice(list(spans), count, replace=False))
    position = {reader: spans[reader][0] for reader in readers}
    said = dict.fromkeys(readers, 0.0)
    turns = []
    while sum(said.values()) < MEETING_SECONDS or min(said.values()) < QUIET_ONE_SECONDS:
        able = [each for each in readers if spans[each][1] - position[each] > 14 * RATE]
        if said[readers[0]] >= QUIET_ONE_SECONDS:
            able.remove(readers[0])
        reader = random.choice([each for each in able if not turns or each != turns[-1][0]])
        longest = 4 if reader == readers[0] else 12
        seconds = np.exp(random.uniform(np.log(1.5), np.log(longest)))
        start = position[reader]
        position[reader] = end = quietest_near(samples, start + int(seconds * RATE))
        said[reader] += (end - start) / RATE
        turns.append((reader, start, end))
    return turns


def noisy(sound, random):
    """Pink noise, 10 dB under the speech."""
    spectrum = np.fft.rfft(random.standard_normal(len(sound)))
    noise = np.fft.irfft(spectrum / np.sqrt(np.arange(len(spectrum)) + 5000), len(sound))
    return sound + noise * sound.std() / noise.std() / 10**0.5


def telephone(sound, random):
    """From 300 to 3,400 Hz, at 8 kHz in 8 bits of mu-law."""
    band = sosfilt(butter(8, [300, 3400], "bandpass", fs=RATE, output="sos"), sound)[::2]
    levels = np.round(np.log1p(255 * np.abs(band / np.abs(band).max())) / np.log(256) * 127)
    return resample_poly(np.sign(band) * np.expm1(levels / 127 * np.log(256)) / 255, 2, 1)


def room(sound, random):
    """An echo of half a second, as loud as the direct sound."""
    tail = random.standard_normal(RATE // 2) * np.logspace(0, -3, RATE // 2)
    return sound + fftconvolve(sound, tail / np.linalg.norm(tail))[: len(sound)]


CONDITIONS = {"clean": lambda sound, _: sound, "noisy": noisy, "phone": telephone, "room": room}


def meetings(audio, seed):
    """Each meeting's name, turns and samples."""
    with closing(Recording(audio)) as recording:
        samples = np.concatenate(list(recording.blocks(print)))
    random = np.random.default_rng(seed)
    for count in range(3, 7):
        for condition, spoil in CONDITIONS.items():
            turns = plan_turns(samples, readings(audio), count, random)
            sound = spoil(np.concatenate([samples[start:end] for _, start, end in turns]), random)
            yield f"{condition}-{count}", turns, (sound / np.abs(sound).max() / 2).astype("f4")


def write(path, turns, sound):
    with av.open(path, "w") as file:
        stream = file.add_stream("flac", RATE, layout="mono")
        frame = av.AudioFrame.from_ndarray(sound[None], "flt", "mono")
        frame.sample_rate = RATE
        file.mux([*stream.encode(frame), *stream.encode(None)])
    lines, at = [], 0
    for reader, start, end in turns:
        seconds = (end - start) / RATE
        lines.append(f"SPEAKER {path.stem} 1 {at:.3f} {seconds:.3f} <NA> <NA> {reader} <NA> <NA>\n")
        at += seconds
    path.with_suffix(".rttm").write_text("".join(lines))


def main(audio, folder, seed=0):
    Path(folder).mkdir(parents=True, exist_ok=True)
    for name, turns, sound in meetings(Path(audio), int(seed)):
        write(Path(folder, f"{name}.flac"), turns, sound)


if __name__ == "__main__":
    main(*sys.argv[1:])
