"""Finds the speech that a model's words leave out, and has the model hear it again, alone.

Among louder speech a model may pass over a soft phrase, and the voice detector be unsure of it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from statistics import fmean

import numpy as np

from .audio.voice import VoiceDetector, frames
from .audio.windows import Window
from .words import TimedWord

_FAINT_SHARE = 0.5  # of its length, for which speech counts that the detector is not certain of
_EDGE_FRAMES = frames(0.2)  # of a gap, which may have some of the words beside it
_WORTH_RAISING_SECONDS = 1


def confidence(words: list[TimedWord]) -> float:
    """The mean of the words' probabilities, or 0 if there are none."""
    return fmean(each.word.probability for each in words) if words else 0.0


def weighed_speech(window: Window, vad: bool) -> float:
    """Seconds of speech. In noise the detector is seldom certain, so faint speech counts too.

    Without `vad`, any sound is faint speech, and none counts.
    """
    return max(window.certain_speech_seconds, _FAINT_SHARE * window.speech_seconds if vad else 0)


def with_gaps_filled(
    window: Window,
    words: list[TimedWord],
    hear: Callable[[Window], list[TimedWord]],
    least_seconds: float,
    vad: bool,
) -> list[TimedWord]:
    """Add what `hear` finds in any `least_seconds` of speech before, between or after `words`."""
    filled: list[TimedWord] = []
    for before, after in pairwise([None, *words, None]):
        start = frames(before.word.end - window.offset) if before else 0
        stop = frames(after.word.start - window.offset) if after else len(window)
        gap = window[max(0, start) : max(0, stop)]
        if vad and weighed_speech(gap, vad) < least_seconds:
            gap = _detected_alone(gap)
        if weighed_speech(gap, vad) >= least_seconds:
            found = hear(gap.without_leading_silence().without_trailing_silence())
            # The gap may have held the end of the word before, or the start of the next.
            if found and before and before.letters.endswith(found[0].letters):
                found = found[1:]
            if found and after and after.letters.startswith(found[-1].letters):
                found = found[:-1]
            filled += found
        if after:
            filled.append(after)
    return filled


def _detected_alone(gap: Window) -> Window:
    """The detector raises soft sound, but not within a second of loud sound, which is gone now."""
    if gap.seconds < _WORTH_RAISING_SECONDS:
        return gap
    inner = gap[_EDGE_FRAMES:-_EDGE_FRAMES]
    _, voice = VoiceDetector().feed(inner.samples, last=True)
    return replace(gap, voice=np.maximum(gap.voice, np.pad(voice, _EDGE_FRAMES)))
