"""Finds a request's vocabulary among a model's words, and writes it in the listed spelling.

Each model searches a window twice: as it always does, and leaning towards the terms. Only the terms
are taken from the second search, so a vocabulary changes nothing else in a transcript.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, pairwise
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from ...sentences import is_last_word
from .words import TimedWord, compared, text_of

_ACCENTS = re.compile("[\u0300-\u036f]")
_SPOKEN_SYMBOLS = "+#&"  # without which C++ would be C
_AROUND = re.compile(r"(\s*[\"'“‘„«(¿¡]*)(.*?)((?:['’]s)?[^\w+#]*)", re.S)
_CLAUSE_MARKS = ",.?!;:，。？！、"
_LEAST_PART_LETTERS = 5  # of a word that is favoured without the rest of its term, as a surname is
_MOST_ALIKE_WORDS = 3
_MOST_OTHER_WORDS = 3  # that change along with a term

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


class Terms:
    """A vocabulary, for a model whose ids are `tokenizer`'s."""

    def __init__(self, listed: Sequence[str], tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._listed = {letters_of(term): term for term in listed}
        parts = [word for term in listed for word in term.split() if _is_distinctive(word)]
        self.favoured = {letters_of(part): part for part in parts} | self._listed
        """The terms, and the names within them, by their letters."""
        self._most_letters = max(map(len, self.favoured), default=0)
        self._terms_with_pair: dict[str, list[str]] = defaultdict(list)
        for letters in self._listed:
            for pair in _pairs(letters):
                self._terms_with_pair[pair].append(letters)

    def most_like(self, words: list[TimedWord]) -> list[str]:
        """All the terms, from the one that is spelt most like some of `words`."""
        likeness = dict.fromkeys(self._listed, 0.0)
        for first in range(len(words)):
            for count in range(1, _MOST_ALIKE_WORDS + 1):
                heard = letters_of(text_of(words[first : first + count]))
                sharing = (self._terms_with_pair.get(pair, ()) for pair in _pairs(heard))
                for letters, shared in Counter(chain.from_iterable(sharing)).items():
                    share = shared / (len(letters) + len(heard) + 2)
                    likeness[letters] = max(likeness[letters], share)
        return [self._listed[each] for each in sorted(likeness, key=lambda each: -likeness[each])]

    def taken_into(self, words: list[TimedWord], leaning: list[TimedWord]) -> list[TimedWord]:
        """`words`, with the terms that the `leaning` search has in their place."""
        found = self._find(leaning, self.favoured)
        in_terms = [word for first, after, _ in found for word in leaning[first:after]]
        merged: list[TimedWord] = []
        for agree, old, new in compared(words, leaning):
            term_words = sum(each in in_terms for each in new)
            is_local = bool(old) and max(len(old), len(new)) <= term_words + _MOST_OTHER_WORDS
            merged += new if term_words and is_local and not agree else old
        return merged

    def respelt(self, words: list[TimedWord]) -> list[TimedWord]:
        written: list[TimedWord] = []
        done = 0
        for first, after, term in self._find(words, self._listed):
            opens_sentence = first == 0 or is_last_word(words[first - 1].word.word)
            written += words[done:first] + self._as_term(words[first:after], term, opens_sentence)
            done = after
        return written + words[done:]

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

    def _as_term(self, words: list[TimedWord], term: str, opens_sentence: bool) -> list[TimedWord]:
        before, core, after = _split(words)
        if letters_of(core) != letters_of(term):  # the term has its own 's
            core, after = core + after[:2], after[2:]
        probability = fmean(each.word.probability for each in words)
        if core == term or _may_be_ordinary(core, term, probability, opens_sentence):
            return words
        if self._tokenizer.decode(self._ids(term)) != term:  # it lacks one of the characters
            return words
        if term.islower() and core[0].isupper() and opens_sentence:
            term = term[0].upper() + term[1:]
        texts = re.findall(r"\s*\S+", before + term + after.removeprefix(term[-1]))
        if len(texts) != len(words):
            edges = np.linspace(words[0].word.start, words[-1].word.end, len(texts) + 1).round(2)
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


def _pairs(letters: str) -> set[str]:
    return {first + second for first, second in pairwise(f" {letters} ")}


def _is_distinctive(word: str) -> bool:
    return word[0].isupper() and len(letters_of(word)) >= _LEAST_PART_LETTERS


def _split(words: list[TimedWord]) -> tuple[str, str, str]:
    """Their text, apart from the punctuation before it, and the punctuation and 's after it."""
    match = _AROUND.fullmatch(text_of(words))
    assert match is not None
    return match[1], match[2], match[3]


def _may_be_ordinary(written: str, term: str, probability: float, opens_sentence: bool) -> bool:
    """Whether the model took these letters for everyday words, and may be right."""
    is_short = len(term) <= _SHORT_LETTERS
    is_plain_name = term.isalpha() and term.istitle() and len(term) <= _ORDINARY_LETTERS
    if not (is_short or (is_plain_name and probability >= _SURE)):
        return False
    if opens_sentence or written.startswith(("I ", "I'")):
        written = written[0].lower() + written[1:]
    has_other_accents = plain(written) == plain(term) and written.lower() != term.lower()
    return written.islower() and not has_other_accents
