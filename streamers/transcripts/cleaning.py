"""Cleans a stream of text a sentence at a time, each chunk by the rules of its own language."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from copy import copy
from itertools import chain, groupby

from ..events import ChunkEnd, End, Event, Notice, Start
from ..languages import language_name
from ..sentences import is_last_word
from .cleaning_rules import OTHER, RULES, CleaningRules, language_votes
from .disfluencies import with_deletions_marked
from .mending import CHUNK_BREAK, CHUNK_JOIN, Mender

_MAX_HELD = 300  # characters of ended chunks that wait for the rest of their sentence
_LOOK_AHEAD = 2000  # characters that are read to tell the language of a text that names none
_CLEAR_LEAD = 2  # telltale words
# A filler that is a word of another language, where no comma shows it to be a filler.
_WORD_ELSEWHERE = re.compile(r"\b(um|er|em) \w", re.IGNORECASE)


class LanguageFollower:
    """Knows which rules fit the text: by the language that its events name, or else by its words.

    `language` overrules both.
    """

    def __init__(self, language: str | None) -> None:
        self._given = language
        self._named: str | None = None
        self._guessed: str | None = None
        self._left_alone: list[str | None] = []

    def following(self, events: Iterable[Event], label: str, live: bool) -> Iterator[Event]:
        """Pass the events on, with a warning about `label` for each language that has no rules."""
        coming = iter(events)
        for event in coming:
            yield event
            if isinstance(event, Start):
                self._named = event.language
                break
        ahead = [] if live or self._given or self._named else self._read_ahead(coming)
        has_text = False
        for event in chain(ahead, coming):
            if isinstance(event, ChunkEnd) and event.text.strip():
                self._named = event.language or self._named
                self._guessed = self._leader(language_votes(event.text)) or self._guessed
                if self._language is not None:
                    yield from self._warning(label, event.index)
                has_text = True
            elif isinstance(event, End) and has_text and self._language is None:
                yield from self._warning(label, event.index)
            yield event

    def rules_for(self, text: str) -> CleaningRules | None:
        """The rules for the latest chunk. None if it has none, or its words raise a doubt."""
        votes = language_votes(text)
        language = self._language or self._leader(votes, lead=1)
        if language not in RULES:
            return None
        rules = RULES[language]
        against = max(votes.values(), default=0) - votes[language]
        if against >= _CLEAR_LEAD:
            return None
        if _WORD_ELSEWHERE.search(text):
            has_own_words = votes[language] or any(map(rules.is_small_word, text.lower().split()))
            if against or not (self._given or self._named or has_own_words):
                return None
        return rules

    @property
    def _language(self) -> str | None:
        return self._given or self._named or self._guessed

    def _read_ahead(self, coming: Iterator[Event]) -> list[Event]:
        """Read until the language is clear, and guess it. Gives the events that were read."""
        ahead, text = [], ""
        for event in coming:
            ahead.append(event)
            if isinstance(event, ChunkEnd):
                text += f" {event.text}"
                if self._leader(language_votes(text)) or len(text) > _LOOK_AHEAD:
                    break
        self._guessed = self._leader(language_votes(text), lead=1)
        return ahead

    @staticmethod
    def _leader(votes: Counter[str], lead: int = _CLEAR_LEAD) -> str | None:
        """The language that has `lead` more votes than any other, if one has."""
        if not votes:
            return None
        (first, most), *others = votes.most_common()
        next_most = others[0][1] if others else 0
        return first if most - next_most >= lead else None

    def _warning(self, label: str, index: int | None) -> Iterator[Notice]:
        language = self._language
        if language in RULES or language in self._left_alone:
            return
        self._left_alone.append(language)
        *others, last = (language_name(code).title() for code in RULES)
        known = f"Cleaning has rules for {', '.join(others)} and {last}"
        if language is None:
            message = f"its language is unclear, so it is left as said. {known}: name one with -l"
        elif language == OTHER:
            message = f"what is in another language is left as said. {known}"
        else:
            message = f"{language_name(language).title() or language} is left as said. {known}"
        yield Notice(f"{label}: {message}", index=index)


class Cleaner:
    """Takes text in which each chunk ends with a `CHUNK_BREAK`, as a `PhraseReplacer` does.

    A chunk waits for its end, which names its language, and then for the end of its sentence.
    """

    def __init__(self, languages: LanguageFollower) -> None:
        self._languages = languages
        self._mender = Mender()
        self._ended: tuple[tuple[CleaningRules | None, str], ...] = ()
        self._open = ""

    def feed(self, text: str) -> str:
        self._open += text
        if not text.endswith(CHUNK_BREAK):
            return ""
        self._end_chunk()
        held = "".join(chunk for _, chunk in self._ended)
        return self._release() if _ends_sentence(held) or len(held) > _MAX_HELD else ""

    def finish(self) -> str:
        """Release all that is held. More text may follow, but nothing runs on into it."""
        self._end_chunk()
        return self._release() + self._mender.finish()

    def preview(self, more: str) -> str:
        """What would be written for the held text, if `more` were all that followed."""
        trial = copy(self)
        trial._mender = copy(self._mender)
        written = trial.feed(more) + trial.finish()
        return written.replace(CHUNK_BREAK, "").replace(CHUNK_JOIN, "")

    def _end_chunk(self) -> None:
        if self._open:
            self._ended += ((self._languages.rules_for(self._open), self._open),)
            self._open = ""

    def _release(self) -> str:
        marked = ""
        for rules, chunks in groupby(self._ended, key=lambda pair: pair[0]):
            text = "".join(chunk for _, chunk in chunks)
            marked += with_deletions_marked(text, rules) if rules else text
        self._ended = ()
        starts = range(0, len(marked), _MAX_HELD)  # mending a long text at once is slow
        return "".join(self._mender.feed(marked[at : at + _MAX_HELD]) for at in starts)


def _ends_sentence(text: str) -> bool:
    """A sentence that trails off may be started again."""
    words = text.split()
    return not words or (is_last_word(words[-1]) and not words[-1].endswith(("...", "…")))
