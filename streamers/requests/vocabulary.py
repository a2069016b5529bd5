"""The names and terms that a recognizer is to favour: checks them, and reads lists of them."""

import os
import re
import unicodedata
from collections.abc import Iterable
from pathlib import Path

from ..errors import RequestError, StreamersError

MAX_TERMS = 5000
MAX_TERM_CHARACTERS = 100

_SEPARATORS = str.maketrans(dict.fromkeys(";:\t|[]，、；", ",") | dict.fromkeys("“”„", '"'))
_INVISIBLE = str.maketrans(dict.fromkeys("\ufeff\u200b\u00ad"))
# A comment or a heading, a spreadsheet's first line, and a document's notes.
_NO_TERMS = re.compile(r"#|sep=.$|\[(comment|footnote|endnote)( \d+)?\] ")
# What a document's reader puts for anything but text.
_MARK = re.compile(r"\[(picture|chart|diagram|page|comment|footnote|endnote)\b[^]]*\]")
# "1.", "(a)", "iv." and "2.1" label a list's items. "A." may be an initial.
_LIST_LABEL = r"\(?(\d+|[a-z]|[ivx]+)[.)]|\(?[A-Z]\)|\d\d?(\.\d\d?)+\.?"
_BULLET = re.compile(rf"^([-*+–•·]|{_LIST_LABEL})\s+")
_REMARK = re.compile(r"\s(\([^()]*\)|#.*|[-–—]\s[^,]*)")  # as in "Ann (host)" and "LCD - a screen"
_CELL = re.compile(r'\s*"([^"]*)"\s*(?=,|$)|([^,]+)')
_ARROW = re.compile(r"=>|⇒")
_FILE_NAME = re.compile(r"\.(txt|csv|tsv|md|lst|list|dic|json|docx?|rtf|xlsx?|pdf)$|^[.~]*/", re.I)


def checked_terms(terms: str | Iterable[str]) -> tuple[str, ...]:
    """Each term once, with single spaces. A string is a list, with commas or lines."""
    if isinstance(terms, str):
        terms = _listed(terms)
    tidy = (" ".join(unicodedata.normalize("NFC", term).split()) for term in terms)
    distinct = tuple(dict.fromkeys(term for term in tidy if any(map(str.isalnum, term))))
    if len(distinct) > MAX_TERMS:
        message = f"the vocabulary has {len(distinct):,} terms. The limit is {MAX_TERMS:,}."
        raise RequestError(message, "vocabulary")
    for term in distinct:
        if len(term) > MAX_TERM_CHARACTERS:
            message = (
                f"the term {term[:40]!r}... is over the limit of {MAX_TERM_CHARACTERS} characters. "
                "Put commas or line breaks between terms."
            )
            raise RequestError(message, "vocabulary")
    return distinct


def read_vocabulary(path: str | os.PathLike[str]) -> tuple[str, ...]:
    """The terms of a text file or a document."""
    from ..documents.reading import text_of

    text = text_of(Path(path), warn=lambda _: None)
    if text.startswith("{\\rtf"):
        raise StreamersError(f"{path} is rich text. Save it as plain text.")
    terms = _checked_list(text, f"{path}: ")
    if not terms:
        raise StreamersError(f"{path} has no terms. Write one on each line.")
    return terms


def terms_given(values: Iterable[str]) -> tuple[str, ...]:
    """The terms of values that a user typed, each of which is a file's name or a list."""
    terms: list[str] = []
    for value in values:
        path = os.path.expanduser(value)  # noqa: PTH111  Path's versions raise on a long list
        is_file = os.path.exists(path) and not os.path.isdir(path)  # noqa: PTH110, PTH112
        if is_file or (_FILE_NAME.search(value) and "," not in value):
            terms += read_vocabulary(path)
        else:
            terms += _checked_list(value)
    return _checked_list(terms)


def _checked_list(terms: str | list[str], place: str = "") -> tuple[str, ...]:
    try:
        return checked_terms(terms)
    except RequestError as error:
        raise StreamersError(f"{place}{error}") from None


def _listed(text: str) -> list[str]:
    """Of a glossary's line, `wrong => right`, only the right side is a term."""
    terms: list[str] = []
    for line in text.translate(_INVISIBLE).splitlines():
        line = line.strip()
        if not _NO_TERMS.match(line):
            line = _ARROW.split(_BULLET.sub("", line))[-1]
            line = _REMARK.sub("", _MARK.sub("", line))
            cells = _CELL.findall(line.translate(_SEPARATORS))
            terms += [quoted or bare for quoted, bare in cells]
    return terms
