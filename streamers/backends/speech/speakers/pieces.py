"""Cuts speech into pieces of a second or two, each likely to have one voice.

A small network, the segmenter, tells which voices are active in each ten seconds of audio.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..audio.samples import RATE, Recall, Samples
from ..audio.voice import SILENT_PEAK, levelled
from ..onnx_session import onnx_session

STEP = 270
"""Samples from one of the segmenter's frames to the next. `speakers/` counts in these frames."""
FRAMES_A_SECOND = RATE / STEP
SPAN = 592
"""The frames that the segmenter hears at once."""
_INPUT_SAMPLES = SPAN * STEP + 1000  # the last frame reaches beyond its step
_VOICE_COUNT = 3
# The segmenter's classes are nobody, each voice, and each pair.
_VOICES_OF_CLASS = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32
)
_session = lru_cache(maxsize=1)(onnx_session)

FFT = 512
CEPSTRA = 24

_BANDS = 60
_SPEECH = 0.3  # the probability from which a frame is speech
_CHANGE = 0.4  # and above which the voice changes there
_PAUSE_FRAMES = 10
_AROUND_FRAMES = 12  # on each side, which are compared to find a change
_BLIP_FRAMES = 8  # a shorter run of speech makes no piece
_SHORTEST_FRAMES = 20
_LONGEST_FRAMES = 148


@dataclass(frozen=True)
class HeardSpan:
    """What the segmenter heard from the frame `first` on."""

    first: int
    activity: Samples
    """For each frame, the probability of each voice. The voices' order means nothing."""


class Segmenter:
    """The model in the file `model`, which is loaded when it is first needed."""

    def __init__(self, model: Path, recall: Recall) -> None:
        self._model = model
        self._recall = recall

    def hear(self, first: int, samples: Samples) -> HeardSpan:
        if np.abs(samples).max(initial=0) < SILENT_PEAK:
            return HeardSpan(first, np.zeros((len(samples) // STEP, _VOICE_COUNT), np.float32))
        flat = self._recall(lambda: self._run(samples).reshape(-1))
        return HeardSpan(first, flat.reshape(-1, _VOICE_COUNT))

    def _run(self, samples: Samples) -> Samples:
        sound = np.pad(levelled(samples), (0, _INPUT_SAMPLES - len(samples)))
        session = _session(self._model)
        (log_probabilities,) = session.run(None, {session.get_inputs()[0].name: sound[None, None]})
        activity = np.exp(log_probabilities[0]) @ _VOICES_OF_CLASS
        # A frame's centre lies over a step after its start.
        shifted = np.concatenate([activity[:1], activity])
        return np.asarray(shifted[: len(samples) // STEP], np.float32)


class Cut(NamedTuple):
    """Speech from the frame `first` up to `end`, and for each frame how likely two voices are."""

    first: int
    end: int
    overlap: np.ndarray


@dataclass(frozen=True)
class Piece:
    """Speech from the frame `first` up to `end`, and how it sounds."""

    first: int
    end: int
    moments: np.ndarray
    """How it sounds, as a matrix that can be added to another's. `[0, 0]` is its seconds."""
    voices: np.ndarray
    """For each of the segmenter's spans, the seconds that it gave to each of its three voices."""


@dataclass(frozen=True)
class _Consensus:
    """For each frame, three probabilities, averaged over the spans that heard it."""

    speech: np.ndarray
    overlap: np.ndarray
    change: np.ndarray


def describe(samples: Samples) -> Samples:
    """A row of features for each frame that is whole: its loudness, then its mel cepstra."""
    rows = sliding_window_view(samples, FFT)[::STEP] * np.hanning(FFT)
    power = np.square(np.abs(np.fft.rfft(rows))) + 1e-12
    loudness = np.log(power[:, 4:].sum(axis=1))  # from 125 Hz
    cosines = np.cos(np.outer(np.arange(_BANDS) + 0.5, np.arange(1, CEPSTRA + 1)) * np.pi / _BANDS)
    cepstra = np.log(power @ _mel_filters()) @ cosines * np.sqrt(2 / _BANDS)
    return np.column_stack([loudness, cepstra]).astype(np.float32)


@cache
def _mel_filters() -> np.ndarray:
    """Triangles from 60 Hz to 7.6 kHz. The mel scale is the logarithm of 700 Hz more."""
    edges = np.geomspace(60 + 700, 7600 + 700, _BANDS + 2) - 700
    hertz = np.fft.rfftfreq(FFT, 1 / RATE)
    return np.array([np.interp(hertz, edges[at : at + 3], [0, 1, 0]) for at in range(_BANDS)]).T


def cut(first: int, loudness: Samples, spans: list[HeardSpan]) -> Iterator[Cut]:
    """`loudness` is the first column of `describe`, from the frame `first` on."""
    heard = _consensus(first, len(loudness), [span for span in spans if span.first + SPAN > first])
    smooth_loudness = np.convolve(loudness, np.hanning(11))[5:-5]
    spoken = np.flatnonzero(heard.speech > _SPEECH)
    for run in np.split(spoken, np.flatnonzero(np.diff(spoken) > _PAUSE_FRAMES) + 1):
        if len(run) < _BLIP_FRAMES:
            continue
        for low, high in _divide(int(run[0]), int(run[-1]) + 1, heard.change, smooth_loudness):
            yield Cut(first + low, first + high, heard.overlap[low:high])


def _divide(low: int, high: int, change: np.ndarray, loudness: np.ndarray) -> list[tuple[int, int]]:
    """Split a run of speech where the voice changes, and a long one also where it is quietest."""
    length = high - low
    if length <= 2 * _SHORTEST_FRAMES:
        return [(low, high)]
    margin = _SHORTEST_FRAMES
    cut = low + margin + int(change[low + margin : high - margin].argmax())
    if change[cut] <= _CHANGE:
        if length <= _LONGEST_FRAMES:
            return [(low, high)]
        margin = max(_SHORTEST_FRAMES, length // 6)
        cut = low + margin + int(loudness[low + margin : high - margin].argmin())
    return _divide(low, cut, change, loudness) + _divide(cut, high, change, loudness)


def seconds_by_voice(first: int, end: int, spans: list[HeardSpan]) -> np.ndarray:
    """The `voices` of a piece."""
    frame_counts = [
        span.activity[max(0, first - span.first) : max(0, end - span.first)].sum(axis=0)
        for span in spans
    ]
    return np.asarray(np.array(frame_counts) / FRAMES_A_SECOND)


def _consensus(first: int, count: int, spans: list[HeardSpan]) -> _Consensus:
    # Spans reach beyond the `count` frames at both ends, so the sums have a span's room there.
    sums = np.zeros((3, count + 2 * SPAN))
    total_trust = np.zeros(count + 2 * SPAN)
    for span in spans:
        voices = span.activity.sum(axis=1)
        speech = np.minimum(voices, 1)
        overlap = np.maximum(voices - 1, 0)
        trust = np.hanning(SPAN)[: len(voices)] + 0.02  # a span hears its middle best
        start = SPAN + span.first - first
        place = slice(start, start + len(voices))
        sums[:, place] += np.array([speech, overlap, _change(span.activity)]) * trust
        total_trust[place] += trust
    speech, overlap, change = (sums / (total_trust + 1e-9))[:, SPAN:-SPAN]
    return _Consensus(speech, overlap, change)


def _change(activity: Samples) -> np.ndarray:
    """For each frame, how much the voices' shares differ between just before and just after it."""
    padded = np.pad(activity, ((_AROUND_FRAMES, _AROUND_FRAMES), (0, 0)))
    nearby = sliding_window_view(padded, _AROUND_FRAMES, axis=0).sum(axis=-1)
    shares = nearby / (nearby.sum(axis=1, keepdims=True) + 1)
    before, after = shares[: len(activity)], shares[_AROUND_FRAMES:-1]
    return np.asarray(np.abs(before - after).sum(axis=1) / 2)
