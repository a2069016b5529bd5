"""A request's audio, whatever its kind."""

import os
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np

from ....errors import StreamersError
from ....requests import TranscriptionRequest
from ...models.names import check_translates
from .microphone import Microphone
from .recording import Recording
from .samples import RATE, Array, Audio, Blocks, Warn


def open_audio(request: TranscriptionRequest) -> Audio:
    source = _opened(request)
    source.keeps_channels = request.channels
    if source.duration is not None and request.start >= source.duration and request.start:
        source.close()
        raise StreamersError(
            f"{request.label} ends at {source.duration:.1f} s, before the start asked for."
        )
    return source


def _opened(request: TranscriptionRequest) -> Audio:
    audio = request.audio
    if audio is None:
        return Microphone(request.microphone)
    if isinstance(audio, Audio):
        return audio
    if isinstance(audio, np.ndarray):
        return Array(audio, request.channels)
    return Recording(audio, request.track, request.pcm_rate, request.live, request.label)


def probe(request: TranscriptionRequest, model: str = "") -> float | None:
    """Raise, before a model is fetched, what is bound to fail. Gives the duration if it is known.

    A pipe can be read only once, and so is left alone.
    """
    if request.task == "translate":
        check_translates(model)
    if getattr(request.audio, "seekable", bool)():
        file: Any = request.audio
        with ExitStack() as stack:
            stack.callback(file.seek, file.tell())
            return stack.enter_context(closing(open_audio(request))).duration
    path = Path(request.audio) if isinstance(request.audio, str | os.PathLike) else None
    if not (request.audio is None or (path and (os.path.isfile(path) or not os.path.exists(path)))):  # noqa: PTH110, PTH113
        return None
    with closing(open_audio(request)) as audio:
        return audio.duration


def blocks_of(source: Audio, start: float, end: float | None, warn: Warn) -> Blocks:
    """From `start` to `end`. The thread that reads the source is the one that closes it."""
    with closing(source):
        at, first, last = (
            round(source.seek(start) * RATE),
            round(start * RATE),
            end and round(end * RATE),
        )
        for block in source.blocks(warn):
            if source.keeps_channels and len(block) and block.shape[1:] in ((), (1,)):
                raise StreamersError(
                    "this audio has one channel. To tell its voices apart, use --speakers."
                )
            if len(part := block[max(0, first - at) : last and last - at]):
                yield part
            if (at := at + len(block)) >= (last or at + 1):
                return
