"""Makes a record of each cue of SRT and WebVTT, whose prompts have only its words."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import cast

from ..errors import StreamersError, UsageError
from ..events import End
from ..requests import GenerationRequest
from ..subtitles import escape_cue_text, wrap_lines
from ..transcripts.cues import CueReader, Format, WrittenCue
from ..transcripts.turns import Turn, has_doubtful_label, labelled_speakers, turns_of
from .form import Form, OutputLayout, Records
from .source import Record, line_end_of

_CUES_BEFORE = 3
# In a pipe, a label is judged by this many cues, of which a few may be waited for.
_CUES_REMEMBERED = 50
_CUES_AWAITED = 3


@dataclass(frozen=True)
class CueRecord(Record):
    """One subtitle. Its `source` is `before`, then its text, then `after`."""

    before: str
    after: str
    turns: list[Turn]


class CueRecords(Records[CueRecord]):
    """The cues of a subtitle file."""

    unit = "cue"

    def _open(self, format: str) -> None:
        self.template.check(["text", "before"])
        if self.prompt and not self.template.found_in(["text"]):
            raise UsageError("the prompt must name {text}, which is the words of a cue.")
        self._said: deque[str] = deque(maxlen=_CUES_BEFORE)
        self._speakers: set[str] = set()
        self._rewind(cast(Format, format))
        if self.source.is_file:
            self._speakers = labelled_speakers((cue.text for cue in self._written()), self.format)
            self._rewind(cast(Format, format))

    @property
    def format(self) -> Format:
        return self._reader.format

    @property
    def tail(self) -> str:
        """What follows the last cue. It is known only at the end."""
        return self._reader.tail

    def __iter__(self) -> Iterator[CueRecord]:
        return map(self._cue, self._written() if self.source.is_file else self._from_pipe())

    def form(self, request: GenerationRequest, layout: OutputLayout) -> Form[CueRecord]:
        return _CueForm(self, layout.line_width)

    def _rewind(self, format: Format) -> None:
        source = self.source
        lines = source.whole_lines(source.blocks())
        first = next(lines, "")
        if "\0" in first:
            source.check(first, source.name)
        self.line_end = line_end_of(first)
        self._reader = CueReader(chain([first], lines), format)

    def _written(self) -> Iterator[WrittenCue]:
        try:
            yield from self._reader
        except ValueError as error:
            raise StreamersError(
                f"{self.source.name} is not {self.format.upper()}: {error}.\n"
                "A cue starts with a line such as 00:00:01,000 --> 00:00:02,500."
            ) from None

    def _from_pipe(self) -> Iterator[WrittenCue]:
        """Learns who speaks as the cues come. Only one that may have a new label has to wait."""
        recent: deque[str] = deque(maxlen=_CUES_REMEMBERED)
        waiting: deque[WrittenCue] = deque()
        for cue in self._written():
            recent.append(cue.text)
            waiting.append(cue)
            if len(recent) > 1 and any(map(self._is_in_doubt, waiting)):
                self._speakers |= labelled_speakers(recent, self.format)
            while waiting and (len(waiting) > _CUES_AWAITED or not self._is_in_doubt(waiting[0])):
                yield waiting.popleft()
        if waiting:
            self._speakers |= labelled_speakers(recent, self.format)
        yield from waiting

    def _is_in_doubt(self, cue: WrittenCue) -> bool:
        return has_doubtful_label(cue.text, self.format, self._speakers)

    def _cue(self, cue: WrittenCue) -> CueRecord:
        turns = [turn for turn in turns_of(cue.text, self.format, self._speakers) if turn.lines]
        prompts: list[str | StreamersError] = []
        said: list[str] = []
        if problem := self.source.problem(cue.text):
            prompts.append(StreamersError(problem))
        elif not turns:
            prompts.append("")
        else:
            for turn in turns:
                words = re.sub(r"[ \t]+", " ", " ".join(turn.lines))
                context = "\n".join([*self._said, *said])
                prompts.append(self.template.fill({"text": words, "before": context}))
                said.append(words)
            self._said.append("\n".join(said))
        source, fields = cue.before + cue.text + cue.after, {"text": "\n".join(said)}
        return CueRecord(source, fields, prompts, cue.before, cue.after, turns)


class _CueForm(Form[CueRecord]):
    """Subtitles are written as UTF-8, since a translation may not fit another encoding."""

    def __init__(self, cues: CueRecords, width: int) -> None:
        self._cues = cues
        self._width = width
        self.head = cues.source.mark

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


def _answers(cue: CueRecord, end: End) -> list[str]:
    """One for each turn. Where there are several, each has a line of the answer."""
    answer = end.answer or ""
    return answer.split("\n") if len(cue.turns) > 1 else [" ".join(answer.splitlines())]
