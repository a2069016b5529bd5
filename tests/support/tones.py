"""Recordings whose sound says what time it is, in the formats that people have."""

import subprocess

import numpy as np

from .sound import RATE, write

STEP_SECONDS = 0.25
STEP_HERTZ = 40
BASE = 32
BANDS = (400, 1900, 3400)  # where the tones for each digit of a step's number start


def ffmpeg(*arguments):
    subprocess.run(["ffmpeg", "-v", "error", "-nostdin", *map(str, arguments)], check=True)


def write_tones(path, seconds):
    """Its second half is noisy, so that a variable bit rate does vary."""
    clock = np.arange(int(STEP_SECONDS * RATE), dtype=np.float32) / RATE
    hertz = np.add.outer(BANDS, STEP_HERTZ * np.arange(BASE)).astype(np.float32)
    tones = 0.25 * np.sin(2 * np.pi * hertz[..., None] * clock)
    steps = np.arange(int(seconds / STEP_SECONDS))
    sound = sum(tones[place, steps // BASE**place % BASE] for place in range(len(BANDS)))
    sound[len(steps) // 2 :] += np.random.default_rng(0).normal(0, 0.03, len(clock))
    return write(path, sound.ravel())


def time_in(spectrum):
    """The middle of the step that is sounding, from the strength of each frequency."""
    hertz_a_bin = RATE / 2 / len(spectrum)
    step = 0
    for place, band in enumerate(BANDS):
        bins = np.rint((band + STEP_HERTZ * np.arange(BASE)) / hertz_a_bin).astype(int)
        step += int(np.argmax(np.asarray(spectrum)[bins])) * BASE**place
    return (step + 0.5) * STEP_SECONDS
