"""Records from a microphone, through PortAudio."""

import sys
from collections.abc import Iterator
from queue import Empty, SimpleQueue
from typing import Any

import av
import numpy as np

from ....errors import StreamersError
from .samples import RATE, Audio, Resampler, Samples, Warn, silence
from .voice import SILENT_PEAK

_BLOCKS_A_SECOND = 20
_MAX_WAITING_BLOCKS = _BLOCKS_A_SECOND * 600  # ten minutes
_STOPPED_SECONDS = 5  # without a block, after which the device is taken to be gone
_FLAT_SECONDS = 5  # of a flat signal, after which it is taken to be muted
_PORTAUDIO = {"darwin": "brew install portaudio"}.get(sys.platform, "apt install libportaudio2")


def _sounddevice() -> Any:
    try:
        import sounddevice
    except ImportError:
        raise StreamersError("a microphone needs sounddevice: pip install sounddevice") from None
    except OSError:
        raise StreamersError(f"a microphone needs PortAudio: {_PORTAUDIO}") from None
    return sounddevice


def microphones() -> list[str]:
    """The number and the name of each device that can record."""
    devices = _sounddevice().query_devices()
    return [f"{each['index']}: {each['name']}" for each in devices if each["max_input_channels"]]


class Microphone(Audio):
    """A microphone, which records once it is read. `name` is a part of its name, or its number."""

    def __init__(self, name: str | None = None) -> None:
        sounddevice = _sounddevice()
        self._heard: SimpleQueue[tuple[Samples, int]] = SimpleQueue()
        self._dropped = 0  # frames since the last block that was kept
        chosen = int(name) if name and name.isdecimal() else name
        try:
            device = sounddevice.query_devices(chosen, "input")
            self._rate = int(device["default_samplerate"])
            self._stream = sounddevice.InputStream(
                self._rate,
                self._rate // _BLOCKS_A_SECOND,
                device["index"],
                min(2, device["max_input_channels"]),
                "float32",
                callback=self._on_block,
            )
        except (ValueError, sounddevice.PortAudioError) as error:
            which = f"the microphone {name!r}" if name else "a microphone"
            reason = str(error).split("\n")[0].rstrip(".:")
            raise StreamersError(
                f"can't open {which}: {reason}.\nConnect one, or choose from: streamgen info"
            ) from error

    def blocks(self, warn: Warn) -> Iterator[Samples]:
        resampler = Resampler(self.keeps_channels)
        flat_seconds = 0.0
        self._stream.start()
        while True:
            try:
                block, dropped = self._heard.get(timeout=_STOPPED_SECONDS)
            except Empty:
                raise StreamersError(
                    "the microphone stopped. Check that it is connected."
                ) from None
            if dropped:
                warn("some of the microphone's audio was dropped, as it was not read in time")
                channels = block.shape[1] if self.keeps_channels else None
                yield silence(dropped * RATE // self._rate, channels)  # so that the clock holds
            has_warned = flat_seconds >= _FLAT_SECONDS
            if np.ptp(block) < SILENT_PEAK:
                flat_seconds += len(block) / self._rate
            else:
                flat_seconds = 0.0
            if flat_seconds >= _FLAT_SECONDS and not has_warned:
                warn("the microphone is silent. Check that it is not muted, and may be used")
            layout = "mono" if block.shape[1] == 1 else "stereo"
            frame = av.AudioFrame.from_ndarray(block.reshape(1, -1), "flt", layout)
            frame.sample_rate = self._rate
            resampler.feed(frame)
            yield resampler.take()

    def close(self) -> None:
        self._stream.close()

    def _on_block(self, block: Samples, frames: int, time: object, status: Any) -> None:
        if self._heard.qsize() < _MAX_WAITING_BLOCKS:
            if status.input_overflow:  # PortAudio lost some too, but does not say how much
                self._dropped += 1
            self._heard.put((block.copy(), self._dropped))
            self._dropped = 0
        else:
            self._dropped += frames
