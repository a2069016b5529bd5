"""Writes cues as SRT and WebVTT, laid out as openai/whisper does."""

import re
from collections.abc import Iterable
from typing import Literal

from ..chunk import Chunk
from ..clocks import clock
from ..events import ChunkEnd
from .cues import Cue, Cues
from .units import CueRules

WORD_JOINER = "\u2060"
"""It is invisible, and keeps speech from being read as markup or as a speaker's label."""
# SRT has no escapes for a tag, an override or an arrow.
_SRT_MARKUP = re.compile(r"<(?=\S)|\{(?=\\|\w:)|--(?=>)|&(?=#?\w+;)|\\(?=[Nnh])")
_LIKE_A_LABEL = re.compile(r"\S:(\s|$)")
_VTT_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


class Subtitles:
    """Makes a subtitle file piece by piece.

    Each method gives the text that is ready. Write `header` first, and `finish()` last.
    """

    def __init__(
        self, format: Literal["srt", "vtt"] = "srt", rules: CueRules | None = None
    ) -> None:
        if format not in ("srt", "vtt"):
            raise ValueError(f"format must be 'srt' or 'vtt', not {format!r}")
        self.header = "WEBVTT\n\n" if format == "vtt" else ""
        self._rules = rules or CueRules()
        self._cues = Cues(rules, labelled=format == "srt")
        self._text_of = self._vtt if format == "vtt" else self._srt
        self._number = 0
        self._speaker: str | None = None  # of the last cue

    def feed(self, chunk: Chunk | ChunkEnd) -> str:
        return "".join(map(self._text_of, self._cues.feed(chunk)))

    def reach(self, seconds: float) -> str:
        """Learn that no more words will start before `seconds`."""
        return "".join(map(self._text_of, self._cues.reach(seconds)))

    def finish(self) -> str:
        return "".join(map(self._text_of, self._cues.finish()))

    def _srt(self, cue: Cue) -> str:
        self._number += 1
        start, end = (clock(each, hours=True, point=",") for each in (cue.start, cue.end))
        return f"{self._number}\n{start} --> {end}\n{self._text(cue, 'srt')}\n\n"

    def _vtt(self, cue: Cue) -> str:
        voice = ""
        if cue.speaker and self._rules.names_speaker(cue.speaker != self._speaker):
            voice = f"<v {escape_cue_text(cue.speaker, 'vtt')}>"
        self._speaker = cue.speaker
        return f"{clock(cue.start)} --> {clock(cue.end)}\n{voice}{self._text(cue, 'vtt')}\n\n"

    def _text(self, cue: Cue, format: Literal["srt", "vtt"]) -> str:
        """Where people take turns, a line such as `Paris: A city` would be read as a new turn."""
        text = _marked_up(cue, format)
        is_labelled = self._rules.speaker_labels != "never"
        if not cue.speaker or (format == "vtt" and is_labelled):  # voice tags leave no doubt
            return text
        lines = text.split("\n")
        for at, line in enumerate(cue.lines):
            has_label = at == 0 and is_labelled and line.startswith(f"{cue.speaker}: ")
            if _LIKE_A_LABEL.search(line) and not has_label:
                lines[at] = WORD_JOINER + lines[at]
        return "\n".join(lines)


def escape_cue_text(text: str, format: Literal["srt", "vtt"]) -> str:
    """`text` as a cue must have it, so that a player takes none of it for markup."""
    if format == "vtt":
        return text.translate(_VTT_ESCAPES)
    return _SRT_MARKUP.sub(rf"\g<0>{WORD_JOINER}", text)


def _marked_up(cue: Cue, format: Literal["srt", "vtt"]) -> str:
    text = "\n".join(cue.lines)
    if not cue.highlight:
        return escape_cue_text(text, format)
    start, end = cue.highlight
    before, word, after = (
        escape_cue_text(part, format) for part in (text[:start], text[start:end], text[end:])
    )
    return f"{before}<u>{word}</u>{after}"


def subtitles(
    chunks: Iterable[Chunk | ChunkEnd],
    format: Literal["srt", "vtt"] = "srt",
    rules: CueRules | None = None,
) -> str:
    """Make a whole file. Cues are timed best from chunks that have their words."""
    writer = Subtitles(format, rules)
    return writer.header + "".join(map(writer.feed, chunks)) + writer.finish()
