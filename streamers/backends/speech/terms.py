"""Finds a request's vocabulary among a model's words, and writes it in the listed spelling.

Each model searches a window twice: as it always does, and leaning towards the terms. Only the terms
are taken from the second search, so a vocabulary changes nothing else in a transcript.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher
from itertools import chain, groupby, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ...sentences import is_last_word
from .words import TimedWord, compared, text_of

_ACCENTS = re.compile("[\u0300-\u036f]")
_SPOKEN_SYMBOLS = "+#&"  # without which C++ would be C
_POSSESSIVE = re.compile(r"['’]s\b")
_CLAUSE_MARKS = ",.?!;:，。？！、"
_LEAST_PART_LETTERS = 5  # of a word that is favoured without the rest of its term, as a surname is
_MOST_OTHER_WORDS = 3  # that change along with a term

_MOST_ALIKE_WORDS = 3  # that a model may have made of one term
_MOST_COMPARED = 5  # of the terms, which are those that share the most pairs of letters
_LEAST_LIKENESS = 0.35
_LIKENESS_FOR_SURE_WORDS = 0.35  # on top of that

_KNOWN = 0.85  # the least probability of a name that the model can spell
_LEAST_CONSONANTS = 4
_SOUNDS = str.maketrans("cqz", "kks")

# A name may also be an ordinary word or two, as Will, US and Justin are.
_SHORT_LETTERS = 4
_ORDINARY_LETTERS = 7
_SURE = 0.5


def plain(text: str) -> str:
    """Text as it is compared: without case or accents, and with a space for any punctuation."""
    bare = _ACCENTS.sub("", unicodedata.normalize("NFD", text.casefold()))
    return "".join(each if _is_letter(each) else " " for each in unicodedata.normalize("NFC", bare))


def letters_of(text: str) -> str:
    return plain(text).replace(" ", "")


def _is_letter(character: str) -> bool:
    return unicodedata.category(character)[0] in "LMN" or character in _SPOKEN_SYMBOLS


class _Found(NamedTuple):
    """The words from `first` to before `after` have the letters of `term`."""

    first: int
    after: int
    term: str


class Change(NamedTuple):
    """The words to `put`, which have `term`, in the place of those from `first` to `after`."""

    first: int
    after: int
    put: list[TimedWord]
    term: str


def changed(words: list[TimedWord], changes: list[Change]) -> list[TimedWord]:
    """The `changes` are in order, and don't overlap."""
    result = list(words)
    for first, after, put, _ in reversed(changes):
        result[first:after] = put
    return result


class Terms:
    """A vocabulary, for a model whose ids are `tokenizer`'s."""

    def __init__(self, listed: Sequence[str], tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._listed = {letters_of(term): term for term in listed}
        parts = [word for term in listed for word in term.split() if _is_distinctive(word)]
        self.favoured = {letters_of(part): part for part in parts} | self._listed
        """The terms, and the names within them, by their letters."""
        self._by_consonants = {
            _consonants(letters): term for letters, term in self.favoured.items()
        }
        self._most_letters = max(map(len, self.favoured), default=0)
        self._terms_with_pair: dict[str, list[str]] = defaultdict(list)
        for letters in self.favoured:
            for pair in _pairs(letters):
                self._terms_with_pair[pair].append(letters)

    def most_like(self, words: list[TimedWord]) -> list[str]:
        """All the terms, from the one that is spelt most like some of `words`."""
        alike = (each.term for each in self._alike(words))
        return list(dict.fromkeys([*alike, *self._listed.values()]))

    def lookalikes(self, words: list[TimedWord]) -> list[Change]:
        """Terms for the words that are spelt much like them, the likeliest first."""
        found = self._find(words, self.favoured)
        right = {at for first, after, _ in found for at in range(first, after)}
        return [
            Change(first, after, self._written(words, first, after, term), term)
            for first, after, term in self._alike(words)
            if right.isdisjoint(range(first, after))
        ]

    def changes_in(self, words: list[TimedWord], leaning: list[TimedWord]) -> list[Change]:
        """Where the `leaning` search has a term in the place of a few of `words`."""
        term_at = {
            at: term
            for first, after, term in self._find(leaning, self.favoured)
            if not (len(term) <= _SHORT_LETTERS and _may_be_ordinary(leaning, first, after, term))
            for at in range(first, after)
        }
        changes = []
        first = first_new = 0
        for agree, old, new in compared(words, leaning):
            terms = [term_at[at] for at in range(first_new, first_new + len(new)) if at in term_at]
            is_local = max(len(old), len(new)) <= len(terms) + _MOST_OTHER_WORDS
            if old and terms and is_local and not agree:
                changes.append(Change(first, first + len(old), new, terms[0]))
            first += len(old)
            first_new += len(new)
        return changes

    def taken_into(self, words: list[TimedWord], leaning: list[TimedWord]) -> list[TimedWord]:
        return changed(words, self.changes_in(words, leaning))

    def respelt(self, words: list[TimedWord]) -> list[TimedWord]:
        words = changed(words, list(self._guessed_names(words)))
        changes = [
            Change(first, after, self._written(words, first, after, term), term)
            for first, after, term in self._find(words, self._listed)
            if not _may_be_ordinary(words, first, after, term)
        ]
        return changed(words, changes)

    def _guessed_names(self, words: list[TimedWord]) -> Iterator[Change]:
        """A model spells a name that it doesn't know by ear, and gets its consonants right."""
        for at, timed in enumerate(words):
            _, name, _ = _split([timed])
            is_name = name.istitle() and not _opens_sentence(words, at)
            if (
                is_name
                and timed.word.probability < _KNOWN
                and letters_of(name) not in self.favoured
            ):
                consonants = _consonants(letters_of(name))
                term = self._by_consonants.get(consonants)
                if term and len(consonants) >= _LEAST_CONSONANTS:
                    yield Change(at, at + 1, self._written(words, at, at + 1, term), term)

    def _alike(self, words: list[TimedWord]) -> list[_Found]:
        """The most alike first. The surer the model was of words, the more alike they must be."""
        found: list[tuple[float, _Found]] = []
        for first in range(len(words)):
            for after in range(first + 1, min(len(words), first + _MOST_ALIKE_WORDS) + 1):
                heard = letters_of(_split(words[first:after])[1])
                sureness = min(each.word.probability for each in words[first:after])
                sharing = (self._terms_with_pair.get(pair, ()) for pair in _pairs(heard))
                for letters, _ in Counter(chain.from_iterable(sharing)).most_common(_MOST_COMPARED):
                    likeness = SequenceMatcher(None, heard, letters).ratio()
                    spare = likeness - _LEAST_LIKENESS - _LIKENESS_FOR_SURE_WORDS * sureness
                    if spare >= 0:
                        found.append((spare, _Found(first, after, self.favoured[letters])))
        return [each for _, each in sorted(found, reverse=True)]

    def _find(self, words: list[TimedWord], terms: dict[str, str]) -> Iterator[_Found]:
        """The longest term at each word, of those that don't overlap."""
        first = 0
        while terms and first < len(words):
            found = None
            for after in range(first + 1, len(words) + 1):
                _, core, _ = _split(words[first:after])
                letters = letters_of(core)
                if len(letters) > self._most_letters:
                    break
                term = terms.get(letters) or terms.get(letters_of(text_of(words[first:after])))
                if term and all(mark in term for mark in _CLAUSE_MARKS if mark in core):
                    found = _Found(first, after, term)
            if found:
                yield found
            first = found.after if found else first + 1

    def _written(self, every: list[TimedWord], first: int, stop: int, term: str) -> list[TimedWord]:
        """The words from `first` to `stop` as the term, with their punctuation and their time."""
        words = every[first:stop]
        before, core, after = _split(words)
        if _POSSESSIVE.search(term):
            after = _POSSESSIVE.sub("", after)
        if core == term or self._tokenizer.decode(self._ids(term)) != term:
            return words  # the model may lack one of the characters
        if term.islower() and core[:1].isupper() and _opens_sentence(every, first):
            term = term[0].upper() + term[1:]
        text = before.removesuffix(term[0]) + term + after.removeprefix(term[-1])
        texts = re.findall(r"\s*\S+", text)
        if len(texts) != len(words):
            edges = np.linspace(words[0].word.start, words[-1].word.end, len(texts) + 1).round(2)
            probability = fmean(each.word.probability for each in words)
            whole = replace(words[0].word, probability=probability)
            words = [
                TimedWord([], replace(whole, start=float(edges[at]), end=float(edges[at + 1])))
                for at in range(len(texts))
            ]
        return [self._with_text(*pair) for pair in zip(words, texts, strict=True)]

    def _with_text(self, timed: TimedWord, text: str) -> TimedWord:
        return replace(timed, ids=self._ids(text), word=replace(timed.word, word=text))

    def _ids(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(text, add_special_tokens=False).ids)


def _pairs(letters: str) -> list[str]:
    """They are sorted, so that ties among terms fall the same way in every run."""
    return sorted({first + second for first, second in pairwise(f" {letters} ")})


def _consonants(letters: str) -> str:
    """Those that often sound alike are one, as is a double."""
    sounds = letters.replace("ph", "f").translate(_SOUNDS)
    return "".join(sound for sound, _ in groupby(sounds) if sound not in "aeiouyhw")


def _is_distinctive(word: str) -> bool:
    return word[0].isupper() and len(letters_of(word)) >= _LEAST_PART_LETTERS


def _split(words: list[TimedWord]) -> tuple[str, str, str]:
    """Their text, apart from the punctuation before it, and the punctuation and 's after it."""
    text = text_of(words)
    letters = [at for at, character in enumerate(text) if _is_letter(character)] or [0]
    start, stop = letters[0], letters[-1] + 1
    if text[start:stop].endswith(("'s", "’s")):
        stop -= 2
    return text[:start], text[start:stop], text[stop:]


def _opens_sentence(words: list[TimedWord], at: int) -> bool:
    return at == 0 or is_last_word(words[at - 1].word.word)


def _may_be_ordinary(words: list[TimedWord], first: int, after: int, term: str) -> bool:
    """Whether the model took the term's letters for everyday words, and may be right."""
    _, written, _ = _split(words[first:after])
    probability = fmean(each.word.probability for each in words[first:after])
    is_short = len(term) <= _SHORT_LETTERS
    is_plain_name = term.isalpha() and term.istitle() and len(term) <= _ORDINARY_LETTERS
    if not (is_short or (is_plain_name and probability >= _SURE)):
        return False
    if _opens_sentence(words, first) or written.startswith(("I ", "I'")):
        written = written[:1].lower() + written[1:]
    has_other_accents = plain(written) == plain(term) and written.lower() != term.lower()
    return written.islower() and not has_other_accents
