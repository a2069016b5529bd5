"""Finds the fillers, stutters and repeated false starts of a text, and marks them as deleted.

Where a repetition may be meant, it stays. Of one that is not, the last try stays.
"""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from ..sentences import binds_next, has_stop
from .cleaning_rules import CleaningRules
from .mending import DELETED, DELETED_CAPITAL

_MAX_FALSE_START = 6  # words
_WORD = re.compile(r"([\w\u0300-\u036f]+(?:['’/@&-][\w\u0300-\u036f]+|[.:]\w+)*)")
_BREAKS_OFF = re.compile(r"\s*(?:\.\.\.|…|[—–]|--?)\s*")
_OPENS_WORD = re.compile(r"""(?:\A|[\s,—–…]|\.\.\.|--)["“„«(¿¡]*\Z""")
_QUOTE_BEFORE = re.compile(r"""["“„«]\s?\Z""")
_QUOTE_AFTER = re.compile(r"""\s?["”“»]""")
_CONSONANT = re.compile("[b-df-hj-np-tv-xz]")


@dataclass(eq=False)
class _Word:
    """`after` is the marks and spaces up to the next word."""

    text: str
    after: str
    before: str
    opens_sentence: bool
    is_meant: bool
    is_deleted: bool = False
    follows_a_try: bool = False

    @cached_property
    def key(self) -> str:
        return unicodedata.normalize("NFC", self.text).lower().replace("’", "'")

    @property
    def mark(self) -> str:
        return self.after.strip()

    @property
    def breaks_off(self) -> bool:
        return bool(_BREAKS_OFF.fullmatch(self.after))

    @property
    def is_cut_short(self) -> bool:
        """As "di-" is."""
        return self.after.startswith("-") and self.mark in ("-", "-,")

    @property
    def runs_on(self) -> bool:
        """Whether the next word is in the same sentence, and in the same quotation."""
        return self.mark in ("", ",") or self.breaks_off

    @property
    def is_name(self) -> bool:
        """Whether it has a capital that neither its place nor the English "I" accounts for."""
        if self.key.partition("'")[0] == "i":
            return False
        return self.text[1:] != self.text[1:].lower() or (
            self.text[0].isupper() and not self.opens_sentence
        )

    def drop_mark(self) -> None:
        self.after = re.sub(r"\S", "", self.after) or " "


def with_deletions_marked(text: str, rules: CleaningRules) -> str:
    """`text` with a mark in place of each word that is to go, for a `Mender` to close up."""
    opening, words = _split(text, rules)
    _delete_fillers(words, rules)
    for word in words:
        _drop_stammer(word, rules)
    _delete_repeats([word for word in words if not word.is_deleted], rules)
    return opening + "".join(_written(word) for word in words)


def _split(text: str, rules: CleaningRules) -> tuple[str, list[_Word]]:
    """What comes before the first word, and the words."""
    meant = {at for found in rules.meant.finditer(text) for at in range(*found.span())}
    opening, *parts = _WORD.split(text)
    words: list[_Word] = []
    at, before, opens_sentence = len(opening), opening, True
    for word, after in zip(parts[::2], parts[1::2], strict=True):
        words.append(_Word(word, after, before, opens_sentence, is_meant=at in meant))
        at, before = at + len(word) + len(after), after
        marks = after.rstrip("\"'“‘„«(¿¡")
        has_ended = has_stop(marks) and not binds_next(word + marks.strip())
        opens_sentence = has_ended or marks != after or "«" in after or ":" in after
    return opening, words


def _written(word: _Word) -> str:
    if not word.is_deleted:
        return word.text + word.after
    return (DELETED_CAPITAL if word.text[0].isupper() else DELETED) + word.after


def _delete_fillers(words: list[_Word], rules: CleaningRules) -> None:
    kept: _Word | None = None  # the last word that stays
    for word, following in zip(words, [*words[1:], None], strict=False):
        if not _is_filler(word, rules) or _is_in_a_name(kept, word, following):
            kept = word
            continue
        word.is_deleted = True
        if following and word.opens_sentence:
            following.opens_sentence = True
        if following and word.text[0].isupper() and "«" in word.before:  # and a space, in French
            following.text = following.text[0].upper() + following.text[1:]
        starts_clause = following is None or following.key in rules.conjunctions
        if kept and kept.key in rules.leading_on and kept.mark == "," and not starts_clause:
            kept.drop_mark()  # it was there only for the filler


def _is_filler(word: _Word, rules: CleaningRules) -> bool:
    if word.is_meant or not _OPENS_WORD.search(word.before):
        return False
    if word.key == "mm":  # which anywhere else may be a length
        return word.text == "Mm" and word.opens_sentence and word.mark in (",", ".", "...", "…")
    if not rules.filler.fullmatch(word.key):
        return False
    is_quoted = _QUOTE_BEFORE.search(word.before) and _QUOTE_AFTER.match(word.after)
    is_asked = word.mark.startswith(("?", "!")) and (word.opens_sentence or word.key == "eh")
    return not (is_quoted or is_asked or word.text.isupper())


def _is_in_a_name(previous: _Word | None, word: _Word, following: _Word | None) -> bool:
    """As in "Dr. Um" and "ask Um Kulthum"."""
    if not word.is_name:
        return False
    if previous and (_is_bare_name(previous) or binds_next(previous.text + previous.mark)):
        return True
    return bool(following and following.is_name and not word.mark)


def _drop_stammer(word: _Word, rules: CleaningRules) -> None:
    """Make "but" of "b-but", and "really" of "r-r-really". "T-test" and "re-read" are words."""
    *tries, whole = word.key.split("-")
    if not (tries and whole.isalpha() and all(whole.startswith(each) for each in tries)):
        return
    is_stammered = len(tries) > 1 and all(len(each) < min(4, len(whole)) for each in tries)
    is_small_word = rules.is_small_word(whole) and (
        whole in rules.never_twice or whole not in tries
    )
    if is_stammered or is_small_word:
        last = word.text.rpartition("-")[2]
        word.text = (
            last[0].upper() + last[1:] if word.opens_sentence and word.text[0].isupper() else last
        )
        word.key = whole


def _delete_repeats(words: list[_Word], rules: CleaningRules) -> None:
    """Whole words go first, so that "I I was I was" is seen to repeat "I was"."""
    for length in range(1, _MAX_FALSE_START + 1):
        kept: list[_Word] = []
        at = 0
        while at < len(words):
            coming = words[at : at + 2 * length + 2]
            tried = _false_start(kept[-1] if kept else None, coming, length, rules)
            if tried:
                _delete(tried, then=words[at + len(tried)])
            else:
                kept.append(words[at])
            at += len(tried) or 1
        words = kept


def _delete(tried: list[_Word], then: _Word) -> None:
    for word in tried:
        word.is_deleted = True
        word.drop_mark()
    then.follows_a_try = True
    then.opens_sentence, then.before = tried[0].opens_sentence, tried[0].before
    if then.text[0].isupper() and tried[0].text[0].islower() and then.key == tried[0].key:
        then.text = tried[0].text  # a recognizer may start afresh with a capital


def _false_start(
    previous: _Word | None, coming: list[_Word], length: int, rules: CleaningRules
) -> list[_Word]:
    """The first words of `coming`, if `length` of them are said again at once. Else none."""
    for tried in _tries(coming, length):
        again = coming[len(tried) : len(tried) + length]
        if len(again) < length or not _are_said_again(tried[:length], again):
            continue
        if not all(word.runs_on and not word.is_meant for word in tried):
            continue
        following = coming[len(tried) + length :]
        if length == 1:
            is_slip = _is_stutter(previous, tried, again[0], following, rules)
        else:
            is_slip = _is_restart(previous, tried, again, following, rules)
        if is_slip:
            return tried
    return []


def _tries(coming: list[_Word], length: int) -> Iterator[list[_Word]]:
    """The first words, and those with a stub after them, as in "my pa- my family"."""
    yield coming[:length]
    if length < len(coming):
        stub = coming[length]
        if stub.is_cut_short or (length > 2 and _CONSONANT.fullmatch(stub.text)):
            yield coming[: length + 1]


def _are_said_again(tried: list[_Word], again: list[_Word]) -> bool:
    """The last may have grown: "di- didn't", "it it's"."""
    last, last_again = tried[-1], again[-1]
    is_finished = last.is_cut_short and last_again.key.startswith(last.key)
    if not (is_finished or last.key in (last_again.key, last_again.key.partition("'")[0])):
        return False
    if any(character.isdigit() for word in tried for character in word.key):
        return False
    return [word.key for word in tried[:-1]] == [word.key for word in again[:-1]]


def _is_stutter(
    previous: _Word | None,
    tried: list[_Word],
    again: _Word,
    following: list[_Word],
    rules: CleaningRules,
) -> bool:
    word = tried[0]
    if word.is_cut_short and word.key != again.key:
        return again.key not in rules.conjunctions or word.opens_sentence  # "a- and b-sides"
    if not again.runs_on or _is_spelt_or_named(previous, word, again, following):
        return False
    if word.key in rules.never_twice:
        return True
    opens_clause = _opens_clause(previous, word, rules)
    is_said_thrice = word.follows_a_try or (bool(following) and following[0].key == word.key)
    is_surely_a_slip = opens_clause or tried[-1].breaks_off or is_said_thrice
    if word.key in rules.twice_over_a_comma:
        return is_surely_a_slip or word.mark != ","
    if word.key in rules.twice_within_a_clause:
        return is_surely_a_slip
    return tried[-1].is_cut_short and rules.is_small_word(word.key)


def _is_spelt_or_named(
    previous: _Word | None, word: _Word, again: _Word, following: list[_Word]
) -> bool:
    """As in "a a r o n", "plan A, a good one", "The The" and "World War I, I think"."""
    beside = {each.key for each in following[:1]}
    if previous and previous.runs_on:
        beside.add(previous.key)
    if word.key != "i" and len(word.key) == 1 and any(len(key) == 1 for key in beside - {word.key}):
        return True
    if word.is_name or (again.is_name and not word.mark):
        return True
    return word.text == "I" and word.mark == "," and bool(previous and _is_bare_name(previous))


def _is_bare_name(word: _Word) -> bool:
    return word.is_name and not word.mark


def _is_restart(
    previous: _Word | None,
    tried: list[_Word],
    again: list[_Word],
    following: list[_Word],
    rules: CleaningRules,
) -> bool:
    """Whether the first try was left unfinished, as "thank you, thank you" was not."""
    first, last = tried[0], tried[-1]
    if not (following and all(word.mark == "" for word in again[:-1]) and again[-1].runs_on):
        return False
    if any(word.mark for word in tried[:-1]) or len({word.key for word in tried}) == 1:
        return False
    if last.breaks_off:
        return rules.is_small_word(first.key) or rules.is_small_word(last.key)
    is_unfinished = last.key in rules.leading_on
    if not (is_unfinished or rules.is_small_word(first.key)):
        return False
    is_said_thrice = following[0].key == first.key
    if again[-1].mark == "," and not (is_unfinished or is_said_thrice):  # "I know, I know, but"
        return False
    if _is_chain(previous, tried, following[0], rules):
        return False
    if last.mark != "," or _opens_clause(previous, first, rules):
        return True
    # The comma may end a clause: "if you can, you can go", "the one I want, I want now".
    return is_unfinished and not (previous and previous.key in rules.subordinators)


def _is_chain(
    previous: _Word | None, tried: list[_Word], following: _Word, rules: CleaningRules
) -> bool:
    """As in "on and on and on", "day by day by day" and "a friend of a friend of a friend"."""
    first, last = tried[0], tried[-1]
    if previous and previous.key == last.key:
        return True
    is_linked = last.key in rules.conjunctions or not rules.is_small_word(first.key)
    return following.key == first.key and is_linked


def _opens_clause(previous: _Word | None, word: _Word, rules: CleaningRules) -> bool:
    if previous is None or word.opens_sentence:
        return True
    return bool(previous.mark) or previous.key in rules.conjunctions
