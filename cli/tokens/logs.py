"""Finds the ids that stand under one name, in a log or any other text."""

import re
from collections.abc import Iterator

from streamers import StreamersError

from .literals import Literals, ids_in
from .scanner import Item, RowEnd, Scanner, may_name_ids

_MAX_NAMES_LISTED = 20

# What comes between a name and its value: `: `, `=`, or `": "` before a list saved as a string.
_AFTER_NAME = r"""\\?["']?[ \t]*[:=]\s*(?:["'](?=\[))?"""
# What opens a list: `[`, `tensor([[`, `Uint32Array(2) [` or `array('i', [`.
_OPENING = r"(?!torch\.Size)(?:[\w.]+(?:\(\d+\) ?|\((?:'\w', )?))?[\[(][\[(\s]*"
# Its first id: `15,`, JavaScript's `15n]` or llama.cpp's `'Hello':1`.
_FIRST_ID = r"(?:-?\d+[nL]?\s*[,\])\s]|'.{0,99}?':\d)"
# Two or more integers with no brackets, which don't run on into a date, a time or a fraction.
_INTEGERS = r"-?\d+(?:[,; \t] ?-?\d+)+(?![-:\w]|\.\d)"
_NAMED_LIST = re.compile(rf"(?<!\w)([^\W\d]\w*){_AFTER_NAME}(?={_OPENING}{_FIRST_ID}|{_INTEGERS})")
_LIST_OPENING = re.compile(_OPENING)

# Anything that starts as a number, or an ellipsis, so that what is wrong with it gets reported.
_NUMBER = r"(?:-?\d[-\w]*+(?:[.:]\d++)*+|\.\.\.|…)"
_UNIT = r" ?(?:%|(?:[mµn]?s|sec\w*|tokens)\b(?!\s*[:=]))"
_NUMBERS = re.compile(rf"(?P<all>{_NUMBER}(?P<more>(?:[,; \t]++{_NUMBER})*+))(?P<unit>{_UNIT})?")
_ONLY_INTEGERS = re.compile(r"[\[(]*\s*-?\d+(?:[,\s]+-?\d+)*[\])\s,]*")

_TYPE_CODE = re.compile(r"\barray\('\w', ")
_BRACED_LIST = re.compile(r"(?:\[\]\w+)?\{([-\d, ]+)\}")  # as Go and C print one
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_JSON_STRING = re.compile(r'"(?P<body>(?:[^"\\\n]++|\\.)*+)"(?P<colon>\s*:)?')
_RECORDS = re.compile(r"[\s\[]*\{")


def starts_with_record(text: str) -> bool:
    return _RECORDS.match(text) is not None


def list_names(text: str) -> list[str]:
    """The names in `text` that have a list of integers which could be ids."""
    searched = _without_texts(text) if starts_with_record(text) else _tidied(text)
    names = dict.fromkeys(_NAMED_LIST.findall(searched))
    return [name for name in names if may_name_ids(name)]


def several_lists(names: list[str], place: str) -> StreamersError:
    return StreamersError(
        f"{place}: there are lists of ids under {', '.join(names)}. Choose with --key."
    )


class NamedValues:
    """Gives each value of `key` as a row, and passes over the text around it.

    If the key was not `stated` by the user, it is an error to find other numbers that could be ids.
    """

    def __init__(self, scanner: Scanner, key: str, *, stated: bool, each_line: bool) -> None:
        self._scanner = Scanner(self._lines(scanner), scanner.name)  # it holds one line at a time
        self._key = key
        self._stated = stated
        self._each_line = each_line
        self._key_pattern = re.compile(rf"(?<!\w){re.escape(key)}{_AFTER_NAME}")
        self._names_seen: list[str] = []
        self._had_list = False
        self._had_lone_number = False

    def __iter__(self) -> Iterator[Item]:
        scanner = self._scanner
        has_any = False
        while scanner.peek():
            if not self._stated and _ONLY_INTEGERS.fullmatch(scanner.ahead()):
                raise self._doubt(
                    f"can't tell if these numbers, or those of {self._key}, are ids. Use --key"
                )
            line_has_row = False
            while scanner.skip_past(self._key_pattern):
                if value := self._value():
                    yield from value
                    has_any = line_has_row = True
            if self._each_line and not line_has_row:
                yield RowEnd()
            scanner.skip(len(scanner.ahead()))
        if not has_any:
            hint = "No list or column has that name"
            if self._names_seen:
                hint = f"Lists are under: {', '.join(self._names_seen)}"
            raise StreamersError(f"{scanner.name}: there are no ids under {self._key!r}. {hint}.")

    def _lines(self, source: Scanner) -> Iterator[str]:
        """The lines to search, each checked for lists under other names."""
        for line in map(_tidied, source.lines()):
            for name in list_names(line):
                if name not in self._names_seen and len(self._names_seen) < _MAX_NAMES_LISTED:
                    self._names_seen.append(name)
            if not self._stated and any(name != self._key for name in self._names_seen):
                raise several_lists(self._names_seen, source.place())
            fields = _without_texts(line)  # a field comes before what a text merely quotes
            yield fields if self._key_pattern.search(fields) else line

    def _value(self) -> Literals | None:
        """The ids at the cursor, if there are any. A list may go on into the next lines."""
        scanner = self._scanner
        if scanner.match(_LIST_OPENING):
            if self._had_lone_number:
                raise self._doubt(f"{self._key} has had lone numbers, and now a list")
            self._had_list = True
            return Literals(scanner, one_value=True)
        if (numbers := scanner.match(_NUMBERS)) and self._are_ids(numbers):
            return ids_in(numbers["all"], scanner.place())
        return None

    def _are_ids(self, numbers: re.Match[str]) -> bool:
        """A lone number is a measurement if it has a unit, and a count if there have been lists."""
        if numbers["more"]:
            if numbers["unit"]:
                raise self._doubt(f"can't tell where the ids end in {numbers[0][-40:]!r}")
            return True
        if numbers["unit"] or self._had_list:
            return False
        self._had_lone_number = True
        return True

    def _doubt(self, what: str) -> StreamersError:
        return StreamersError(f"{self._scanner.place()}: {what}.")


def _without_texts(line: str) -> str:
    """JSON with its strings emptied, except for keys and for lists that were saved as strings."""

    def emptied(string: re.Match[str]) -> str:
        is_kept = string["colon"] or _ONLY_INTEGERS.fullmatch(string["body"])
        return string[0] if is_kept else '""'

    return _JSON_STRING.sub(emptied, line)


def _tidied(text: str) -> str:
    """The text without colours or type codes, and with square brackets around every list."""
    text = _TYPE_CODE.sub("array(", _COLOUR.sub("", text))
    return _BRACED_LIST.sub(r"[\1]", text)
