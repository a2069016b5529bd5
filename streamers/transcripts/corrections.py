"""Corrects a transcript's events as they pass: names, fillers, and words from a glossary."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

from ..events import (
    ChunkEnd,
    ChunkStart,
    End,
    Error,
    Event,
    Gap,
    Heading,
    Notice,
    Partial,
    Progress,
    Text,
)
from ..languages import language_code
from .alignment import retimed
from .cleaning import Cleaner, LanguageFollower
from .glossary import PhraseReplacer
from .mending import CHUNK_BREAK, CHUNK_JOIN, DELETED, DELETED_CAPITAL

_ChunkEvent = TypeVar("_ChunkEvent", bound=ChunkStart | ChunkEnd)

_LONGEST_PAUSE_SECONDS = 5  # within a phrase
# Live text waits for the rest of a phrase for this many steps, and this much audio if any comes.
_SILENT_SECONDS = 3
_SILENT_STEPS = 5
_WITHOUT_MARKS = str.maketrans(
    dict.fromkeys([CHUNK_BREAK, CHUNK_JOIN, DELETED, DELETED_CAPITAL], " ")
)


@dataclass(frozen=True)
class Corrections:
    """The new name for each speaker's label, and the right text for each wrong phrase."""

    names: Mapping[str, str]
    glossary: Mapping[str, str]
    clean: bool = False
    language: str | None = None
    """The language to clean in, if not the one that the events name."""

    def applied_to(
        self, events: Iterable[Event], label: str, live: bool = False
    ) -> Iterable[Event]:
        """Names come first, since a phrase may run on between two labels that are merged."""
        if self.names:
            events = _renamed(events, self.names, label)
        if self.clean:
            events = cleaned(events, self.language, label=label, live=live)
        if self.glossary:
            events = replaced(events, self.glossary, live)
        return events


def _renamed(events: Iterable[Event], names: Mapping[str, str], label: str) -> Iterator[Event]:
    """`names` has the new name for each old one, in any letter case.

    All change at once, so two can be swapped. One that nobody has gets a warning about `label`.
    """
    new_names = {old.casefold(): new for old, new in names.items()}
    heard: dict[str, str] = {}
    for event in events:
        if isinstance(event, ChunkStart | ChunkEnd) and event.speaker:
            heard[event.speaker.casefold()] = event.speaker
            if name := new_names.get(event.speaker.casefold()):
                event = spoken_by(event, name)
        elif isinstance(event, End) and event.finish_reason == "stop" and heard:
            unknown = [repr(old) for old in names if old.casefold() not in heard]
            if unknown:
                yield Notice(
                    f"{label}: renaming found no {' and no '.join(unknown)}. "
                    f"The speakers are {', '.join(heard.values())}",
                    index=event.index,
                )
        yield event


def spoken_by(event: _ChunkEvent, speaker: str) -> _ChunkEvent:
    if isinstance(event, ChunkEnd) and event.words:
        words = tuple(replace(word, speaker=speaker) for word in event.words)
        return replace(event, speaker=speaker, words=words)
    return replace(event, speaker=speaker)


def replaced(events: Iterable[Event], glossary: Mapping[str, str], live: bool) -> Iterator[Event]:
    """The events of one transcript, with each phrase of the `glossary` put right.

    Text waits while it may be the start of a phrase, and so does the end of a chunk that comes in
    the meantime. Two chunks that a phrase runs across become one.
    """
    return _edited(events, PhraseReplacer(glossary), live)


def cleaned(
    events: Iterable[Event],
    language: str | None = None,
    *,
    label: str = "the transcript",
    live: bool = False,
) -> Iterator[Event]:
    """The events of one transcript, without fillers, stutters and repeated false starts.

    Text in a language that has no rules stays as it is, and gets a warning about `label`.
    """
    languages = LanguageFollower(language_code(language) if language else None)
    return _edited(languages.following(events, label, live), Cleaner(languages), live)


def _edited(
    events: Iterable[Event], editor: PhraseReplacer | Cleaner, live: bool
) -> Iterator[Event]:
    corrector = _Corrector(editor)
    silence = _SilenceDetector()
    for event in events:
        if live and silence.has_stopped(event):
            yield from corrector.release()
        yield from corrector.take(event)


class _Corrector:
    """Sends the text through an editor, and puts the chunks' events back around it."""

    def __init__(self, editor: PhraseReplacer | Cleaner) -> None:
        self._editor = editor
        self._index: int | None = None
        self._tokens: tuple[int, ...] = ()  # that no event has carried yet
        self._done: float = 0  # as the last `Progress` said
        # The chunks that end in the held text, and those that start after them.
        self._ends: deque[ChunkEnd] = deque()
        self._starts: deque[ChunkStart] = deque()
        # The open chunk: its text so far, and the chunks that a phrase has joined to it.
        self._start: ChunkStart | None = None  # until it has text, since all may be deleted
        self._written = ""
        self._joined: list[ChunkEnd] = []
        self._paragraph_is_empty = False  # so its next chunk must open it, if this one is deleted

    def take(self, event: Event) -> Iterator[Event]:
        self._index = event.index
        match event:
            case Text():
                self._tokens += event.tokens
                yield from self._events(self._editor.feed(event.text.translate(_WITHOUT_MARKS)))
            case ChunkEnd():
                self._ends.append(event)
                yield from self._events(self._editor.feed(CHUNK_BREAK))
            case ChunkStart() if self._ends and _runs_on(self._ends[-1], event):
                self._starts.append(event)
            case ChunkStart():
                yield from self.release()
                self._start_chunk(event)
            case Gap() | Heading() | Error():
                yield from self.release()
                yield event
            case End():
                yield from self.release()
                yield replace(event, tokens=self._tokens + event.tokens)
            case Partial():
                yield replace(event, text=self._editor.preview(event.text))
            case Progress():
                if not self._ends:  # outputs take it that every chunk before this time has come
                    self._done = event.done
                yield replace(event, done=self._done)
            case _:
                yield event

    def release(self) -> Iterator[Event]:
        return self._events(self._editor.finish())

    def _events(self, written: str) -> Iterator[Event]:
        for number, part in enumerate(written.split(CHUNK_BREAK)):
            if number:
                yield from self._end_chunk()
            for _ in range(part.count(CHUNK_JOIN)):
                self._joined.append(self._ends.popleft())
                self._starts.popleft()
            yield from self._text(part.replace(CHUNK_JOIN, ""))

    def _text(self, text: str) -> Iterator[Event]:
        if text:
            yield from self._announce_chunk()
            tokens, self._tokens = self._tokens, ()
            self._written += text
            self._paragraph_is_empty = self._paragraph_is_empty and text.isspace()
            yield Text(text, tokens, index=self._index)

    def _start_chunk(self, start: ChunkStart) -> None:
        if start.opens_paragraph:
            self._paragraph_is_empty = True
        self._start = replace(start, opens_paragraph=True) if self._paragraph_is_empty else start

    def _announce_chunk(self) -> Iterator[ChunkStart]:
        if start := self._start:
            self._start = None
            yield start

    def _end_chunk(self) -> Iterator[Event]:
        chunks, self._joined = [*self._joined, self._ends.popleft()], []
        text, self._written = self._written, ""
        if text or not chunks[0].text:
            yield from self._announce_chunk()
            yield _corrected(chunks, text)
        self._start = None
        if self._starts:
            self._start_chunk(self._starts.popleft())


def _runs_on(before: ChunkEnd, after: ChunkStart) -> bool:
    """Whether a phrase may run from one chunk into the next."""
    is_soon = after.start - before.end <= _LONGEST_PAUSE_SECONDS
    return is_soon and after.speaker == before.speaker and not after.opens_paragraph


def _corrected(chunks: list[ChunkEnd], text: str) -> ChunkEnd:
    """One chunk with `text`, for those that it was heard as."""
    first = chunks[0]
    if len(chunks) == 1 and text == first.text:
        return first
    words = [word for chunk in chunks for word in chunk.words or ()]
    tokens = tuple(token for chunk in chunks for token in chunk.chunk_tokens or ())
    return replace(
        first,
        end=max(chunk.end for chunk in chunks),
        text=text,
        words=tuple(retimed(text, words)) if words else first.words,
        chunk_tokens=tokens or first.chunk_tokens,
    )


class _SilenceDetector:
    """Tells when live speech has stopped, so that the rest of a phrase will not come."""

    def __init__(self) -> None:
        self._has_partial = False
        self._first_heard = 0.0  # by the first step after the last text
        self._heard: deque[float] = deque(maxlen=_SILENT_STEPS)  # by the latest such steps

    def has_stopped(self, event: Event) -> bool:
        if isinstance(event, Partial):
            self._has_partial = bool(event.text)
        if isinstance(event, Text) or self._has_partial:
            self._heard.clear()
        elif isinstance(event, Progress) and event.level is None:  # a step of recognition
            if not self._heard:
                self._first_heard = event.done
            self._heard.append(event.done)
        if len(self._heard) < _SILENT_STEPS:  # a few large steps may have words still to come
            return False
        has_stalled = self._heard[0] == self._heard[-1]
        return has_stalled or self._heard[-1] - self._first_heard >= _SILENT_SECONDS
