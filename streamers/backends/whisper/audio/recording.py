"""A file or a pipe as audio, on the clock that a player shows."""

import io
import math
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, BinaryIO

import av
import numpy as np

from ....errors import StreamersError
from .samples import BLOCK, RATE, Audio, Resampler, Samples, Warn

_SEEK_MARGIN = 1.0
_GAP_SECONDS = 0.1  # a smaller difference between timestamps and samples is rounding
_RESTART_SECONDS = 6 * 3600  # a longer jump is a new clock, not a silence
_UNKNOWN_WAV_SIZE = 0x7FFF0000  # and above: what writers to a pipe put in the header
_MAX_FAILURES = 1000  # in a row, after which nothing more can be read
# Before version 19, PyAV fails on tags that are not UTF-8 unless told. From 19 the option is gone.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}


class _Pipe:
    """Gives FFmpeg what has arrived, without waiting for a full buffer."""

    def __init__(self, file: BinaryIO) -> None:
        self._read = getattr(file, "read1", file.read)
        self.head = b""
        while len(self.head) < 12 and (more := self._read(12 - len(self.head))):
            self.head += more

    def read(self, size: int = 1 << 16) -> bytes:
        data, self.head = self.head[:size], self.head[size:]
        return data or self._read(size)


class Recording(Audio):
    """A file or a pipe that FFmpeg can read. `track` counts audio tracks from 0."""

    def __init__(
        self,
        source: str | os.PathLike[str] | BinaryIO,
        track: int | None = None,
        pcm_rate: int | None = None,
        live: bool = False,
        name: str | None = None,
    ) -> None:
        self._path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.name = name or str(self._path or "the audio")
        self._block = RATE // 20 if live else BLOCK
        self._piped = False
        self._clock = 0.0  # where the next frame is expected
        self._open_files = ExitStack()
        try:
            self._container = self._open(source, pcm_rate, live)
            self._stream = self._choose(track)
        except (av.FFmpegError, OSError) as error:
            self.close()
            raise self._unreadable(error) from error
        except StreamersError:
            self.close()
            raise
        if self._container.duration and not self._piped:
            self.duration = self._container.duration / av.time_base

    def close(self) -> None:
        self._open_files.close()

    def seek(self, seconds: float) -> float:
        if self._piped or seconds <= _SEEK_MARGIN:
            return 0.0
        origin = (self._container.start_time or 0) / av.time_base
        with suppress(av.FFmpegError):
            self._container.seek(round((origin + seconds - _SEEK_MARGIN) * av.time_base))
            packets = self._container.demux(self._stream)
            for packet in packets:  # this one only tells where the next is, and primes the decoder
                if packet.pts is not None and packet.duration:
                    packet.decode()
                    self._clock = min(
                        seconds, float((packet.pts + packet.duration) * packet.time_base) - origin
                    )
                    return self._clock
        self._container.seek(0)
        return 0.0

    def blocks(self, warn: Warn) -> Iterator[Samples]:
        resampler, failure = Resampler(self.keeps_channels), None
        try:
            yield from self._resampled(resampler, warn)
        except OSError as error:
            failure = error
        resampler.finish()
        yield resampler.take()
        if failure:
            where = f"{self.name} past {self._clock:.1f} s"
            raise StreamersError(f"can't read {where}: {failure.strerror or failure}") from failure
        if (promised := self._promised_seconds()) > self._clock + 1:
            warn(f"the audio is cut off: it ends at {self._clock:.1f} s of {promised:.1f} s")

    def _resampled(self, resampler: Resampler, warn: Warn) -> Iterator[Samples]:
        warned_at = -math.inf
        origin = (self._container.start_time or 0) / av.time_base
        restarts = self._container.format.flags & av.format.Flags.ts_discont.value
        gapless = self._container.format.name == "flac"  # its parser drops damage unasked
        for frame, lost in self._frames(warn):
            origin -= lost or 0
            clock = self._clock
            gap = 0.0 if frame.time is None else frame.time - origin - clock
            if (lost is not None or (gapless and gap > 0.01)) and clock > warned_at + 5:
                warn(f"skipped damaged audio at {(warned_at := clock):.1f} s")
            if gap < -_GAP_SECONDS or gap > (60 if restarts and clock else _RESTART_SECONDS):
                origin += gap
            elif gap > (0.01 if gapless else _GAP_SECONDS):
                yield resampler.take()
                for left in range(round(gap * RATE), 0, -BLOCK):
                    width = (frame.layout.nb_channels,) * self.keeps_channels
                    yield np.zeros((min(left, BLOCK), *width), np.float32)
                self._clock += gap
            self._clock += frame.samples / frame.sample_rate
            resampler.feed(frame)
            if resampler.waiting >= self._block:
                yield resampler.take()

    def _open(self, source: Any, pcm_rate: int | None, live: bool) -> Any:
        options = {"sample_rate": str(pcm_rate)} if pcm_rate else {}
        if isinstance(source, str | os.PathLike):
            if Path(source).is_file():  # the prefix keeps a name such as `a:b.wav` from being a URL
                source = f"file:{Path(source).absolute()}"
            else:
                source = self._open_files.enter_context(io.FileIO(source))
        if not isinstance(source, str) and not source.seekable():
            source = _Pipe(source)
            if not pcm_rate and not live and source.head[4:8] == b"ftyp":  # its index may come last
                source = self._spool(source)
            else:
                self._piped = True
                options["ignore_length"] = "1"  # a piped WAV's header can't know its length
                if live:
                    options |= {"probesize": "8192", "analyzeduration": "100000"}
                    options["max_probe_packets"] = "1"
        container = av.open(source, "r", "s16le" if pcm_rate else None, options, **_LENIENT_TAGS)
        return self._open_files.enter_context(container)

    def _spool(self, pipe: _Pipe) -> BinaryIO:
        file = self._open_files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, file)
        file.seek(0)
        return file

    def _choose(self, track: int | None) -> Any:
        tracks = self._container.streams.audio
        if not tracks:
            raise StreamersError(f"{self.name} has no audio track.")
        if track is None:
            default = av.stream.Disposition.default
            stream = next((each for each in tracks if each.disposition & default), tracks[0])
        elif 0 <= track < len(tracks):
            stream = tracks[track]
        else:
            raise StreamersError(
                f"{self.name} has no audio track {track}. Choose from 0 to {len(tracks) - 1}."
            )
        if stream.codec_context is None:
            raise StreamersError(f"{self.name} has audio in an unknown codec. Convert it to WAV.")
        return stream

    def _unreadable(self, error: Any) -> StreamersError:
        if isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError):
            return StreamersError(f"can't read {self.name}: {error.strerror}. Check the path.")
        return StreamersError(
            f"can't read {self.name} as audio: {error.strerror or error}.\n"
            "Check that it is a whole audio or video file. Raw samples need their rate (--pcm)."
        )

    def _frames(self, warn: Warn) -> Iterator[tuple[Any, float | None]]:
        """Each frame and, if damage came before it, the seconds lost that its timestamp ignores."""
        failure, failures, lost = None, 0, 0.0
        packets = self._container.demux(self._stream)
        while failures < _MAX_FAILURES:
            packet = None
            try:
                if (packet := next(packets, None)) is None:
                    break
                lost += self._junk_seconds(packet)
                for frame in packet.decode():
                    yield frame, lost if failures or lost else None
                    failures, lost = 0, 0.0
            except av.FFmpegError as error:
                if packet is None:  # an error ends the generator, not the file
                    packets = self._container.demux(self._stream)
                    failures += 1
                if packet is None or not _has_tag(packet):
                    failure, failures = error, failures or 1
        if failure and not self._clock:
            raise self._unreadable(failure)
        if failures:
            warn(f"the audio is damaged or cut off from {self._clock:.1f} s on")

    def _junk_seconds(self, packet: Any) -> float:
        """Bare MP3 and AAC have no timestamps. Junk in a packet stands for time, by its size."""
        rate = self._stream.codec_context.bit_rate
        if packet.size < 2000 or self._container.format.name not in ("mp3", "aac"):
            return 0.0
        if not rate or _has_tag(packet):
            return 0.0
        return max(0.0, float(packet.size * 8 / rate - 2 * packet.duration * packet.time_base))

    def _promised_seconds(self) -> float:
        """The length that the file states, or 0 if FFmpeg may have guessed it from the size."""
        stream, kind = self._stream, self._container.format.name
        if kind == "wav" and self._path and self._path.is_file() and stream.codec_context.bit_rate:
            with self._path.open("rb") as file:
                size = int.from_bytes(file.read(8)[4:], "little")
            missing = size - self._path.stat().st_size if size < _UNKNOWN_WAV_SIZE else 0
            return self._clock + float(missing * 8 / stream.codec_context.bit_rate)
        guessed = kind in ("aac", "ac3", "amr", "asf") or (kind == "mp3" and not stream.start_time)
        if guessed or self._piped or not stream.duration:
            return 0.0
        return float(stream.duration * stream.time_base)


def _has_tag(packet: Any) -> bool:
    """Joined MP3 files have the second one's tags in the middle, which is no damage."""
    data = bytes(packet)
    return any(tag in data for tag in (b"ID3\x02", b"ID3\x03", b"ID3\x04")) or data[:3] == b"TAG"
