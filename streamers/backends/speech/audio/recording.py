"""Decodes a file or a pipe into samples, on the clock that a player shows."""

import errno
import math
import os
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import av

from ....errors import StreamersError
from .containers import PathOrFile, is_named_file, open_container
from .samples import BLOCK, RATE, Audio, Resampler, Samples, Warn, silence

_LIVE_BLOCK = RATE // 20
_SEEK_MARGIN_SECONDS = 1.0
_ROUNDING_SECONDS = 0.1  # a smaller difference between timestamps and samples is no gap
_FLAC_ROUNDING_SECONDS = 0.01
# A longer jump in the timestamps is a new clock, not a silence.
_NEW_CLOCK_SECONDS = 6 * 3600
_NEW_BROADCAST_CLOCK_SECONDS = 60  # in formats whose clocks are known to restart
_SECONDS_BETWEEN_WARNINGS = 5
_UNKNOWN_WAV_SIZE = 0x7FFF0000  # and above: what writers to a pipe put in the header
_MAX_FAILURES = 1000  # in a row, after which nothing more can be read
_JUNK_BYTES = 2000  # no packet of MP3 or AAC is this large by itself


@dataclass(frozen=True)
class _Decoded:
    """A decoded frame, and the damage that came just before it."""

    frame: av.AudioFrame
    follows_damage: bool
    lost_seconds: float
    """The time that the damage took, where the frame's timestamp ignores it."""


class Recording(Audio):
    """A file or a pipe that FFmpeg can read. `track` counts audio tracks from 0."""

    def __init__(
        self,
        source: PathOrFile,
        track: int | None = None,
        pcm_rate: int | None = None,
        live: bool = False,
        name: str | None = None,
    ) -> None:
        is_path = isinstance(source, str | os.PathLike)
        self.name = name or (str(source) if is_path else "the audio")
        self._source = source
        self._block_size = _LIVE_BLOCK if live else BLOCK
        self._clock = 0.0  # where the next frame is expected
        with ExitStack() as cleanup:
            try:
                self._missing_wav_bytes = _missing_wav_bytes(source)
                self._container, self._is_pipe = open_container(source, pcm_rate, live, cleanup)
            except (av.FFmpegError, OSError) as error:
                raise self._unreadable(error) from error
            self._stream = self._choose_track(track)
            self._cleanup = cleanup.pop_all()
        if self._container.duration and not self._is_pipe:
            self.duration = self._container.duration / av.time_base

    def close(self) -> None:
        self._cleanup.close()

    def seek(self, seconds: float) -> float:
        if self._is_pipe or seconds <= _SEEK_MARGIN_SECONDS:
            return 0.0
        origin = self._first_timestamp()
        with suppress(av.FFmpegError):
            self._container.seek(round((origin + seconds - _SEEK_MARGIN_SECONDS) * av.time_base))
            for packet in self._container.demux(self._stream):
                if packet.pts is not None and packet.duration:
                    # This packet only tells where the next one is, and primes the decoder.
                    packet.decode()
                    packet_end = float((packet.pts + packet.duration) * packet.time_base)
                    self._clock = min(seconds, packet_end - origin)
                    return self._clock
        self._container.seek(0)
        return 0.0

    def blocks(self, warn: Warn) -> Iterator[Samples]:
        resampler = Resampler(self.keeps_channels)
        failure = None
        try:
            yield from self._resampled(resampler, warn)
        except OSError as error:
            failure = error
        resampler.finish()
        yield resampler.take()
        if failure:
            where = f"{self.name} past {self._clock:.1f} s"
            raise StreamersError(f"can't read {where}: {failure.strerror or failure}") from failure
        promised = self._promised_seconds()
        if promised > self._clock + 1:
            warn(f"the audio is cut off: it ends at {self._clock:.1f} s of {promised:.1f} s")

    def _resampled(self, resampler: Resampler, warn: Warn) -> Iterator[Samples]:
        """The blocks, with silence wherever the timestamps skip ahead."""
        # FLAC has no gaps, so one means damage, which its parser drops without an error.
        is_flac = self._container.format.name == "flac"
        rounding = _FLAC_ROUNDING_SECONDS if is_flac else _ROUNDING_SECONDS
        origin = self._first_timestamp()
        warned_at = -math.inf
        for decoded in self._frames(warn):
            frame = decoded.frame
            origin -= decoded.lost_seconds
            gap = 0.0 if frame.time is None else frame.time - origin - self._clock
            is_damage = decoded.follows_damage or (is_flac and gap > rounding)
            if is_damage and self._clock > warned_at + _SECONDS_BETWEEN_WARNINGS:
                warned_at = self._clock
                warn(f"skipped damaged audio at {self._clock:.1f} s")
            if self._is_new_clock(gap):
                origin += gap
            elif gap > rounding:
                yield resampler.take()
                channels = frame.layout.nb_channels if self.keeps_channels else None
                for left in range(round(gap * RATE), 0, -BLOCK):
                    yield silence(min(left, BLOCK), channels)
                self._clock += gap
            self._clock += frame.samples / frame.sample_rate
            resampler.feed(frame)
            if resampler.waiting >= self._block_size:
                yield resampler.take()

    def _first_timestamp(self) -> float:
        return (self._container.start_time or 0) / av.time_base

    def _is_new_clock(self, gap: float) -> bool:
        if gap < -_ROUNDING_SECONDS:
            return True
        flags: Any = self._container.format.flags  # an int, whatever its annotation says
        may_restart = flags & av.format.Flags.ts_discont.value
        if may_restart and self._clock > 0:
            return gap > _NEW_BROADCAST_CLOCK_SECONDS
        return gap > _NEW_CLOCK_SECONDS

    def _choose_track(self, track: int | None) -> Any:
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

    def _unreadable(self, error: av.FFmpegError | OSError) -> StreamersError:
        if isinstance(error, FileNotFoundError | IsADirectoryError | PermissionError):
            return StreamersError(f"can't read {self.name}: {error.strerror}. Check the path.")
        reason = error.strerror or error
        advice = "Raw samples need their rate (--pcm)."
        if error.errno == errno.EINVAL and not is_named_file(self._source):  # an unlisted format
            reason = "it is not a format that holds its own sound"
            advice = "A playlist can't be piped or uploaded."
        return StreamersError(
            f"can't read {self.name} as audio: {reason}.\n"
            f"Check that it is a whole audio or video file. {advice}"
        )

    def _frames(self, warn: Warn) -> Iterator[_Decoded]:
        """Every frame that can be decoded. Damaged packets are passed over."""
        last_error = None
        failures = 0  # since the last good frame
        lost_seconds = 0.0
        packets = self._container.demux(self._stream)
        while failures < _MAX_FAILURES:
            try:
                packet = next(packets)
            except StopIteration:
                break
            except av.FFmpegError as error:  # it ends the iterator, but not the file
                packets = self._container.demux(self._stream)
                last_error = error
                failures += 1
                continue
            lost_seconds += self._junk_seconds(packet)
            try:
                frames = packet.decode()
            except av.FFmpegError as error:
                if not _has_tag(packet):
                    last_error = error
                    failures = max(failures, 1)  # bad packets don't count towards giving up
                continue
            for frame in frames:
                yield _Decoded(frame, failures > 0 or lost_seconds > 0, lost_seconds)
                failures = 0
                lost_seconds = 0.0
        if last_error and not self._clock:
            raise self._unreadable(last_error)
        if failures:
            warn(f"the audio is damaged or cut off from {self._clock:.1f} s on")

    def _junk_seconds(self, packet: Any) -> float:
        """Bare MP3 and AAC have no timestamps. Junk in a packet stands for time, by its size."""
        bit_rate = self._stream.codec_context.bit_rate
        if packet.size < _JUNK_BYTES or self._container.format.name not in ("mp3", "aac"):
            return 0.0
        if not bit_rate or _has_tag(packet):
            return 0.0
        return max(0.0, float(packet.size * 8 / bit_rate - 2 * packet.duration * packet.time_base))

    def _promised_seconds(self) -> float:
        """The length that the file states, or 0 if FFmpeg may have guessed it from the size."""
        stream = self._stream
        kind = self._container.format.name
        bit_rate = stream.codec_context.bit_rate
        if kind == "wav" and bit_rate and self._missing_wav_bytes is not None:
            return self._clock + float(self._missing_wav_bytes * 8 / bit_rate)
        guessed = kind in ("aac", "ac3", "amr", "asf") or (kind == "mp3" and not stream.start_time)
        if guessed or self._is_pipe or not stream.duration:
            return 0.0
        return float(stream.duration * stream.time_base)


def _missing_wav_bytes(source: PathOrFile) -> int | None:
    """How much shorter the source is than its header says, if it is WAV. None for a pipe."""
    if isinstance(source, str | os.PathLike):
        if not Path(source).is_file():
            return None
        with Path(source).open("rb") as file:
            return _missing_wav_bytes(file)
    if not source.seekable():
        return None
    position = source.tell()
    stated_size = int.from_bytes(source.read(8)[4:], "little")
    source.seek(0, os.SEEK_END)
    size = source.tell() - position
    source.seek(position)
    return stated_size - size if stated_size < _UNKNOWN_WAV_SIZE else 0


def _has_tag(packet: Any) -> bool:
    """Joined MP3 files have the second one's tags in the middle, which is no damage."""
    data = bytes(packet)
    return any(tag in data for tag in (b"ID3\x02", b"ID3\x03", b"ID3\x04")) or data[:3] == b"TAG"
