"""Ids under a name, among any other text."""

import re
from collections.abc import Iterator

from streamers import StreamersError

from .items import MAX_FIELD_CHARACTERS, Ids, Item, RowEnd, may_name_ids
from .literals import Literals
from .scanner import Scanner

_AFTER_NAME = r"""\\?["']?[ \t]*[:=]\s*"""
_OPENING = r"(?:[\w.]+(?:\(\d+\) ?|\((?:'\w', )?))?[\[(][\[(\s]*"
_LIST = rf"""{_OPENING}(?:-?\d+[nL]?\s*[,\])\s]|'.{{0,99}}?':\d)|-?\d+(?:[, ] ?-?\d+)+(?![-:.\w])"""
_NAMED_LIST = re.compile(rf"(?<![\w])([^\W\d]\w*){_AFTER_NAME}(?={_LIST})")
_VALUE = re.compile(rf"{_OPENING}|-?\d+(?:[, ] ?-?\d+)*(?![-:.\w])")
_BARE_LINE = re.compile(r"[\[(]*\s*-?\d+(?:[,\s]+-?\d+)*[\])\s,]*")
_BRACKETS = re.compile(r"'(?:(?!, ').){0,99}?':\d|[\[\]()]")
_MASKED = -100


def list_names(text: str) -> list[str]:
    """The names in `text` that have a list of integers which could be ids."""
    return [name for name in dict.fromkeys(_NAMED_LIST.findall(text)) if may_name_ids(name)]


def several(names: list[str], place: str) -> StreamersError:
    return StreamersError(
        f"{place}: there are lists of ids under {', '.join(names)}. Choose with --key."
    )


def read_named(scanner: Scanner, key: str, stated: bool, each_line: bool) -> Iterator[Item]:
    """Each value of `key` is a row. Unless the user `stated` it, no other ids are passed over."""
    wanted = re.compile(rf"(?<!\w){re.escape(key)}{_AFTER_NAME}")
    seen, found = dict[str, None](), False
    while scanner.peek():
        place, line, rows = scanner.place(), _take_line(scanner), 0
        seen |= dict.fromkeys(list_names(line)[: 20 - len(seen)])
        if not stated and seen.keys() - {key}:
            raise several([*seen], place)
        if not stated and _BARE_LINE.fullmatch(line):
            raise StreamersError(
                f"{place}: can't tell if these numbers, or those of {key}, are ids. Use --key."
            )
        at = 0
        while name := wanted.search(line, at):
            if not (value := _VALUE.match(line, at := name.end())):
                continue
            text, line, at = (
                _whole(scanner, line, at)
                if value[0].strip()[-1] in "[("
                else (value[0], line, value.end())
            )
            for item in Literals(
                Scanner(iter([re.sub(r"^array\('\w', ", "array(", text)]), place), False
            ):
                yield _unmasked(item) if key == "labels" and not isinstance(item, RowEnd) else item
            rows += 1
        found = found or bool(rows)
        yield from [RowEnd()] * (each_line and not rows)
    if not found:
        raise scanner.error(
            f"there are no ids under {key!r}. Lists were under: {', '.join(seen) or 'no name'}"
        )


def _take_line(scanner: Scanner) -> str:
    line = scanner.take_line()
    scanner.skip()
    return line + "\n"


def _whole(scanner: Scanner, line: str, start: int) -> tuple[str, str, int]:
    """The bracketed value at `start`, the line that it ends in, and where in that line."""
    parts, depth, size = list[str](), 0, 0
    while True:
        for found in _BRACKETS.finditer(line, start):
            depth += (found[0] in "[(") - (found[0] in "])")
            if depth == 0 and not re.match(r" ?\[", line[found.end() : found.end() + 2]):
                return "".join([*parts, line[start : found.end()]]), line, found.end()
        parts.append(line[start:])
        if (size := size + len(line)) > MAX_FIELD_CHARACTERS or not scanner.peek():
            raise scanner.error("a list is cut off, or over the limit of 16,000,000 characters")
        line, start = _take_line(scanner), 0


def _unmasked(ids: Ids) -> Ids:
    """Training data has -100 for each token that is not to be learnt."""
    if isinstance(ids, list):
        return [each for each in ids if each != _MASKED]
    return ids[ids != _MASKED]
