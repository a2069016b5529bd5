"""Gives the words of a corrected text the times of the words that it was corrected from.

Words that stayed keep their times. Others share the time of those that they replace, and words
that were added take the silence around them, or a gap in which speech was missed.
"""

import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import accumulate, pairwise
from typing import NamedTuple

from .. import Word
from ..events import Gap
from .words import sentence_starts, sharing_time, speaking_seconds, split_words, spoken_length

# Past these bounds, words did not replace others: a passage was cut, or one was added.
_MOST_STRETCH = 3
_SPARE_WORDS = 6
_SPARE_SECONDS = 6
_GAP_WORDS = 3  # fewer new words beside a gap only correct the sentence there

_ANCHOR_WORDS = 3  # fewer in a row may be the same by chance
_MOST_PAIRS = 1_000_000  # of words that difflib may compare, whose time grows with their number
_MOST_SHIFT = 20  # words by which a cut is moved, to each side


class Aligned(NamedTuple):
    """A word of the new text, and the index of the old word that it stands for or beside."""

    word: Word
    origin: int
    is_kept: bool = False
    gap: Gap | None = None
    """The gap that it was typed into, if any."""


def retimed(text: str, old: Sequence[Word]) -> list[Word]:
    """The words of a chunk's corrected `text`, within the time of its `old` words."""
    heard, new = separate_words(old), split_words(text)
    words = _left_by_deletions(heard, new)
    if words is None:
        words = [each.word for each in Alignment(heard, new, old[0].start, old[-1].end).words()]
    return [replace(word, speaker=old[0].speaker) for word in words]


def _left_by_deletions(old: Sequence[Word], new: Sequence[str]) -> list[Word] | None:
    """The `new` words, if all are among the `old`. Of a repeated one, the last is kept."""
    earlier = reversed(old)
    words = []
    for text in reversed(new):
        same = next((word for word in earlier if _key(word.word) == _key(text)), None)
        if same is None:
            return None
        words.append(replace(same, word=text))
    return words[::-1]


def separate_words(words: Sequence[Word]) -> list[Word]:
    """A recognizer's words, cut wherever `split_words` would cut their text."""
    return [
        replace(part, probability=word.probability)
        for word in words
        for part in sharing_time(split_words(word.word), word.start, word.end)
    ]


@dataclass(frozen=True)
class Alignment:
    """Aligns the `new` words with the `old`. None is put before `earliest` or after `latest`."""

    old: Sequence[Word]
    new: Sequence[str]
    earliest: float
    latest: float
    gaps: Sequence[Gap] = ()

    def words(self) -> list[Aligned]:
        aligned: list[Aligned] = []
        old_at = new_at = 0
        for run in [*_same_runs(self.old, self.new), _Match(len(self.old), len(self.new), 0)]:
            if new_at < run.new:
                aligned += self._changed(range(old_at, run.old), range(new_at, run.new))
            for offset in range(run.size):
                word = replace(self.old[run.old + offset], word=self.new[run.new + offset])
                aligned.append(Aligned(word, run.old + offset, is_kept=True))
            old_at, new_at = run.old + run.size, run.new + run.size
        return aligned

    def _changed(self, old: range, new: range) -> list[Aligned]:
        """Time the `new` words, which stand where the `old` ones did."""
        texts = self.new[new.start : new.stop]
        if gap := self._gap_filled(old, new):
            return self._filling(gap, old, texts)
        needed = speaking_seconds(texts)
        taken = self.old[old[-1]].end - self.old[old[0]].start if old else 0
        if not old or needed > _MOST_STRETCH * taken + _SPARE_SECONDS:
            return self._added(old, new)
        has_more_words = len(old) > _MOST_STRETCH * len(new) + _SPARE_WORDS
        is_slower = len(old) > len(new) and taken > _MOST_STRETCH * needed + _SPARE_SECONDS
        if has_more_words or is_slower:  # the words are those at the edges of a cut
            count = self._count_leading(new)
            leading, trailing = old[:count], old[len(old) - (len(new) - count) :]
            before_cut = self._replacing(leading, texts[:count])
            return before_cut + self._replacing(trailing, texts[count:])
        return self._replacing(old, texts)

    def _gap_filled(self, old: range, new: range) -> Gap | None:
        """The gap among the `old` words, if the `new` ones are enough to be meant for it."""
        start, end = self._room(old)
        gaps = [gap for gap in self.gaps if start <= gap.start and gap.end <= end]
        if not gaps:
            return None
        around = self.new[max(0, new.start - 1) : new.stop + 1]
        is_own_sentence = not old and len(sentence_starts(around)) > 1
        return gaps[0] if is_own_sentence or len(new) - len(old) >= _GAP_WORDS else None

    def _filling(self, gap: Gap, old: range, texts: Sequence[str]) -> list[Aligned]:
        """Each old word is replaced by one, and the rest share the gap."""
        count_before = sum(self.old[index].start < gap.start for index in old)
        before, after = old[:count_before], old[count_before:]
        first, last = len(before), len(texts) - len(after)
        typed = texts[first:last]
        end = min(gap.end, round(gap.start + _MOST_STRETCH * speaking_seconds(typed), 2))
        filling = [
            Aligned(word, before.stop, gap=gap) for word in sharing_time(typed, gap.start, end)
        ]
        return (
            self._replacing(before, texts[:first]) + filling + self._replacing(after, texts[last:])
        )

    def _replacing(self, old: range, texts: Sequence[str]) -> list[Aligned]:
        """Each word takes the time of whole old words, or a part of that of one."""
        aligned = []
        if len(old) >= len(texts):
            groups = _groups([self.old[index].word for index in old], texts)
            for text, group in zip(texts, groups, strict=True):
                first, last = self.old[old[group][0]], self.old[old[group][-1]]
                word = Word(text, first.start, max(first.end, last.end), 1.0)
                aligned.append(Aligned(word, old[group][0]))
        else:
            groups = _groups(texts, [self.old[index].word for index in old])
            for index, group in zip(old, groups, strict=True):
                words = sharing_time(texts[group], self.old[index].start, self.old[index].end)
                aligned += [Aligned(word, index) for word in words]
        return aligned

    def _added(self, old: range, new: range) -> list[Aligned]:
        """Words stay close to the sentence that they belong to, at no less than a usual pace."""
        start, end = self._room(old)
        count = self._count_leading(new) if old.start else 0
        if old.stop == len(self.old):
            count = len(new)
        texts = self.new[new.start : new.stop]
        leading, trailing = texts[:count], texts[count:]
        haste = min(1, (end - start) / speaking_seconds(texts))
        leading_end = min(end, max(start, round(start + speaking_seconds(leading) * haste, 2)))
        aligned = [
            Aligned(word, max(0, old.start - 1))
            for word in sharing_time(leading, start, leading_end)
        ]
        if trailing:
            trailing_start = round(end - speaking_seconds(trailing) * haste, 2)
            words = sharing_time(trailing, min(end, max(leading_end, trailing_start)), end)
            aligned += [Aligned(word, old.stop) for word in words]
        return aligned

    def _room(self, old: range) -> tuple[float, float]:
        """The time from the word before these to the word after them."""
        start = self.old[old.start - 1].end if old.start else self.earliest
        end = self.old[old.stop].start if old.stop < len(self.old) else self.latest
        return start, max(start, end)

    def _count_leading(self, new: range) -> int:
        """How many of these words go with those before them. The rest open the next sentence."""
        first = max(0, new.start - 1)
        starts = sentence_starts(self.new[first : new.stop + 1])
        if starts:
            return first + starts[-1] - new.start
        return len(new) if new.start else 0


def _groups(many: Sequence[str], few: Sequence[str]) -> list[slice]:
    """Divide `many` words into a group for each of the `few`, by their lengths. None is empty."""
    if not few:
        return []
    ends = list(accumulate(map(spoken_length, many)))
    middles = [end - spoken_length(text) / 2 for end, text in zip(ends, many, strict=True)]
    few_ends = list(accumulate(map(spoken_length, few)))
    cuts = [0]
    for number, end in enumerate(few_ends[:-1], 1):
        cut = bisect_left(middles, ends[-1] * end / few_ends[-1])
        cuts.append(min(max(cut, cuts[-1] + 1), len(many) - (len(few) - number)))
    return [slice(start, stop) for start, stop in pairwise([*cuts, len(many)])]


class _Match(NamedTuple):
    """A run of `size` words that are the same in both texts, from these indices on."""

    old: int
    new: int
    size: int


def _same_runs(old: Sequence[Word], new: Sequence[str]) -> list[_Match]:
    """The runs, in the order of both texts. Some may be empty."""
    runs = list(_matches([_key(word.word) for word in old], [_key(text) for text in new]))
    for index in range(1, len(runs)):
        before, after = runs[index - 1], runs[index]
        is_cut = before.new + before.size == after.new and before.old + before.size < after.old
        if is_cut:
            shift = _best_shift(old, new, before, after)
            runs[index - 1] = before._replace(size=before.size + shift)
            runs[index] = _Match(after.old + shift, after.new + shift, after.size - shift)
    return runs


def _key(text: str) -> str:
    """What is compared, since a correction of case or punctuation leaves the word where it was."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))


def _matches(old: list[str], new: list[str]) -> Iterator[_Match]:
    """Find the long runs first, and then the short ones between each two of those."""
    anchors = [run for run in _by_edit_distance(old, new) if run.size >= _ANCHOR_WORDS]
    old_at = new_at = 0
    for anchor in [*anchors, _Match(len(old), len(new), 0)]:
        # The words just before an anchor belong with it, wherever else they might be found.
        while (
            anchor.size
            and anchor.old > old_at
            and anchor.new > new_at
            and old[anchor.old - 1] == new[anchor.new - 1]
        ):
            anchor = _Match(anchor.old - 1, anchor.new - 1, anchor.size + 1)
        for run in _short_runs(old[old_at : anchor.old], new[new_at : anchor.new]):
            yield _Match(old_at + run.old, new_at + run.new, run.size)
        if anchor.size:
            yield anchor
        old_at, new_at = anchor.old + anchor.size, anchor.new + anchor.size


def _short_runs(old: list[str], new: list[str]) -> list[_Match]:
    """The edit distance would scatter a sentence's small words over a passage that was cut.

    difflib keeps them together, but where nothing was cut it may pair a word with a far one.
    """
    if abs(len(old) - len(new)) < _ANCHOR_WORDS:
        return _by_edit_distance(old, new)
    if len(old) * len(new) > _MOST_PAIRS:
        return []
    blocks = SequenceMatcher(None, old, new).get_matching_blocks()
    return [_Match(*block) for block in blocks if block.size]


def _by_edit_distance(old: list[str], new: list[str]) -> list[_Match]:
    """This is quick also for hours of text."""
    from rapidfuzz.distance import Levenshtein

    edits = Levenshtein.editops(old, new, score_hint=0)
    return [_Match(*block) for block in edits.as_matching_blocks() if block.size]


def _best_shift(old: Sequence[Word], new: Sequence[str], before: _Match, after: _Match) -> int:
    """By how many words to move the cut between two runs.

    Where a passage that was cut starts as the next one does, the cut fits in several places. The
    best keeps case and punctuation, and lies between sentences or else at a pause.
    """
    first, last = before.old + before.size, after.old  # the cut, which ends before `last`

    def are_alike(offset: int) -> bool:
        return _key(old[first + offset].word) == _key(old[last + offset].word)

    least = most = 0
    while -least < min(before.size, _MOST_SHIFT) and are_alike(least - 1):
        least -= 1
    while most < min(after.size, _MOST_SHIFT) and are_alike(most):
        most += 1

    def merit(shift: int) -> tuple[int, bool, float]:
        kept = [old[(first if at < shift else last) + at] for at in range(least, most)]
        written = new[after.new + least : after.new + most]
        unchanged = sum(word.word == text for word, text in zip(kept, written, strict=True))
        edge = old[max(0, first + shift - 1) : first + shift + 1]
        is_between_sentences = bool(sentence_starts([word.word for word in edge]))
        return unchanged, is_between_sentences, edge[-1].start - edge[0].end

    return max(range(least, most + 1), key=merit)
