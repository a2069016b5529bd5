"""Describes a voice by its embeddings.

Moments are one row: the seconds, those in a telephone's band, and the vector times the seconds.
A piece is embedded once, so it keeps its bounds from the time that enough after it is heard.
Embeddings are personal data, so the journal gets none, and a resumed run makes them again.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from ..audio.samples import RATE, Samples, silence
from .pieces import FRAMES_A_SECOND, STEP, Cut, HeardSpan, Piece, cut, seconds_by_voice
from .timeline import VoicePrint
from .voices import Describer

if TYPE_CHECKING:
    from .voice_embedder import VoiceEmbedder

_NOISE_SECONDS = 1.8  # an embedding of this much speech is half voice, and half chance
_SAME_VOICE = 0.5  # the cosine from which two are one, had both been heard for long
_SAME_ON_A_TELEPHONE = 0.72  # where strangers have about 0.3 in common, and not 0.1
_SURENESS = 15  # the log-odds for two long sounds that are just the same

_OPEN_FRAMES = round(1.5 * FRAMES_A_SECOND)  # at the end, where the cuts may still move
_FEWEST_ALONE_FRAMES = round(0.6 * FRAMES_A_SECOND)
_OVERLAP_DISCOUNT = 0.7
_VOICELESS = 0.5  # the cosine with noise, above which a piece says nothing of who spoke
_VOICELESS_SECONDS = 0.01
_NARROW_SHARE = 1.5e-4  # of the power lies above a telephone's band, at most: -38 dB

# Well into a turn, a piece is not embedded if those on both sides of it are plainly one voice.
_STEADY_PIECES = 4
_STEADY_COSINE = 0.5
_STEADY_SHARE = 0.9  # of what the segmenter heard


class EmbeddingDescriber(Describer):
    """The first sample that it gets is at the frame `first`."""

    new_seconds = 2.5
    segmenter_seconds = 1
    doubt_odds = 6
    well_known_seconds = math.inf
    recent_seconds = 90
    look_ahead_seconds = 90
    most_strays = 20

    def __init__(self, embedder: "VoiceEmbedder", first: int) -> None:
        self._embedder = embedder
        self._fixed: list[Piece] = []
        self._open_from = first  # the frame at which `_blocks` start
        self._blocks = [silence()]

    def feed(self, samples: Samples) -> None:
        self._blocks.append(samples)

    def pieces(self, first: int, features: Samples, spans: list[HeardSpan]) -> list[Piece]:
        samples = np.concatenate(self._blocks)
        cuts = list(cut(self._open_from, features[self._open_from - first :, 0], spans))
        new = self._described(cuts, samples, spans)
        kept = [
            replace(piece, voices=seconds_by_voice(piece.first, piece.end, spans))
            for piece in self._fixed
            if piece.first >= first
        ]

        open_from = spans[-1].first + len(spans[-1].activity) - _OPEN_FRAMES
        still_open = [piece.first for piece in new if piece.end > open_from]
        open_from = max(self._open_from, min([open_from, *still_open]))
        self._fixed = kept + new[: len(new) - len(still_open)]
        self._blocks = [samples[(open_from - self._open_from) * STEP :].copy()]
        self._open_from = open_from
        return kept + new

    def comparable(self, moments: np.ndarray) -> np.ndarray:
        return moments

    def likeness(self, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
        """Chance lowers the cosine of short sounds, so they need less, and it says less."""
        trust = np.sqrt(_voice_share(ours) * _voice_share(theirs))
        narrow = np.sqrt(_narrow_share(ours) * _narrow_share(theirs))
        needed = _SAME_VOICE + narrow * (_SAME_ON_A_TELEPHONE - _SAME_VOICE)
        lead = (_cosine(ours, theirs) - needed * trust) / (1 - needed)
        return np.asarray(_SURENESS * lead * trust)

    def print_of(self, moments: np.ndarray) -> VoicePrint | None:
        vector = _direction(moments).astype(np.float32)
        return VoicePrint(vector, float(moments[0, 0]), float(_narrow_share(moments)))

    def _described(self, cuts: list[Cut], samples: Samples, spans: list[HeardSpan]) -> list[Piece]:
        """A piece for each cut, but one that is passed over joins the piece before it."""
        pieces: list[Piece] = []
        waiting = cuts[::-1]
        while waiting:
            this = waiting.pop()
            if not (waiting and _is_steady(pieces, [this, waiting[-1]], spans)):
                pieces.append(self._piece(this, samples, spans))
                continue
            last, following = pieces[-1], self._piece(waiting.pop(), samples, spans)
            if _cosine(last.moments, following.moments) >= _STEADY_COSINE:
                pieces[-1] = replace(last, end=this.end)
            else:
                pieces.append(self._piece(this, samples, spans))
            pieces.append(following)
        return pieces

    def _piece(self, part: Cut, samples: Samples, spans: list[HeardSpan]) -> Piece:
        """Frames with two voices are left out, unless too few others are there."""
        first, end, overlap = part
        frames = samples[(first - self._open_from) * STEP : (end - self._open_from) * STEP]
        frames = frames.reshape(-1, STEP)
        is_alone = overlap < 0.5
        if is_alone.sum() >= _FEWEST_ALONE_FRAMES:
            frames, overlap = frames[is_alone], overlap[is_alone]
        vector = self._embedder.embed(frames.reshape(-1))
        seconds = (1 - _OVERLAP_DISCOUNT * overlap).sum() / FRAMES_A_SECOND
        if vector @ self._embedder.of_noise > _VOICELESS:
            seconds = _VOICELESS_SECONDS
        moments = seconds * np.array([[1, _is_narrow(frames), *vector]])
        return Piece(first, end, moments, seconds_by_voice(first, end, spans))


def _is_steady(pieces: list[Piece], coming: list[Cut], spans: list[HeardSpan]) -> bool:
    """Whether the last pieces are one voice, which the segmenter hears go on in the `coming`."""
    if len(pieces) < _STEADY_PIECES:
        return False
    last = np.array([piece.moments for piece in pieces[-_STEADY_PIECES:]])
    if _cosine(last, last.sum(axis=0) - last).min() < _STEADY_COSINE:
        return False
    heard = seconds_by_voice(pieces[-1].first, coming[-1].end, spans)
    middle = seconds_by_voice(coming[0].first, coming[0].end, spans)
    in_main_voice = middle[np.arange(len(spans)), heard.argmax(axis=1)].sum()
    is_one_voice = heard.max(axis=1).sum() > _STEADY_SHARE * heard.sum()
    return bool(is_one_voice and in_main_voice > _STEADY_SHARE * middle.sum())


def _is_narrow(frames: Samples) -> bool:
    power = np.square(np.abs(np.fft.rfft(frames * np.hanning(STEP)))).sum(axis=0)
    hertz = np.fft.rfftfreq(STEP, 1 / RATE)
    return bool(power[hertz > 4500].sum() < _NARROW_SHARE * power[hertz > 300].sum())


def _narrow_share(moments: np.ndarray) -> np.ndarray:
    return np.asarray(moments[..., 0, 1] / (moments[..., 0, 0] + 1e-9))


def _voice_share(moments: np.ndarray) -> np.ndarray:
    seconds = moments[..., 0, 0]
    return np.asarray(seconds / (seconds + _NOISE_SECONDS))


def _direction(moments: np.ndarray) -> np.ndarray:
    vector = moments[..., 0, 2:]
    return np.asarray(vector / (np.linalg.norm(vector, axis=-1, keepdims=True) + 1e-9))


def _cosine(ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    return np.asarray((_direction(ours) * _direction(theirs)).sum(axis=-1))
