"""Marks each sentence of an answer, as it streams, with the passages that it came from.

A small model that is asked to cite often names the wrong passage, or one that it never read. So it
is not asked. A sentence cites a passage if it has enough of that passage's words.
"""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from ..events import End, Event, Passage, Text, Thinking
from ..sentences import CLOSING_MARKS, is_last_word

# Thai, Lao, Burmese, Khmer, kana, Chinese characters and Hangul, where no space ends a word.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_TERM = re.compile(
    rf"(?P<figure>\d+(?:[.,]\d+)*)|(?P<run>[{_UNSPACED}]+)|[^\W\d_{_UNSPACED}]+",
)
_STEM_LETTERS = 5
_SHORT_WORD_LETTERS = 3
# What a term says about where it came from. In any language, the commonest words are short.
_FIGURE_WEIGHT, _PAIR_WEIGHT, _SHORT_WORD_WEIGHT, _LONG_WORD_WEIGHT = 12, 3, 1, 8
_UNASKED_FACTOR = 3  # the words that the question did not have are the answer itself
_LEAST_FURTHER_SHARE = 0.2  # of a sentence, that a second passage must add to the first

_UNSPACED_STOP = re.compile(rf"[。！？][{re.escape(CLOSING_MARKS)}]*$")
_LIST_MARKER = re.compile(r"^\s*\d+[.)]\s")
# A heading, a table's row, data, or a line that only leads to a list.
_NO_STATEMENT = re.compile(r"""\s*([#|{}]|".*":|\*\*[^*]*\*\*$)|.*[:：]\**$""")
_FENCE = re.compile(r"\s*(```|~~~)")
_LONGEST_MARK = 40  # characters


class Evidence:
    """Finds the passages that have at least `least_share` of what a sentence says."""

    def __init__(self, passages: Sequence[Passage], least_share: float, question: str = "") -> None:
        self._terms = {passage: _terms(_words_of(passage)).keys() for passage in passages}
        self._least_share = least_share
        self._asked = _terms(question)
        counts = Counter(term for terms in self._terms.values() for term in terms)
        self._rarity = {term: math.log(1 + len(passages) / count) for term, count in counts.items()}

    def behind(self, sentence: str) -> list[Passage]:
        """The best passage, and any others that add much to it."""
        weights = _terms(sentence)
        for term in weights.keys() - self._asked:
            weights[term] *= _UNASKED_FACTOR
        total = sum(weights.values())
        found: list[Passage] = []
        while True:
            best = max(self._terms, key=lambda passage: self._likeness(passage, weights))
            shared = weights.keys() & self._terms[best]
            added = sum(weights[term] for term in shared)
            if not added or (found and added < _LEAST_FURTHER_SHARE * total):
                break
            found.append(best)
            for term in shared:
                del weights[term]
        unfounded = sum(weights.values())
        return found if total - unfounded >= self._least_share * total else []

    def _likeness(self, passage: Passage, weights: dict[str, int]) -> float:
        terms = self._terms[passage]
        return sum(weight * self._rarity[term] for term, weight in weights.items() if term in terms)


def _words_of(passage: Passage) -> str:
    return f"{passage.speaker or ''} {passage.text}"


def _terms(text: str) -> dict[str, int]:
    """Figures, the stems of words and pairs of unspaced characters, each with its weight."""
    terms = {}
    for found in _TERM.finditer(unicodedata.normalize("NFKC", text).casefold()):
        word = found[0]
        if found["figure"]:
            terms[re.sub("[.,]", "", word)] = _FIGURE_WEIGHT
        elif found["run"]:
            terms.update({word[at : at + 2]: _PAIR_WEIGHT for at in range(len(word) - 1)})
        elif len(word) <= _SHORT_WORD_LETTERS:
            terms[word] = _SHORT_WORD_WEIGHT
        else:
            terms[word.removesuffix("s")[:_STEM_LETTERS]] = min(len(word), _LONG_WORD_WEIGHT)
    return terms


class SentenceMarker:
    """Passes text on, and adds what `mark_for` gives after each sentence outside code.

    A bracket that matches `lookalike` is dropped, since a reader would take it for such a mark.
    Only spaces and an open bracket are held back.
    """

    def __init__(self, mark_for: Callable[[str], str], lookalike: re.Pattern[str]) -> None:
        self._mark_for = mark_for
        self._lookalike = lookalike
        self._sentence = ""  # what has been passed on of it
        self._spaces = ""
        self._bracket = ""
        self._in_block = False
        self._in_span = False

    def feed(self, text: str) -> str:
        return "".join(map(self._take, text))

    def finish(self) -> str:
        """The rest of this answer. Another may follow."""
        rest = self._release_bracket() + self._end_sentence()
        self._spaces = ""
        self._in_block = self._in_span = False
        return rest

    def _take(self, character: str) -> str:
        if self._bracket:
            self._bracket += character
            if self._lookalike.fullmatch(self._bracket):
                self._bracket = ""
                self._spaces = self._spaces.rstrip(" ")
            elif character in "]\n" or len(self._bracket) > _LONGEST_MARK:
                return self._release_bracket()
            return ""
        if character == "[" and not self._is_in_code():
            self._bracket = character
            return ""
        return self._pass_on(character)

    def _is_in_code(self) -> bool:
        """Code need not be marked as such, as in argv[1]."""
        last = self._sentence[-1:]
        follows_a_name = not self._spaces and last.isascii() and last.isalpha()
        return self._in_block or self._in_span or follows_a_name

    def _release_bracket(self) -> str:
        held, self._bracket = self._bracket, ""
        return "".join(map(self._pass_on, held))

    def _pass_on(self, character: str) -> str:
        if character == "\n":
            self._spaces += character
            self._in_span = False
            return self._end_sentence()
        if character.isspace():
            self._spaces += character
            return ""
        mark = self._end_sentence() if self._starts_sentence(character) else ""
        if character == "`":
            self._in_span = not self._in_span
        text, self._spaces = self._spaces + character, ""
        self._sentence += text
        return mark + text

    def _starts_sentence(self, character: str) -> bool:
        if not self._sentence or self._in_block or self._in_span or character.islower():
            return False
        if _UNSPACED_STOP.search(self._sentence[-_LONGEST_MARK:]):
            return character not in CLOSING_MARKS
        return bool(self._spaces) and is_last_word(self._sentence.rsplit(maxsplit=1)[-1])

    def _end_sentence(self) -> str:
        sentence, self._sentence = self._sentence.strip(), ""
        if _FENCE.match(sentence):
            self._in_block = not self._in_block
            return ""
        if not sentence or self._in_block or _NO_STATEMENT.match(sentence):
            return ""
        return self._mark_for(_LIST_MARKER.sub("", sentence))


def marked(events: Iterable[Event], marker: SentenceMarker) -> Iterator[Event]:
    """The events, with the marks in each answer's text. No token id is lost."""
    answer = ""
    held_ids: tuple[int, ...] = ()  # those of text that has not been passed on
    for event in events:
        if isinstance(event, Text | Thinking | End):
            event, held_ids = replace(event, tokens=held_ids + event.tokens), ()
        if isinstance(event, Text):
            if not (text := marker.feed(event.text)):
                held_ids = event.tokens
                continue
            answer += text
            event = replace(event, text=text)
        elif isinstance(event, End):
            if text := marker.finish():
                yield Text(text, index=event.index)
            event, answer = replace(event, answer=answer + text), ""
        yield event
