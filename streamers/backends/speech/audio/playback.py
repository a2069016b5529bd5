"""Tells whether browsers play a recording on its transcript's clock, and copies one to MP4.

They guess where a time lies in an MP3 of variable bit rate, and how long bare AAC is. They count
from zero where a recording's timestamps start later, and many formats they don't play at all.
"""

import heapq
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

import av

from ....errors import StreamersError
from .containers import open_container
from .recording import Recording
from .samples import RATE

_TOLERANCE_SECONDS = 0.1
_JUNK_BYTES = 2000  # no packet of bare MP3 or AAC is this large by itself
_MP3_FRAME_BYTES = 1500  # at most
_BIT_RATE = 48_000  # of sound that has to be encoded again

_MP4_SOUND = {"aac", "flac", "mp3", "opus"}
_MP4_PICTURES = {"av1", "h264", "hevc", "vp9"}
_PCM = {"pcm_u8", "pcm_s16le", "pcm_s24le", "pcm_s32le", "pcm_f32le", "pcm_alaw", "pcm_mulaw"}
# The codecs that play in each container, by the first of FFmpeg's names for it.
_PLAYED = {
    "flac": {"flac"},
    "matroska": {*_MP4_SOUND, *_PCM, "vorbis"},
    "mov": {*_MP4_SOUND, "pcm_s16le", "pcm_s16be", "pcm_s24le"},
    "mp3": {"mp3"},
    "ogg": {"flac", "opus", "vorbis"},
    "wav": _PCM,
}


@dataclass(frozen=True)
class Playback:
    """How browsers play a file."""

    is_exact: bool
    has_picture: bool
    """Whether it has one that they may show. Cover art is none."""
    duration: float | None
    """None unless it is exact, since the file may only let it be guessed."""


@dataclass(frozen=True)
class _Source:
    """An open file, with the streams that a page should play."""

    container: Any
    sound: Any
    is_first_track: bool
    picture: Any

    @property
    def format(self) -> str:
        return str(self.container.format.name.partition(",")[0])

    @property
    def origin(self) -> float:
        """The timestamp, in seconds, from which a transcript counts."""
        return float((self.container.start_time or 0) / av.time_base)

    def packets(self, stream: Any) -> Iterator[Any]:
        return (packet for packet in self.container.demux(stream) if packet.size)


def playback_of(path: Path, track: int | None = None) -> Playback | None:
    """None if it is no recording that has this track."""
    try:
        with _opened(path, track) as source:
            is_exact = _is_exact(source, path)
            duration = source.container.duration / av.time_base if is_exact else None
            return Playback(is_exact, source.picture is not None, duration)
    except (av.FFmpegError, OSError, StreamersError):
        return None


def write_playable_copy(
    path: Path, track: int | None, target: Path, check: Callable[[], object]
) -> None:
    """Write it to `target` as MP4, in the best way that works. `check` may raise to stop that.

    The sound is encoded again only if it must be. The picture never is, and may be left out.
    """
    failure = None
    try:
        with _opened(path, track) as source:
            picture_choices = [True, False] if source.picture else [False]
            sound_choices = [True, False] if _can_keep_sound(source) else [False]
    except av.FFmpegError as error:
        raise StreamersError(str(error.strerror)) from error
    for keeps_picture, keeps_sound in product(picture_choices, sound_choices):
        try:
            return _write(path, track, target, keeps_picture, keeps_sound, check)
        except OSError:  # such as a full disk, which no other way would mend
            raise
        except (av.FFmpegError, ValueError) as error:
            failure = error
    raise StreamersError(str(failure))


@contextmanager
def _opened(path: Path, track: int | None) -> Iterator[_Source]:
    with ExitStack() as cleanup:
        container, _ = open_container(path, None, False, cleanup)
        tracks = container.streams.audio
        flags = av.stream.Disposition
        defaults = (at for at, each in enumerate(tracks) if each.disposition & flags.default)
        default = next(defaults, 0)
        chosen = default if track is None else track
        if chosen >= len(tracks):
            raise StreamersError(f"{path} has no audio track {chosen}.")
        pictures = (
            stream
            for stream in container.streams.video
            if _codec(stream) in (*_MP4_PICTURES, "vp8")
            and not stream.disposition & flags.attached_pic
        )
        yield _Source(container, tracks[chosen], chosen == default == 0, next(pictures, None))


def _codec(stream: Any) -> str | None:
    return str(stream.codec_context.codec.canonical_name) if stream.codec_context else None


def _is_exact(source: _Source, path: Path) -> bool:
    if _codec(source.sound) not in _PLAYED.get(source.format, ()):
        return False
    if not (source.is_first_track and source.container.duration):
        return False
    if source.format == "mp3":
        return _has_even_pace(source, path)
    return source.origin <= _TOLERANCE_SECONDS


def _has_even_pace(source: _Source, path: Path) -> bool:
    """Whether each time of an MP3 lies as far through its bytes as through its length.

    A browser takes it to, unless the file has a Xing table, which is too coarse.
    """
    first = next(source.packets(source.sound), None)
    if first is None:
        return False
    with path.open("rb") as file:
        file.seek(max(0, first.pos - _MP3_FRAME_BYTES))
        if b"Xing" in file.read(min(first.pos, _MP3_FRAME_BYTES)):
            return False
    seconds_a_byte = source.container.duration / av.time_base / (source.container.size - first.pos)
    seconds_a_tick = float(first.time_base)
    tolerance = _TOLERANCE_SECONDS + 2 * source.origin  # the length lacks the encoder's padding
    return all(
        abs((packet.pos - first.pos) * seconds_a_byte - packet.pts * seconds_a_tick) <= tolerance
        for packet in source.packets(source.sound)
    )


def _can_keep_sound(source: _Source) -> bool:
    """Whether MP4 holds its codec, and its packets follow each other with no gap or damage."""
    if _codec(source.sound) not in _MP4_SOUND:
        return False
    is_bare = source.format in ("aac", "mp3")
    seconds_a_tick = float(source.sound.time_base)
    expected = source.origin
    for number, packet in enumerate(source.packets(source.sound)):
        if packet.pts is None or (is_bare and packet.size >= _JUNK_BYTES):
            return False
        lateness = packet.pts * seconds_a_tick - expected
        is_lead_in = number == 0 and lateness < 0  # which primes the decoder
        if abs(lateness) > _TOLERANCE_SECONDS and not is_lead_in:
            return False
        expected = (packet.pts + (packet.duration or 0)) * seconds_a_tick
    return True


def _write(
    path: Path,
    track: int | None,
    target: Path,
    keeps_picture: bool,
    keeps_sound: bool,
    check: Callable[[], object],
) -> None:
    with ExitStack() as stack:
        output = stack.enter_context(av.open(f"file:{target.absolute()}", "w", "mp4"))
        streams = []
        if keeps_picture:
            source = stack.enter_context(_opened(path, track))
            streams.append(_kept(source, source.picture, output))
        if keeps_sound:
            source = stack.enter_context(_opened(path, track))
            streams.append(_kept(source, source.sound, output))
        else:
            streams.append(_encoded(stack.enter_context(closing(Recording(path, track))), output))
        for packet in heapq.merge(*streams, key=lambda each: (each.dts or 0) * each.time_base):
            check()
            output.mux(packet)


def _kept(source: _Source, stream: Any, output: Any) -> Iterator[Any]:
    """Add a stream like this one to `output`, and give its packets on the transcript's clock."""
    copy = output.add_stream_from_template(stream, opaque=True)
    shift = round(source.origin / stream.time_base)

    def moved(packet: Any) -> Any:
        if packet.pts is None:
            raise ValueError("it has no timestamps")
        packet.pts -= shift
        if packet.dts is not None:
            packet.dts -= shift
        packet.stream = copy
        return packet

    return map(moved, source.packets(stream))


def _encoded(recording: Recording, output: Any) -> Iterator[Any]:
    """Add a stream to `output`, and give its packets: the sound as a recognizer hears it."""
    stream = output.add_stream("aac", RATE, {"aac_coder": "fast"}, layout="mono")
    stream.bit_rate = _BIT_RATE

    def packets() -> Iterator[Any]:
        position = 0
        for block in filter(len, recording.blocks(warn=lambda message: None)):
            frame = av.AudioFrame.from_ndarray(block[None], "fltp", "mono")
            frame.sample_rate, frame.pts = RATE, position
            position += len(block)
            yield from stream.encode(frame)
        yield from stream.encode(None)

    return packets()
