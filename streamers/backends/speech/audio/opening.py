"""Opens a request's audio, whatever its kind, and reads the part that was asked for."""

import os
import threading
from contextlib import ExitStack, closing
from typing import Any

import numpy as np

from ....errors import StreamersError
from ....requests import TranscriptionRequest
from .microphone import Microphone
from .recording import Recording
from .samples import RATE, ArrayAudio, Audio, Blocks, Warn
from .voice import FRAME_SECONDS, SILENT_PEAK, frames

_JUDGED_SECONDS = 30  # of sound. A call may open with an announcement on both sides.
_MOST_DIFFERENCE = 0.003  # of the power, which allows for a lossy codec
_IDENTICAL_CHANNELS = (
    "its channels are identical, so --channels can't tell who is speaking. Use --speakers instead"
)


def open_audio(request: TranscriptionRequest) -> Audio:
    source = _source_of(request)
    source.keeps_channels = request.channels
    if request.start and source.duration is not None and request.start >= source.duration:
        source.close()
        raise StreamersError(
            f"{request.label} ends at {source.duration:.1f} s, before the start asked for."
        )
    return source


def _source_of(request: TranscriptionRequest) -> Audio:
    audio = request.audio
    if audio is None:
        return Microphone(request.microphone)
    if isinstance(audio, Audio):
        return audio
    if isinstance(audio, np.ndarray):
        return ArrayAudio(audio, request.channels)
    return Recording(audio, request.track, request.pcm_rate, request.live, request.label)


def check_audio(request: TranscriptionRequest) -> float | None:
    """Raise if the audio can't be opened. Gives its duration, if that is known.

    A pipe can be read only once, and so is left alone.
    """

    audio: Any = request.audio
    with ExitStack() as afterwards:
        if isinstance(audio, str | os.PathLike):
            if os.path.exists(audio) and not os.path.isfile(audio):  # noqa: PTH110, PTH113
                return None
        elif hasattr(audio, "seekable") and audio.seekable():
            afterwards.callback(audio.seek, audio.tell())
        elif audio is not None:  # None is the microphone
            return None
        with closing(open_audio(request)) as source:
            return source.duration


def blocks_of(source: Audio, start: float, end: float | None, warn: Warn) -> Blocks:
    """The audio from `start` to `end`, in seconds. The source is closed when the reading ends."""
    first = round(start * RATE)
    last = None if end is None else round(end * RATE)
    with closing(source):
        position = round(source.seek(start) * RATE)
        for block in source.blocks(warn):
            has_one_channel = block.ndim == 1 or block.shape[1] == 1
            if source.keeps_channels and len(block) and has_one_channel:
                raise StreamersError(
                    "this audio has one channel. To tell its voices apart, use --speakers."
                )
            stop = None if last is None else last - position
            part = block[max(0, first - position) : stop]
            if len(part):
                yield part
            position += len(block)
            if last is not None and position >= last:
                return


class Excerpt:
    """The part of an open source that a request wants. It sees to it that the source is closed.

    FFmpeg must not be closed during a read, so the thread that reads is the one that closes. If a
    request ends before any thread has begun to read, `close` does it.
    """

    def __init__(self, source: Audio, start: float, end: float | None) -> None:
        self._source = source
        self.start = frames(start) * FRAME_SECONDS
        """Where it starts, in seconds: at the edge of one of the voice detector's frames."""
        self._end = end
        self._claim = threading.Lock()  # taken once, by whoever is to close the source

    @property
    def known_end(self) -> float | None:
        """Where it ends, in seconds, if that is known before it is read."""
        return min(filter(None, (self._source.duration, self._end)), default=None)

    def blocks(self, warn: Warn) -> Blocks:
        if self._claim.acquire(blocking=False):
            blocks = blocks_of(self._source, self.start, self._end, warn)
            yield from _warn_if_identical(blocks, warn) if self._source.keeps_channels else blocks

    def close(self) -> None:
        if self._claim.acquire(blocking=False):
            self._source.close()


def _warn_if_identical(blocks: Blocks, warn: Warn) -> Blocks:
    """Pass on blocks of several channels, and warn once if those open with the same sound."""
    seconds = power = difference = 0.0
    with closing(blocks):
        for block in blocks:
            if seconds < _JUDGED_SECONDS and np.abs(block).max(initial=0) > SILENT_PEAK:
                seconds += len(block) / RATE
                power += float(np.square(block).sum())
                difference += float(np.square(block - block[:, :1]).sum())
                if seconds >= _JUDGED_SECONDS and difference < power * _MOST_DIFFERENCE:
                    warn(_IDENTICAL_CHANNELS)
            yield block
    if seconds < _JUDGED_SECONDS and difference < power * _MOST_DIFFERENCE:
        warn(_IDENTICAL_CHANNELS)
