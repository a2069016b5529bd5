"""Writes each cue as it came in, with its answer in the place of its words."""

from streamers.events import End
from streamers.subtitles import escape_cue_text, wrap_lines

from ...inputs.records.cues import Cue, Cues
from ...inputs.transcripts.turns import Turn
from .form import RecordForm


class CueForm(RecordForm[Cue]):
    """Subtitles are written as UTF-8, since a translation may not fit another encoding."""

    def __init__(self, cues: Cues, mark: str, width: int) -> None:
        self._cues = cues
        self._width = width
        self.head = mark

    def text(self, end: End | None) -> str:
        record = self.record
        if end is None:
            return record.source
        lines = []
        for turn, answer in zip(record.turns, _answers(record, end), strict=True):
            lines.append(turn.opening + self._wrapped(turn, answer) + turn.closing)
        return record.before + self._cues.line_end.join(lines) + record.after

    def tail(self) -> str:
        return self._cues.tail

    def problem(self, end: End) -> str:
        cue = self.record
        if cue.turns and not all(answer.strip() for answer in _answers(cue, end)):
            return "the answer is empty"
        return ""

    def _wrapped(self, turn: Turn, answer: str) -> str:
        format = self._cues.format
        lines = wrap_lines(answer, self._width, turn.label)
        return self._cues.line_end.join(escape_cue_text(line, format) for line in lines)


def _answers(cue: Cue, end: End) -> list[str]:
    """One for each turn. Where there are several, each has a line of the answer."""
    answer = end.answer or ""
    return answer.split("\n") if len(cue.turns) > 1 else [" ".join(answer.splitlines())]
