"""Says what the words of a text or a query are, for searching. SQLite's FTS5 does the rest.

Scripts without spaces are indexed a character at a time, and asked for as runs of characters.
"""

import re
import unicodedata
from collections.abc import Iterator
from itertools import groupby, pairwise
from typing import NamedTuple

TOKENIZER = "porter unicode61 categories 'L* N* M*'"

_IDEOGRAPHS = "\u3005-\u3007\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
# Korean has spaces, but joins its particles to the word.
_SYLLABLES = "\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff\uac00-\ud7a3"
# Thai, Lao, Tibetan, Myanmar and Khmer, whose characters are letters and so say less.
_UNSPACED_LETTERS = "\u0e01-\u0eff\u0f40-\u0fbc\u1000-\u1049\u1050-\u109f\u1780-\u17d3"
_UNSPACED = re.compile(f"[{_IDEOGRAPHS}{_SYLLABLES}{_UNSPACED_LETTERS}]+")
_IDEOGRAPH = re.compile(f"[{_IDEOGRAPHS}]")
_UNSPACED_LETTER = re.compile(f"[{_UNSPACED_LETTERS}]")
_CHINESE_OR_JAPANESE_QUESTION = re.compile("[?？吗嗎谁誰哪何]|什么|什麼|多少|怎么|怎麼|どこ|いつ")

# Accents, the vowel points of Hebrew and Arabic, soft hyphens, joiners and variation selectors.
_UNSPOKEN = re.compile(
    "[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u0640\u064b-\u065f\xad\u200c\u200d\u2060\ufe00-\ufe0f]"
)
# Unicode gives these no plain form. The last two are Arabic's, which people write either way.
_PLAIN_LETTERS = {
    "\u0131": "i", "ł": "l", "ø": "o", "đ": "d", "œ": "oe", "æ": "ae",
    "\u0649": "\u064a", "\u0629": "\u0647",
}  # fmt: skip
# Those of Arabic, the scripts of India, Thai and others.
_PLAIN_DIGITS = {
    digit: str(int(digit)) for digit in map(chr, range(0x660, 0x1800)) if digit.isdecimal()
}
_PLAIN_FORMS = _PLAIN_LETTERS | _PLAIN_DIGITS
_HAS_PLAIN_FORM = re.compile(f"[{''.join(_PLAIN_FORMS)}]")
_DIGITS = re.compile("([0-9]+)")
_MARK_IN_FIGURE = re.compile(r"(?<=\d)[.,](?=\d)")
_GROUPED_FIGURE = re.compile(r"([0-9][0-9]{0,2}(?:[., ][0-9]{3}(?![0-9]))+)([.,][0-9]+)?")
# Arabic and Hebrew join "the", "and", "in" and the like to the next word.
_ARABIC_PREFIX = "[\u0648\u0641]?(?:[\u0628\u0643]?\u0627\u0644|\u0644\u0644)|\u0648"
_HEBREW_PREFIX = "\u05d5?[\u05d1\u05d4\u05db\u05dc\u05de\u05e9]|\u05d5"
_HEBREW_OR_ARABIC = re.compile("[\u05d0-\u064a]")
_AFTER_PREFIX = re.compile(rf"\b(?:{_ARABIC_PREFIX}|{_HEBREW_PREFIX})(\w{{3,}})")
_BROKEN_WORD = re.compile(r"\b(\w++)-\n\s*(\w+)")

_FOREIGN = re.compile(
    r"[À-ÖØ-öø-ɏͰ-ԯ]|\b(?:[Dd]er|[Dd]as|dem|und|ist|sind|nicht|eine?|wird|werden|mit|von|auf)\s"
)
_ENDING = re.compile(
    r"(?<=\w{4})(?:e[mnrs]|ern|[ao]s|[aeiouns]|[ая]ми?|[ое]го|[оеыи][вмих]|[аеиоуыьюя]{1,2})$"
)
# English, German, French and Spanish. One that means something in another of them is not here.
_COMMON_WORDS_TEXT = """
    a about an and are as at be been by did do does for from had has have how i in is it its many
    me much my of on or our s that the their there these they this to was we were what when where
    which who whom whose why with you your
    auf das dem der des ein eine einem einen einer es fur im ist sich sind und viele von wann warum
    welche welchem welchen welcher welches wer werden wie wird wo wurde wurden zu zum zur
    d de du en est et l la le les qu que quel quelle qui un une cual cuando del donde el las los una
"""
_COMMON_WORDS = frozenset(_COMMON_WORDS_TEXT.split())
# Common words, but not such as "in" that several languages share. Other letters are foreign too.
_ENGLISH_SIGN = re.compile(
    r"\b(?:the|and|that|this|with|from|you|your|it|its|be|been|are|were|has|have|had|not|they|their"
    r"|she|his|what|which|who|when|where|how|why|does|did|can|would|should|or|of|for|at|by|is|to)\b"
)
_FOREIGN_SIGN = re.compile(
    r"\b(?:der|die|das|de[mns]?|und|ist|sind|nicht|ein|eine[mnrs]?|wird|wurden?|mit|von|auf|im"
    r"|zu[mr]?|wie|wer|wo|wann|warum|welche[mnrs]?|les?|la|une?|et|est|du|qu[ei]|el|los|las|una|en"
    r"|del|il|di|che|het|een|van|och|og|na|nie|se)\b|[^\W\d_a-z]"
)


class Query(NamedTuple):
    """Phrases, each of one or more tokens between spaces. Their only signs are in figures."""

    wanted: list[str]
    """A passage needs one of these."""
    welcome: list[str]
    """These only raise the score of a passage that has them too."""


def indexed(text: str) -> str:
    """`text` as FTS5 gets it. A word that is broken at the end of a line is there whole too."""
    if "-\n" in text:
        text = " ".join([text, *(start + end for start, end in _BROKEN_WORD.findall(text))])
    folded = _folded(text)
    return _spaced(" ".join([folded, *_other_forms(folded)]))


def parse_query(text: str) -> Query:
    """Words such as "the" count only in a query that has no others."""
    folded = _folded(text)
    spaced = _UNSPACED.sub(" ", folded)
    words = [_spaced(spaced[start:end]).strip() for start, end in _word_spans(spaced)]
    wanted = [word for word in words if word not in _COMMON_WORDS]
    wanted += [_spaced(form).strip() for form in _other_forms(folded)]
    welcome = [f"{word} {following}" for word, following in pairwise(words)]
    for run in _UNSPACED.findall(folded):
        length = min(len(run), 4 if _UNSPACED_LETTER.match(run) else 2)
        wanted += [" ".join(run[at : at + length]) for at in range(len(run) - length + 1)]
        # In a sentence, an ideograph may be a word. Otherwise it is only part of one.
        if _CHINESE_OR_JAPANESE_QUESTION.search(folded):
            wanted += _IDEOGRAPH.findall(run)
        else:
            welcome += _IDEOGRAPH.findall(run)
    return Query(list(dict.fromkeys(wanted or words)), list(dict.fromkeys(welcome)))


def is_foreign(text: str) -> bool:
    """Whether it seems to be in an alphabet, but not in English, which alone FTS5 can stem."""
    return " the " not in text and bool(_FOREIGN.search(unicodedata.normalize("NFC", text)))


def is_english(text: str) -> bool:
    """Whether its commonest words and its letters say so, or say nothing either way."""
    lower = unicodedata.normalize("NFC", text).lower()
    return len(_ENGLISH_SIGN.findall(lower)) >= len(_FOREIGN_SIGN.findall(lower))


def foreign_stem(word: str) -> str | None:
    """What the forms of a word start with in many languages. A short word has no telling start."""
    return _ENDING.sub("", word) if len(word) >= 4 and word.isalpha() else None


def token_spans(text: str) -> Iterator[tuple[int, int]]:
    """Where each word is, and each character of a script without spaces."""
    for start, end in _word_spans(text):
        cuts = {start, end}
        for run in _UNSPACED.finditer(text, start, end):
            cuts.update(range(run.start(), run.end() + 1))
        yield from pairwise(sorted(cuts))


def _word_spans(text: str) -> Iterator[tuple[int, int]]:
    """The `re` module's words won't do, since they end at a mark, such as a vowel of Hindi.

    A figure such as 3.14 is one word.
    """
    start = 0
    for is_word, characters in groupby(_MARK_IN_FIGURE.sub("0", text), _is_in_word):
        end = start + len(list(characters))
        if is_word:
            yield start, end
        start = end


def _is_in_word(character: str) -> bool:
    return unicodedata.category(character)[0] in "LNM" or character == "\xad"


def _other_forms(folded: str) -> list[str]:
    """1,250 as 1250, and words without their prefixes.

    These are only added, since the comma may part two cells, and the prefix may be part of a word.
    """
    forms = [
        "".join(_DIGITS.findall(groups)) + fraction
        for groups, fraction in _GROUPED_FIGURE.findall(folded)
    ]
    if _HEBREW_OR_ARABIC.search(folded):  # which is far quicker to rule out
        forms += _AFTER_PREFIX.findall(folded)
    return forms


def _folded(text: str) -> str:
    """Without case, accents or ligatures, and with the digits 0 to 9."""
    if text.isascii():
        return text.lower()
    text = text.encode(errors="replace").decode().replace("™", " ")  # which would become "tm"
    bare = _UNSPOKEN.sub("", unicodedata.normalize("NFKD", text).casefold())
    bare = _HAS_PLAIN_FORM.sub(lambda found: _PLAIN_FORMS[found[0]], bare)
    return unicodedata.normalize("NFC", bare)


def _spaced(text: str) -> str:
    """Digits are set apart too, since a footnote's number clings to the word before it."""
    if not text.isascii():
        text = _UNSPACED.sub(lambda run: f" {' '.join(run[0])} ", text)
    return " ".join(_DIGITS.split(text))
