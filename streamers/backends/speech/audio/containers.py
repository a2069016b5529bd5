"""Opens a file or a stream with FFmpeg, and limits what else FFmpeg may open on its behalf.

Some inputs only point to others: HLS and DASH playlists, concat scripts, SDP descriptions and
QuickTime references. A file that the user names may point to other local files, but never to the
network. An upload or a pipe may point to nothing.
"""

import io
import os
import shutil
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

import av
from av.container import InputContainer

PathOrFile = str | os.PathLike[str] | BinaryIO

# FFmpeg's names for the formats that can hold their own audio.
_COMMON_AUDIO = """
    aa aac aax ac3 ac4 aiff amr amrnb amrwb ape au caf dsf dts dtshd eac3 flac iamf iff loas mlp mp3
    mpc mpc8 ogg oma spdif tak truehd tta w64 wav wv xwma
"""
_COMMON_VIDEO = """
    asf asf_o avi dv flv gxf ivr kux live_flv lxf matroska mov mpeg mpegts mxf nsv nut nuv rm swf ty
    webm wtv
"""
_VOICE_AND_RECORDERS = """
    acm act aea alaw apac aptx aptx_hd avr bit bonk codec2 dfpwm dhav dss epaf g722 g723_1 g726
    g726le g728 g729 gsm hcom hxvs ifv ilbc ircam lc3 luodat lvf mlv mmf msnwctcp mtv mulaw mv mxg
    nistsphere nsp osq pmp pva pvf qcp qoa r3d rka s337m sbc sds sdr2 sdx shn sln smjpeg sox vividas
    vivo voc vqf wavarc wve
"""
_RAW_SAMPLES = """
    daud f32be f32le f64be f64le s16be s16le s24be s24le s32be s32le s8 u16be u16le u24be u24le
    u32be u32le u8 vidc
"""
_GAMES = """
    3dostr 4xm ace adp ads adx afc aix alp apc apm argo_asf argo_brp argo_cvg ast avs bethsoftvid
    bfi bfstm bink binka bmv boa brstm c93 cdxl dcstr derf dsicin dxa ea ea_cdata film_cpk flic fsb
    fwse gdv genh hca hnm idcin ipmovie iss jv kvag laf lmlm4 mca mgsts mm moflex msf mtaf musx mvi
    paf pp_bnk psxstr redspark rl2 roq rpl rsd rso scd sdns sga siff simbiosis_imx smk smush sol
    svag svs thp tiertexseq tmv usm vag vmd vpk wady wc3movie wsaud wsd wsvqa xa xmd xmv xvag yop
"""
_SELF_CONTAINED_FORMATS = (
    _COMMON_AUDIO + _COMMON_VIDEO + _VOICE_AND_RECORDERS + _RAW_SAMPLES + _GAMES
).split()

_NAMED_FILE_LIMITS = {"protocol_whitelist": "file,crypto,data"}
# No protocol is called "none". So even a listed format, such as mov, can open no other input.
_STREAM_LIMITS = {
    "format_whitelist": ",".join(_SELF_CONTAINED_FORMATS),
    "protocol_whitelist": "none",
}
_START_AT_ONCE = {"probesize": "8192", "analyzeduration": "100000", "max_probe_packets": "1"}
# Before version 19, PyAV fails on tags that are not UTF-8 unless told. From 19 the option is gone.
_LENIENT_TAGS: dict[str, Any] = {"metadata_errors": "replace"} if av.__version__ < "19" else {}
_HEADER_BYTES = 12


def is_named_file(source: object) -> bool:
    """Whether `source` is the path of a regular file, and not a pipe or an open file."""
    return isinstance(source, str | os.PathLike) and Path(source).is_file()


def open_container(
    source: PathOrFile, pcm_rate: int | None, live: bool, cleanup: ExitStack
) -> tuple[InputContainer, bool]:
    """The input, and whether it is a pipe, which is read only forwards and has no known length.

    It has raw samples if there is a `pcm_rate`. `cleanup` closes what this opens.
    """

    def open_with(target: Any, options: dict[str, str]) -> InputContainer:
        forced_format = None
        if pcm_rate:
            forced_format = "s16le"
            options = options | {"sample_rate": str(pcm_rate)}
        container: InputContainer = av.open(target, "r", forced_format, options, **_LENIENT_TAGS)
        return cleanup.enter_context(container)

    if not isinstance(source, str | os.PathLike):
        file = source
    elif is_named_file(source):
        # The prefix keeps a name such as `a:b.wav` from being taken for a URL.
        return open_with(f"file:{Path(source).absolute()}", _NAMED_FILE_LIMITS), False
    else:
        file = cleanup.enter_context(io.FileIO(source))
    if file.seekable():
        return open_with(file, _STREAM_LIMITS), False

    pipe = _Pipe(file)
    if pipe.is_mp4 and not pcm_rate and not live:  # its index may come last
        copy = cleanup.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        shutil.copyfileobj(pipe, copy)
        copy.seek(0)
        return open_with(copy, _STREAM_LIMITS), False
    options = _STREAM_LIMITS | {"ignore_length": "1"}  # a piped WAV's header can't know its length
    if live:
        options |= _START_AT_ONCE
    return open_with(pipe, options), True


class _Pipe:
    """Gives FFmpeg what has arrived, without waiting for a full buffer."""

    def __init__(self, file: BinaryIO) -> None:
        self._read = getattr(file, "read1", file.read)
        self._header = b""
        while len(self._header) < _HEADER_BYTES:
            more = self._read(_HEADER_BYTES - len(self._header))
            if not more:
                break
            self._header += more
        self.is_mp4 = self._header[4:8] == b"ftyp"

    def read(self, size: int = 1 << 16) -> bytes:
        if not self._header:
            return self._read(size)
        data, self._header = self._header[:size], self._header[size:]
        return data
