"""Reads a glossary of `wrong => right` lines, and replaces its phrases in a stream of text."""

import os
import re
import unicodedata
from bisect import bisect_right
from collections.abc import Mapping
from copy import copy
from pathlib import Path

from .. import StreamersError, is_unspaced
from ..sentences import SENTENCE_BREAK
from ..text_files import read_file
from .mending import CHUNK_BREAK, CHUNK_JOIN, DELETED, DELETED_CAPITAL, Mender
from .words import is_accent

_MAX_PHRASE_CHARACTERS = 200
_ARROW = re.compile(r"=>|⇒")  # a word processor makes the second of the first
_ALIKE = str.maketrans({"’": "'", "ʼ": "'", "İ": "i"})

_MAX_HELD = 3 * _MAX_PHRASE_CHARACTERS  # a phrase grows with extra spaces, and with loose accents
_CONTEXT = 8  # characters that are kept of what has been released
_MAY_JOIN = ("", "'", "’", ".", ",", ":", "-")  # after these, a word or a number may still go on
# Within "don't", "we're" and "3.5". The name in "Anna's" or "l'Anna" is a word of its own.
_INSIDE_WORD = re.compile(
    r"(?<=n)(?=['’]t)|(?<=\w['’])(?=(s|t|d|m|re|ll|ve)\b)|"
    r"(?<=\d)(?=[.,:]\d)|(?<=\d[.,:]|\s\.)(?=\d)",
    re.I,
)
_IN_COMPOUND = re.compile(r"(?<=\w)(?=['’-]\w)|(?<=\w['’-])(?=\w)")  # as in "uh-huh"
_BEFORE_SENTENCE = re.compile(rf"""(^|{SENTENCE_BREAK})[\s'"“‘„«(¿¡]*$""")

# Korean particles. Each of these has one form after a consonant, and one after a vowel.
_PAIRS = [
    pair.split("/")
    for pair in (
        *("이에요/예요", "이었/였", "이라/라", "이란/란", "이랑/랑", "이나/나", "이든/든"),
        *("이며/며", "이야/야", "으로/로", "은/는", "을/를", "과/와", "이/가"),
    )
]
_COPULA = "입니다|입니까|이다|이고|이죠|이지만|인데|인가요|인|(?:이었|였)(?:다|고|어요|습니다|는데)"
_PARTICLES = re.compile(
    "(?:들|님|씨)?"
    "(?:의|에서|에게서?|에|께서?|한테서?|도|만큼|만|부터|까지|처럼|보다|마다|밖에|조차|마저|뿐|같이"
    "|하고|대로|으?로[서써]?|이?라(?:고|는|면|서|도)|이?(?:란|랑|나|든지?|며|야)|[은는을를과와]){0,3}"
    f"(?:이|가|이에요|예요|요|{_COPULA})?"
)
_HANGUL = re.compile("[가-힣\u1100-\u11ff]{0,40}")
_FINALS = 28  # syllables come in runs of this many, of which the first ends in its vowel
_RIEUL = 8


def read_glossary(path: str | os.PathLike[str]) -> dict[str, str]:
    """The right text for each wrong phrase, whose key is as `folded` gives it."""
    glossary: dict[str, str] = {}
    first_lines: dict[str, int] = {}
    for number, line in enumerate(read_file(Path(path)).split("\n"), 1):
        line = line.strip().lstrip("\ufeff")
        if not line or line.startswith("#"):
            continue
        place = f"{path}, line {number}"
        wrong, *rights = (re.sub(r"[ \t]+", " ", side.strip()) for side in _ARROW.split(line))
        if len(rights) != 1 or not wrong:
            raise StreamersError(f"{place}: {line!r:.80} is not of the form: wrong => right")
        if max(len(wrong), len(rights[0])) > _MAX_PHRASE_CHARACTERS:
            raise StreamersError(
                f"{place}: a phrase is over the limit of {_MAX_PHRASE_CHARACTERS} characters."
            )
        key = folded(wrong)
        if glossary.setdefault(key, rights[0]) != rights[0]:
            raise StreamersError(
                f"{place}: {wrong!r} is {glossary[key]!r} on line {first_lines[key]}, and "
                f"{rights[0]!r} here. Keep one of the two."
            )
        first_lines.setdefault(key, number)
    return glossary


def folded(text: str) -> str:
    """`text` as phrases are compared: without case, and with one space between words."""
    result = ""
    for word in text.split():
        if result and not is_unspaced(result[-1]):
            result += " "
        result += unicodedata.normalize("NFD", word.translate(_ALIKE).casefold())
    return result


class _Undecided(Exception):
    """Only more text can tell."""


class PhraseReplacer:
    """Takes the longest phrase that starts at each word. What it writes is not searched again.

    Each `CHUNK_BREAK` in the text comes out again, or as a `CHUNK_JOIN` if a change ran across it.
    """

    def __init__(self, glossary: Mapping[str, str]) -> None:
        self._glossary = {folded(wrong): right for wrong, right in glossary.items()}
        self._phrases = sorted(self._glossary)
        self._mender = Mender() if "" in glossary.values() else None
        self._before = ""
        self._undecided = ""

    @property
    def held(self) -> str:
        return (self._mender.held if self._mender else "") + self._undecided

    def feed(self, text: str) -> str:
        self._undecided += text
        written = self._release(is_whole=False)
        return self._mender.feed(written) if self._mender else written

    def finish(self) -> str:
        """Release all that is held. More text may follow, but no phrase runs on into it."""
        written = self._release(is_whole=True)
        return self._mender.feed(written) + self._mender.finish() if self._mender else written

    def preview(self, more: str) -> str:
        """What would be written for the held text, if `more` were all that followed."""
        trial = copy(self)
        trial._mender = copy(self._mender)
        written = trial.feed(more) + trial.finish()
        return written.replace(CHUNK_BREAK, "").replace(CHUNK_JOIN, "")

    def _release(self, is_whole: bool) -> str:
        """Replace the phrases in as much of the text as is decided."""
        text = self._before + self._undecided
        written = ""
        done = at = len(self._before)
        while at < len(text):
            try:
                end = self._phrase_end(text, at, is_whole)
            except _Undecided:
                break
            if end is None:
                at += 1
                continue
            end, replacement = self._replacement(text, at, end)
            written += text[done:at] + replacement
            done = at = end
        self._before, self._undecided = text[:at][-_CONTEXT:], text[at:]
        return written + text[done:at]

    def _phrase_end(self, text: str, start: int, is_whole: bool) -> int | None:
        """Where the longest phrase ends that starts at `start`, if any does."""
        if text[start].isspace() or (start and _are_one_word(text[start - 1], text[start])):
            return None
        longest = None
        for end in range(start + 1, min(len(text), start + _MAX_HELD) + 1):
            key = folded(text[start:end])
            if text[end - 1].isspace() and not is_unspaced(key[-1]):
                key += " "
            if key in self._glossary and not text[end - 1].isspace():
                word_end = end + len(_hangul_at(text, end))
                if text[word_end : word_end + 2] in _MAY_JOIN and not is_whole:
                    raise _Undecided
                if _is_whole_phrase(text, start, end, is_deleted=not self._glossary[key]):
                    longest = end
            elif not self._starts_phrase(key):
                return longest
        if is_whole or len(text) - start >= _MAX_HELD:
            return longest
        raise _Undecided

    def _starts_phrase(self, key: str) -> bool:
        """Whether any phrase is longer than `key`, and starts with it."""
        index = bisect_right(self._phrases, key)
        return index < len(self._phrases) and self._phrases[index].startswith(key)

    def _replacement(self, text: str, start: int, end: int) -> tuple[int, str]:
        """What is written for the phrase from `start` to `end`, and where the text goes on."""
        right = self._glossary[folded(text[start:end])]
        joins = CHUNK_JOIN * text.count(CHUNK_BREAK, start, end)
        has_capital = text[start].isupper()
        if not right:
            return end, joins + (DELETED_CAPITAL if has_capital else DELETED)
        opens_sentence = _BEFORE_SENTENCE.search(text[max(0, start - _CONTEXT) : start])
        if opens_sentence and has_capital and right.islower():
            right = right[0].upper() + right[1:]
        ending = _hangul_at(text, end)
        if _are_particles(ending, text[start:end]):
            return end + len(ending), right + _particles_after(right, ending) + joins
        return end, right + joins


def _is_whole_phrase(text: str, start: int, end: int, is_deleted: bool) -> bool:
    """A phrase that is deleted must leave no part of a word behind, not even a particle."""
    if is_deleted:
        if _IN_COMPOUND.match(text, start) or _IN_COMPOUND.match(text, end):
            return False
    elif _are_particles(ending := _hangul_at(text, end), text[start:end]):
        end += len(ending)
    return _is_boundary(text, start) and _is_boundary(text, end)


def _is_boundary(text: str, at: int) -> bool:
    if at in (0, len(text)):
        return True
    return not (_are_one_word(text[at - 1], text[at]) or _INSIDE_WORD.match(text, at))


def _are_one_word(before: str, after: str) -> bool:
    if is_accent(after):
        return True
    is_letter = before.isalnum() or is_accent(before)
    return is_letter and after.isalnum() and not (is_unspaced(before) or is_unspaced(after))


def _hangul_at(text: str, start: int) -> str:
    """The Korean letters from `start` on."""
    found = _HANGUL.match(text, start)
    return found[0] if found else ""


def _are_particles(ending: str, word: str) -> bool:
    """Whether `ending` is only particles. After one syllable it is as likely to make a new word."""
    is_long_enough = len(_composed(word)) > 1
    return bool(ending) and is_long_enough and bool(_PARTICLES.fullmatch(_composed(ending)))


def _particles_after(word: str, ending: str) -> str:
    """`ending` in the form that it has after `word`. Only Korean spelling tells which that is."""
    last, particles = _composed(word)[-1], _composed(ending)
    if not "가" <= last <= "힣":
        return ending
    final = (ord(last) - ord("가")) % _FINALS
    for after_consonant, after_vowel in _PAIRS:
        for form in (after_consonant, after_vowel):
            # Before more syllables, 이 is the verb "to be", which can follow any word.
            if particles.startswith(form) and (form != "이" or particles == form):
                is_open = final == 0 or (final == _RIEUL and after_vowel == "로")
                return (after_vowel if is_open else after_consonant) + particles.removeprefix(form)
    return ending


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)
