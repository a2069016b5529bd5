"""Where text may be broken, and how wide it is."""

import re
import unicodedata
from functools import cache, lru_cache
from itertools import accumulate
from typing import Any

from ..filters.chunking import is_unspaced

_TITLES = "Mr Mrs Ms Mx Dr St Prof Rev Hon Gen Col Capt Lt Sgt Gov Sen Rep Pres Mt Messrs vs"
_TITLES += " Mme Mlle MM Hr Fr Nr Sr Sra Srta Dra Sig Dott"
_BOUND = re.compile(rf"""[\s"'“‘(]*({_TITLES.replace(" ", "|")}|(?!I\.$)(\w\.)*[A-ZÀ-ÞА-Я])\.""")
_UNDOTTED = re.compile(r"\s*(Mr|Mrs|Ms|Dr|Miss|Sir|Herr|Frau|Madame|Monsieur)")
_LEADING = {"a", "an", "the", "my", "our", "your", "his", "their", "of", "to", "in", "and", "i"}
_CLOSERS = "\"'”’»)]」』）"


def columns(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_columns_of, text))


@lru_cache(maxsize=4096)
def _columns_of(character: str) -> int:
    if unicodedata.category(character) in ("Mn", "Me", "Cf"):
        return 0
    return 2 if unicodedata.east_asian_width(character) in "WF" else 1


def binds_next(word: str) -> bool:
    """Whether it is a title or an initial, which belongs with the name after it."""
    return bool(_BOUND.fullmatch(word) or _UNDOTTED.fullmatch(word))


def break_cost(word: str, pause: float) -> float:
    """How bad a break after `word` is: 0 at a sentence's end, and about 1 within a clause."""
    if binds_next(word):
        return 1000.0
    last = word.rstrip(_CLOSERS)[-1:] or "."
    if last in ".!?…。！？؟।":
        return 0.0
    if last in ",;:—、，；：،" or (is_unspaced(last) and not last.isalnum()):
        return 0.3
    return 0.6 if pause >= 0.25 else 1.5 if word.strip().lower() in _LEADING else 1.0


def phrase_starts(run: str) -> set[int]:
    """Where a run without spaces may be broken. In Japanese, Chinese and Thai, between phrases."""
    if not any(map(is_unspaced, run)):
        return set()
    scripts = {"japanese": "[ぁ-ヿ]", "thai": "[ก-๛]", "simplified_chinese": "[一-鿿]"}
    language = next((name for name, found in scripts.items() if re.search(found, run)), None)
    starts = {*accumulate(map(len, _parser(language).parse(run) if language else run))}
    starts |= {found.end() for found in re.finditer(r"[、。，！？；：,!?]+[」』）”]*", run)}
    return {at for at in starts if at < len(run) and _may_part(run, at)}


def _may_part(run: str, at: int) -> bool:
    kind = unicodedata.category(run[at])
    in_number = run[at - 1].isdigit() or re.match(r"\d[.,:]\d", run[max(0, at - 2) : at + 1])
    opens = unicodedata.category(run[at - 1]) in ("Ps", "Pi")
    in_latin = run[at - 1 : at + 1].isascii() and run[at - 1 : at + 1].isalnum()
    return (kind[0] in "LN" or kind in ("Ps", "Pi")) and not (in_number or opens or in_latin)


@cache
def _parser(language: str) -> Any:
    import budoux

    return getattr(budoux, f"load_default_{language}_parser")()
