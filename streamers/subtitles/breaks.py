"""Says where text may be broken, how good a break there is, and how wide text is."""

import re
import unicodedata
from collections.abc import Callable
from functools import cache, lru_cache
from itertools import accumulate

from ..filters.chunking import is_unspaced
from ..sentences import binds_next, ends_sentence, is_ordinal, without_closing_marks

SENTENCE_END_COST = 0.0
_CLAUSE_END_COST = 0.3
_PAUSE_COST = 0.6
_MID_CLAUSE_COST = 1.0
_LEADING_WORD_COST = 1.5
_TITLE_COST = 1000.0
_PAUSE_SECONDS = 0.25

# These lead into the next word, so a line should not end with one.
_LEADING = {"a", "an", "the", "my", "our", "your", "his", "their", "of", "to", "in", "and", "i"}
_CLAUSE_ENDS = (*",;:—、，；：،!?…", "...")

NO_BREAK_SPACES = "\u00a0\u2007\u202f"
# Marks that some languages set apart by a space. As in Unicode's rules for line breaking
# (UAX #14), a line neither starts with a trailing one nor ends with a leading one.
_TRAILING_MARKS = re.compile(r"[»›”)\]!?:;,.…%‰؟،]+")
_LEADING_MARKS = re.compile(r"[«‹„(\[¿¡§№]+")
_GROUPED_DIGITS = re.compile(r"(?<!\d)\d{1,3}$")
_NUMBER_TAIL = re.compile(r"\d{3}(?!\d)|[€$£¥₽](?!\d)|°")  # of 10 000, 15 € and 20 °C

# The languages that BudouX has a model for, by a script that shows each. Japanese has Han too.
_SCRIPTS = {"japanese": "[ぁ-ヿ]", "thai": "[ก-๛]", "simplified_chinese": "[一-鿿]"}
_PHRASE_END = re.compile(r"[、。，！？；：,!?]+[」』）”]*")
_OPENERS = ("Ps", "Pi")  # Unicode's categories of opening brackets and quotes
_ZERO_WIDTH = ("Mn", "Me", "Cf")  # and of combining marks and format controls


def columns(text: str) -> int:
    """How many columns `text` fills, counting a wide character as two."""
    return len(text) if text.isascii() else sum(map(_character_columns, text))


@lru_cache(maxsize=4096)
def _character_columns(character: str) -> int:
    if unicodedata.category(character) in _ZERO_WIDTH:
        return 0
    return 2 if unicodedata.east_asian_width(character) in ("W", "F") else 1


def clings(word: str, following: str) -> bool:
    """Whether the space between two words is one at which no line may end, as in `15 %`."""
    if following[0] in NO_BREAK_SPACES:
        return True
    word, following = word.strip(), following.strip()
    if _TRAILING_MARKS.fullmatch(following) or _LEADING_MARKS.fullmatch(word):
        return True
    return bool(_GROUPED_DIGITS.search(word) and _NUMBER_TAIL.match(following))


def ends_clause(word: str) -> bool:
    word = without_closing_marks(word)
    if not word or word.endswith(_CLAUSE_ENDS):
        return True
    return not word[-1].isalnum() and is_unspaced(word[-1])


def break_cost(word: str, following: str, pause: float, language: str | None) -> float:
    """How bad a break after `word` is: 0 at a sentence's end, and about 1 within a clause."""
    if ends_sentence(word, following, pause, language):
        return SENTENCE_END_COST
    if binds_next(word) or is_ordinal(word, language):
        return _TITLE_COST
    if ends_clause(word):
        return _CLAUSE_END_COST
    if pause >= _PAUSE_SECONDS:
        return _PAUSE_COST
    if word.strip().lower() in _LEADING or word.endswith("."):
        return _LEADING_WORD_COST
    return _MID_CLAUSE_COST


def phrase_starts(run: str) -> set[int]:
    """Where text without spaces may be broken: in Japanese, Chinese and Thai, between phrases."""
    if not any(map(is_unspaced, run)):
        return set()
    starts = set(accumulate(len(phrase) for phrase in _phrases(run)))
    starts.update(found.end() for found in _PHRASE_END.finditer(run))
    return {at for at in starts if at < len(run) and _may_break_before(run, at)}


def _phrases(run: str) -> list[str]:
    """`run` in phrases, or in characters if no model knows its script."""
    for language, script in _SCRIPTS.items():
        if re.search(script, run):
            return _phrase_parser(language)(run)
    return list(run)


def _may_break_before(run: str, at: int) -> bool:
    before, after = run[at - 1], run[at]
    if before.isdigit() or re.match(r"\d[.,:]\d", run[max(0, at - 2) : at + 1]):
        return False  # within a number, or between it and its unit
    if unicodedata.category(before) in _OPENERS:
        return False
    if (before + after).isascii() and (before + after).isalnum():
        return False  # within a word in Latin letters
    category = unicodedata.category(after)
    return category.startswith(("L", "N")) or category in _OPENERS


@cache
def _phrase_parser(language: str) -> Callable[[str], list[str]]:
    import budoux

    loaders = {
        "japanese": budoux.load_default_japanese_parser,
        "thai": budoux.load_default_thai_parser,
        "simplified_chinese": budoux.load_default_simplified_chinese_parser,
    }
    return loaders[language]().parse
