"""Ranks texts by a query's words, with BM25 in SQLite's FTS5. All of it is in memory.

FTS5 stems English. A text in another language is also in the column `foreign_text`, where a word
matches by how it starts, and within a compound.
"""

import math
import sqlite3
from itertools import islice

from .words import TOKENIZER, foreign_stem, indexed, is_foreign, parse_query, token_spans

_FOREIGN_WEIGHT = 0.5
# FTS5 gives no weight to a word that half of the rows have, which among very few is every word.
_BLANK_ROWS = 8
_LEAST_COMPOUND_PART = 5  # letters
_MAX_COMPOUNDS = 20
_MAX_PHRASES = 500  # of a query. A whole document given as one would take minutes.


class WordRanking:
    """Texts by their numbers, which start at 0. One thread at a time may use it."""

    def __init__(self) -> None:
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        self._database.executescript(f"""
            PRAGMA temp_store = MEMORY;
            CREATE VIRTUAL TABLE texts USING fts5(text, foreign_text, tokenize = "{TOKENIZER}");
            CREATE VIRTUAL TABLE vocabulary USING fts5vocab(texts, col);
        """)
        self._database.executemany(
            "INSERT INTO texts(rowid) VALUES (?)", [[number] for number in range(-_BLANK_ROWS, 0)]
        )
        self._has_foreign_text = False
        self._foreign_words: list[str] | None = None

    def __del__(self) -> None:
        self._database.close()

    def add(self, number: int, text: str) -> None:
        self.add_tokens(number, indexed(text), is_foreign(text))

    def remove(self, number: int) -> None:
        self._database.execute("DELETE FROM texts WHERE rowid = ?", [number])

    def ranked(self, query: str) -> list[tuple[int, float]]:
        """The number and score of each text that has a word of the query, best first."""
        wanted, welcome = parse_query(query)
        if not wanted:
            return []
        expression = self._any_form_of(wanted)
        if welcome:
            expression = f"({expression}) AND ({expression} OR {_any_of(welcome)})"
        return self._database.execute(
            "SELECT rowid, -bm25(texts, 1, ?) AS score FROM texts(?) ORDER BY score DESC, rowid",
            [_FOREIGN_WEIGHT, expression],
        ).fetchall()

    def full_score(self, query: str, texts: int) -> float:
        """About what one of so many `texts` would score, if it alone had all the query's words."""
        wanted, welcome = parse_query(query)
        rarity = math.log((texts + _BLANK_ROWS) / 1.5)
        return rarity * min(len(wanted), _MAX_PHRASES) * (2 if welcome else 1)

    def highlighted(self, query: str) -> tuple[str, ...]:
        """The columns of the first text that matches, with brackets around what does."""
        wanted = parse_query(query).wanted
        if not wanted:
            return ()
        rows = self._database.execute(
            "SELECT highlight(texts, 0, '[', ']'), highlight(texts, 1, '[', ']') FROM texts(?)",
            [self._any_form_of(wanted)],
        )
        return rows.fetchone() or ()

    def add_tokens(self, number: int, tokens: str, foreign: bool) -> None:
        if foreign:
            self._has_foreign_text, self._foreign_words = True, None
        self._database.execute(
            "INSERT INTO texts(rowid, text, foreign_text) VALUES (?, ?, ?)",
            [number, tokens, tokens if foreign else ""],
        )

    def _any_form_of(self, phrases: list[str]) -> str:
        forms = [_any_of(phrases)]
        if self._has_foreign_text:
            for stem in filter(None, map(foreign_stem, phrases[:_MAX_PHRASES])):
                forms.append(f'foreign_text:"{stem}"*')
                forms += [f'foreign_text:"{word}"' for word in self._compounds_with(stem)]
        return " OR ".join(forms)

    def _compounds_with(self, stem: str) -> list[str]:
        """Such as "kundigungsfrist" for "frist"."""
        if len(stem) < _LEAST_COMPOUND_PART:
            return []
        if self._foreign_words is None:
            rows = self._database.execute("SELECT term FROM vocabulary WHERE col = 'foreign_text'")
            self._foreign_words = [word for (word,) in rows]
        compounds = (word for word in self._foreign_words if word.find(stem, 3) > 0)
        return list(islice(compounds, _MAX_COMPOUNDS))


def matches(query: str, text: str) -> list[tuple[int, int]]:
    """Where each word of `text` that matches the query starts and ends."""
    spans = list(token_spans(text))
    ranking = WordRanking()
    tokens = "|".join(indexed(text[start:end]) for start, end in spans)
    ranking.add_tokens(0, tokens, is_foreign(text))
    found = set()
    for column in ranking.highlighted(query):
        is_open = False  # a match may go on over several spans
        for span, token in zip(spans, column.split("|"), strict=False):
            if is_open or "[" in token:
                found.add(span)
                is_open = token.rfind("]") <= token.rfind("[")
    return sorted(found)


def _any_of(phrases: list[str]) -> str:
    return " OR ".join(f'text:"{phrase}"' for phrase in phrases[:_MAX_PHRASES])
