"""Gives a corrected transcript the times of the one that it was corrected from."""

import math
from bisect import bisect_right
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

from .. import StreamersError, Word
from ..events import ChunkEnd, Gap
from ..subtitles import clock
from .alignment import Aligned, Alignment, separate_words
from .saved import SavedTranscript, chunk_of, speaking_seconds

_LEAST_KEPT_SHARE = 0.3  # of the words. Two unrelated texts have fewer in common.
_CRAMMED_WORDS = 8
_CRAMMED_PACE = 4  # times as fast as usual


class _Place(NamedTuple):
    """Where a word belongs. A chunk ends where any of these changes."""

    part: int | Gap
    """The index of its chunk in the first transcript, or the gap that it fills."""
    paragraph: int
    speaker: str | None


def with_times_from(corrected: SavedTranscript, first: SavedTranscript) -> SavedTranscript:
    """The text and speakers of `corrected`, in the chunks and with the times of `first`."""
    if not first.has_times:
        raise StreamersError(
            f"{first.start.file} has no times. Give --times-from a JSON transcript."
        )
    old, old_chunks = _words_of(first)
    new, new_chunks = _words_of(corrected)
    aligned = Alignment(old, [word.word for word in new], 0, math.inf, first.gaps or ()).words()
    kept = sum(each.is_kept for each in aligned)
    if kept < _LEAST_KEPT_SHARE * len(new):
        raise StreamersError(
            f"only {kept} of the {len(new)} words of {corrected.start.file} are in the file of "
            "--times-from.\nGive the transcript that it was corrected from."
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
    saved = SavedTranscript(first.start, doubts=[*corrected.doubts, *_crammed(aligned)])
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
    return saved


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
                f"at {clock(words[0].start)[:-4]} there are {len(words)} words for which the file "
                "of --times-from has no time. Were they moved?"
            )
    return doubts
