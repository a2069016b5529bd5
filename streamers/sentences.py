"""Says where a sentence ends: by its marks alone, or by the rules of its language.

A full stop may only end an abbreviation. sentencex knows those of each language, and the words
that start English sentences. It is asked about one word at a time, so no text has to be held.
"""

import re
from functools import lru_cache

STOPS = ".!?…。！？؟।"
CLOSING_MARKS = "\"'”’“‘»›«‹)]）」』"
"""What may follow a sentence's last mark. German closes a quotation with “ or «."""
SPACES = " \u00a0\u202f"
SENTENCE_BREAK = rf"(?:[{STOPS}][{re.escape(CLOSING_MARKS)}]*\s|[。！？])"
"""A pattern for the end of a sentence within a text, with the space after it."""

_TELLING_PAUSE_SECONDS = 0.6  # nobody waits this long within a name or a date

_TITLES = (
    "Mr|Mrs|Ms|Mx|Dr|St|Prof|Rev|Hon|Gen|Col|Capt|Lt|Sgt|Gov|Sen|Rep|Pres|Mt|Messrs|vs"
    "|Mme|Mlle|MM|Hr|Fr|Nr|Sr|Sra|Srta|Dra|Sig|Dott"
)
_LEAD_IN = r"""[\s"'“‘„«(]*"""
_TITLE = re.compile(
    rf"{_LEAD_IN}({_TITLES})\.|\s*(Mr|Mrs|Ms|Dr|Miss|Sir|Herr|Frau|Madame|Monsieur)"
)
_INITIALS = re.compile(rf"{_LEAD_IN}(?!I\.$)(\w\.)*[A-ZÀ-ÞА-Я]\.")
_ORDINAL = re.compile(rf"{_LEAD_IN}\d{{1,3}}\.|{_LEAD_IN}\d\d?\.\d\d?\.")
_DOTTED_WORD = re.compile(rf"{_LEAD_IN}([^\W\d][\w.]*\.)")
_DOTTED_LETTERS = re.compile(r"(\w\.){2,}")
_ABBREVIATION = re.compile(r"\s*((\w\.)+|(Jr|No)\.|\d\d?\.)")
_AFTER_A_STOP = CLOSING_MARKS + SPACES  # French puts a space before »
_FIRST_WORD = re.compile(r"\W*(\w*)")
# The languages that write "15." for "15th".
_DOTTED_ORDINALS = "bs cs da de et fi fo hr hu is lb lv nn no pl sk sl sr tr"
# Words that start a sentence and are no name, which sentencex lacks.
_STARTERS = {
    "en": "I Nobody None Someone Somebody Something Anyone Anybody Okay OK Oh Yeah",
    "de": "Ich Du Er Sie Es Wir Man Der Die Das Ein Eine Dann Danach Aber Und Niemand",
    "fr": "Je J Tu Il Elle On Nous Vous Ils Elles Ce C Les Mais Et Puis Alors Personne",
    "es": "Yo Él Ella El Los Las Es No Pero Y Luego Entonces Nadie",
}


def without_closing_marks(text: str) -> str:
    return text.rstrip(_AFTER_A_STOP)


def has_stop(text: str) -> bool:
    """Whether `text` ends as a sentence does. An abbreviation does too."""
    bare = text.rstrip().rstrip(_AFTER_A_STOP)
    return bare != "" and bare[-1] in STOPS


def is_last_word(word: str) -> bool:
    """Whether `word` surely ends its sentence, for when the next word is not known yet."""
    return has_stop(word) and not (_ABBREVIATION.fullmatch(word) or binds_next(word))


def binds_next(word: str) -> bool:
    """Whether `word` is a title or an initial, which as a rule belongs with a name after it."""
    return bool(_TITLE.fullmatch(word) or _INITIALS.fullmatch(word))


def is_ordinal(word: str, language: str | None) -> bool:
    """Whether `word` may be an ordinal number, as in "am 15. Mai". An unknown language may."""
    if language and language not in _DOTTED_ORDINALS.split():
        return False
    return bool(_ORDINAL.fullmatch(word))


def ends_sentence(word: str, following: str, pause: float = 0, language: str | None = None) -> bool:
    """Whether a sentence ends with `word`, if `following` comes `pause` seconds after it."""
    if not has_stop(word):
        return False
    if word.endswith(("...", "…", *CLOSING_MARKS, *SPACES)):
        return not following.lstrip()[:1].islower()  # "Why?" he asked.
    if not word.endswith("."):
        return True
    if _TITLE.fullmatch(word):
        return False
    is_shortened = _INITIALS.fullmatch(word) or _is_abbreviation(word, following, language or "en")
    if is_shortened or is_ordinal(word, language):
        return _starts_sentence(following, pause, language)
    return True


def _is_abbreviation(word: str, following: str, language: str) -> bool:
    """Whether `word` is like "a.m.", or the splitter would go on after it even to a name."""
    dotted = _DOTTED_WORD.fullmatch(word)
    if not dotted or dotted[1] == "I.":
        return False
    if _DOTTED_LETTERS.fullmatch(dotted[1]):
        return True
    if language == "en" and dotted[1].islower() and following.strip()[:1].isupper():
        return False  # in speech, "me." and "no." are words, though the splitter lists them
    return not _splits(dotted[1], "Name", language)


def _starts_sentence(word: str, pause: float, language: str | None) -> bool:
    """Whether `word` starts a sentence, though it comes after a stop that need not end one."""
    first = _FIRST_WORD.findall(word)[0]  # the "It" of "It's"
    if not first[:1].isupper() or _INITIALS.fullmatch(word):
        return False
    if pause >= _TELLING_PAUSE_SECONDS:
        return True
    languages = [language] if language else list(_STARTERS)
    if any(first in _STARTERS.get(each, "").split() for each in languages):
        return True
    return "en" in languages and _splits("U.K.", first, "en")


@lru_cache(maxsize=4096)
def _splits(word: str, following: str, language: str) -> bool:
    import sentencex  # type: ignore[import-untyped]

    return len(sentencex.segment(language, f"so {word} {following} so")) > 1
