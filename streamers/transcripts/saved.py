"""A transcript as it was read, whatever its format, and what can be done with one."""

import heapq
import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import BinaryIO, NamedTuple, Self

from .. import StreamersError, Word
from ..clocks import short_clock
from ..events import ChunkEnd, ChunkStart, End, Event, Gap, Heading, Notice, Progress, Start, Text
from ..formats import Layout
from .alignment import Aligned, Alignment, separate_words
from .corrections import Corrections
from .words import chunk_of, speaking_seconds

_LEAST_KEPT_SHARE = 0.3  # of the words. Two unrelated texts have fewer in common.
_CRAMMED_WORDS = 8
_CRAMMED_PACE = 4  # times as fast as usual


@dataclass
class SavedTranscript:
    """The chunks and the gaps, each in order. `doubts` are what its reader should be warned of."""

    start: Start
    chunks: list[ChunkEnd] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    gaps: list[Gap] | None = None
    """None if its format can't mark any."""
    paragraph_starts: set[int] | None = None
    """The index of each paragraph's first chunk, if its format has paragraphs."""
    has_times: bool = True
    headings: dict[int, list[Heading]] = field(default_factory=dict)
    """Those above the chunk with each index. The index after the last is that of the end."""

    @property
    def speakers(self) -> list[str]:
        """The labels, in order of first appearance."""
        return list(dict.fromkeys(chunk.speaker for chunk in self.chunks if chunk.speaker))

    @property
    def end(self) -> float:
        return max((part.end for part in (*self.chunks, *(self.gaps or ()))), default=0)

    def add_heading(self, heading: Heading) -> None:
        """Put it below the chunks that there are so far."""
        self.headings.setdefault(len(self.chunks), []).append(heading)

    def with_times_from(self, first: "SavedTranscript") -> "SavedTranscript":
        """This text and these speakers, with the times of the transcript that was corrected."""
        return _with_times_from(self, first)

    def corrected(
        self,
        glossary: Mapping[str, str] | None = None,
        names: Mapping[str, str] | None = None,
        *,
        clean: bool = False,
        language: str | None = None,
    ) -> Self:
        """A copy with the right text for each wrong phrase, and the new name for each label.

        `clean` deletes fillers, stutters and repeated false starts, in `language` if that is given.
        """
        corrections = Corrections(names or {}, glossary or {}, clean, language)
        chunks: list[ChunkEnd] = []
        headings: dict[int, list[Heading]] = {}
        doubts, starts = list(self.doubts), set()
        for event in corrections.applied_to(self._events(), self.start.file or "the transcript"):
            match event:
                case ChunkStart(opens_paragraph=True):
                    starts.add(len(chunks))
                case ChunkEnd() if event.text.strip():
                    chunks.append(event)
                case Heading():
                    headings.setdefault(len(chunks), []).append(event)
                case Notice():
                    doubts.append(event.message)
        paragraph_starts = None if self.paragraph_starts is None else starts
        return replace(
            self, chunks=chunks, doubts=doubts, paragraph_starts=paragraph_starts, headings=headings
        )

    def format(self, name: str, layout: Layout | None = None) -> str:
        """What `streamgen transcribe -f NAME` writes, for any format but docx."""
        return (layout or Layout(speakers=bool(self.speakers))).render(name, self.events())

    def write(self, name: str, file: BinaryIO, layout: Layout | None = None) -> None:
        """Write it to a binary file, in any format."""
        output = (layout or Layout(speakers=bool(self.speakers))).binary_output(name, file.write)
        for event in self.events():
            output(event)

    def events(self, start: float = 0, end: float = math.inf) -> Iterator[Event]:
        """Its events between these times, as if its recording were being transcribed."""
        if not self.has_times:
            raise StreamersError(
                f"{self.start.file} has no times, such as [05:01], at the start of its paragraphs."
            )
        return self._events(start, end)

    def _events(self, start: float = 0, end: float = math.inf) -> Iterator[Event]:
        yield self.start
        gaps = ((gap, None) for gap in self.gaps or ())
        parts: Iterable[tuple[ChunkEnd | Heading | Gap, bool | None]]
        parts = heapq.merge(self._text(), gaps, key=lambda pair: pair[0].start)
        for part, opens_paragraph in parts:
            middle = part.start if isinstance(part, Heading) else (part.start + part.end) / 2
            if not start <= middle < end:
                continue
            if isinstance(part, ChunkEnd):
                yield ChunkStart(part.start, part.speaker, opens_paragraph)
                if part.text:
                    yield Text(part.text)
            yield part
        yield Progress(self.end, None)
        yield End.empty()

    def _text(self) -> Iterator[tuple[ChunkEnd | Heading, bool | None]]:
        """The chunks and the headings in order, each with whether it opens a paragraph."""
        starts = self.paragraph_starts
        for index, chunk in enumerate(self.chunks):
            yield from ((heading, None) for heading in self.headings.get(index, ()))
            yield chunk, None if starts is None else index in starts
        yield from ((heading, None) for heading in self.headings.get(len(self.chunks), ()))


class _Place(NamedTuple):
    """Where a word belongs. A chunk ends where any of these changes."""

    part: int | Gap
    """The index of its chunk in the first transcript, or the gap that it fills."""
    paragraph: int
    speaker: str | None


def _with_times_from(corrected: SavedTranscript, first: SavedTranscript) -> SavedTranscript:
    if not first.has_times:
        raise StreamersError(f"{first.start.file} has no times. Take them from JSON or a page.")
    is_page = corrected.start.title is not None  # whose `start` names its recording
    old, old_chunks = _words_of(first)
    new, new_chunks = _words_of(corrected)
    aligned = Alignment(old, [word.word for word in new], 0, math.inf, first.gaps or ()).words()
    kept = sum(each.is_kept for each in aligned)
    if kept < _LEAST_KEPT_SHARE * len(new):
        name = "the page" if is_page else corrected.start.file
        raise StreamersError(
            f"only {kept} of the {len(new)} words of {name} are in the "
            "transcript with the times.\nGive the one that it was corrected from."
        )

    paragraph_starts = sorted(corrected.paragraph_starts or ())
    places = [
        _Place(
            part=each.gap or old_chunks[each.origin],
            paragraph=bisect_right(paragraph_starts, chunk),
            speaker=corrected.chunks[chunk].speaker,
        )
        for each, chunk in zip(aligned, new_chunks, strict=True)
    ]
    start = corrected.start if is_page else first.start
    saved = SavedTranscript(start, doubts=[*corrected.doubts, *_crammed(aligned)])
    first_chunks: dict[int, int] = {}  # of each paragraph
    for place, group in groupby(zip(aligned, places, strict=True), key=lambda pair: pair[1]):
        first_chunks.setdefault(place.paragraph, len(saved.chunks))
        chunk = chunk_of([each.word for each, _ in group], place.speaker)
        if isinstance(place.part, Gap):
            saved.chunks.append(replace(chunk, language=first.start.language))
        else:
            saved.chunks.append(_in_place_of(first.chunks[place.part], chunk))
    if corrected.paragraph_starts is not None:
        saved.paragraph_starts = set(first_chunks.values())
    filled = {each.gap for each in aligned if each.gap}
    saved.gaps = _remaining_gaps(first.gaps or [], filled, corrected.gaps)
    _move_headings(corrected, saved, first_chunks)
    return saved


def _move_headings(
    corrected: SavedTranscript, saved: SavedTranscript, first_chunks: dict[int, int]
) -> None:
    """Put each above the same paragraph in `saved`, whose `first_chunks` are by their numbers."""
    paragraph_starts = sorted(corrected.paragraph_starts or ())
    gap_starts = {gap.start for gap in corrected.gaps or ()}
    times = [*(chunk.start for chunk in saved.chunks), saved.end]
    for old_index, headings in corrected.headings.items():
        paragraph = bisect_left(paragraph_starts, old_index) + 1
        index = first_chunks.get(paragraph, len(saved.chunks))
        for heading in headings:
            start = heading.start if heading.start in gap_starts else times[index]
            saved.headings.setdefault(index, []).append(replace(heading, start=start))


def _words_of(saved: SavedTranscript) -> tuple[list[Word], list[int]]:
    """All the words, and the index of each one's chunk."""
    words: list[Word] = []
    chunks: list[int] = []
    for index, chunk in enumerate(saved.chunks):
        own = separate_words(chunk.words or ())
        words += own
        chunks += [index] * len(own)
    return words, chunks


def _in_place_of(old: ChunkEnd, chunk: ChunkEnd) -> ChunkEnd:
    """`chunk` with what is known of the `old` one, whose edges it keeps if it has those words."""
    assert old.words
    return replace(
        chunk,
        start=old.start if chunk.start == old.words[0].start else chunk.start,
        end=old.end if chunk.end == old.words[-1].end else chunk.end,
        chunk_tokens=old.chunk_tokens if chunk.text == old.text else (),
        scores=old.scores,
        offset=old.offset,
        language=old.language,
    )


def _remaining_gaps(gaps: list[Gap], filled: set[Gap], marked: list[Gap] | None) -> list[Gap]:
    """Those that are still `marked` or, where a format has no marks, that were not `filled`."""
    if marked is None:
        return [gap for gap in gaps if gap not in filled]
    return [
        next((gap for gap in gaps if mark.start <= gap.start and gap.end <= mark.end), mark)
        for mark in marked
    ]


def _crammed(aligned: list[Aligned]) -> list[str]:
    """A doubt for each passage that has no time to be said in, as one that was moved has not."""
    doubts = []
    for is_kept, group in groupby(aligned, key=lambda each: each.is_kept):
        words = [each.word for each in group]
        needed = speaking_seconds(word.word for word in words)
        has_no_time = needed > _CRAMMED_PACE * (words[-1].end - words[0].start)
        if not is_kept and len(words) >= _CRAMMED_WORDS and has_no_time:
            doubts.append(
                f"at {short_clock(words[0].start)} there are {len(words)} words for which the "
                "first transcript has no time. Were they moved?"
            )
    return doubts
