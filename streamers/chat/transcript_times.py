"""Has a summary of a transcript say when each thing in it was said.

The times are looked up by each sentence's words, in the whole transcript. So they are true ones,
however many rounds of merging lie between the transcript and the summary.
"""

import re
from collections.abc import Iterable, Iterator

from ..clocks import short_clock
from ..documents.passages import passages_of_speech
from ..documents.spoken import speech_in
from ..events import Event, Passage
from .citations import Evidence, SentenceMarker, marked
from .question import Question

_LEAST_SHARE = 0.2  # a summary has many words of its own
_FILE_HEADING = re.compile(r"^File: (.+)\n\n", re.MULTILINE)  # as `attachments.attached` writes it
_CLOCK = r"\d+:\d\d[\d:.,]*"
_TIMES = re.compile(rf"\[(?:[^\[\]]+, )?{_CLOCK}(?:[-–>, to]+{_CLOCK})*\]")


class Transcripts:
    """The transcripts with times that a question's text has, which may be none.

    `piped` is the end of that text, if it is no part of the last file.
    """

    def __init__(self, question: Question, piped: str = "") -> None:
        self._passages: list[Passage] = []
        unnamed, *named = _FILE_HEADING.split(question.text.removesuffix(piped))
        sections = [self._read(unnamed, "-")]
        for name, text in zip(named[::2], named[1::2], strict=True):
            sections.append(f"File: {name}\n\n{self._read(text, name)}")
        sections.append(self._read(piped, "-"))
        self.question = question.about("".join(sections))
        """The question, with each transcript as lines that are far shorter than JSON or cues."""
        self._names_files = len({passage.path for passage in self._passages}) > 1
        self._evidence = Evidence(self._passages, _LEAST_SHARE)

    def with_times(self, events: Iterable[Event]) -> Iterator[Event]:
        """The answer's events, with our times in place of any that the model wrote."""
        if self._passages:
            yield from marked(events, SentenceMarker(self._mark_for, _TIMES))
        else:
            yield from events

    def _read(self, text: str, name: str) -> str:
        speech = speech_in(text, name)
        if speech is None:
            return text
        passages = list(passages_of_speech(speech.chunks, name))
        self._passages += passages
        lines = [f"[{_time(each)}] {_label(each)}{each.text}" for each in passages]
        return "\n".join(filter(None, [speech.notes, *lines])) + "\n\n"

    def _mark_for(self, sentence: str) -> str:
        behind = sorted(self._evidence.behind(sentence), key=lambda each: (each.path, each.start))
        if self._names_files:
            marks = [f" [{each.path}, {_time(each)}]" for each in behind]
        else:
            marks = [f" [{_time(each)}]" for each in behind]
        return "".join(dict.fromkeys(marks))


def _time(passage: Passage) -> str:
    return short_clock(passage.start or 0)


def _label(passage: Passage) -> str:
    return f"{passage.speaker}: " if passage.speaker else ""
