"""Wraps streamed text at words into the rows of a terminal."""

from collections.abc import Sequence
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len, get_character_cell_size

from .streams import paint

_TAB_COLUMNS = 8
_NEVER_FIRST_IN_A_ROW = "、。，．：；！？）」』】》"


class Cell(NamedTuple):
    """One character on the screen."""

    character: str
    style: str


Row = list[Cell]


class StyledText(NamedTuple):
    """Text that is safe for a terminal, and the names of its styles."""

    text: str
    style: str


def cells(text: str, style: str = "") -> Row:
    return [Cell(character, style) for character in text]


def width_of(row: Sequence[Cell]) -> int:
    return cell_len("".join(cell.character for cell in row))


def is_wide(character: str) -> bool:
    """Whether it takes two columns, as Chinese and Japanese do, which have no spaces."""
    return get_character_cell_size(character) == 2


def painted(row: Row) -> str:
    runs = groupby(row, key=lambda cell: cell.style)
    return "".join(paint("".join(cell.character for cell in run), style) for style, run in runs)


def cut(row: Row, width: int) -> list[Row]:
    """A row of any length, cut where the terminal itself would wrap it."""
    pieces: list[Row] = [[]]
    used = 0
    for cell in row:
        for each in _expanded(cell, used):
            columns = get_character_cell_size(each.character)
            if used + columns > width:
                pieces.append([])
                used = 0
            pieces[-1].append(each)
            used += columns
    return pieces


class Rows:
    """Takes text and gives the rows that it finishes. It holds only the unfinished row.

    The first row starts with `first`, and the others with `margin`. Text in the `time` style is a
    margin too: the rest of its line wraps to the right of it.
    """

    def __init__(self, first: Sequence[Cell] = (), margin: Sequence[Cell] = ()) -> None:
        self.current: Row = list(first)
        """The unfinished row."""
        self._used = width_of(first)  # columns
        self._margin = list(margin)
        self._line_margin = list(margin)  # for the rows that this line wraps into

    def feed(self, text: str, style: str, width: int) -> list[Row]:
        """The rows that `text` finishes."""
        done = self._wrap(width)  # the window may have shrunk
        for character in text:
            if character == "\n":
                done.append(self.current)
                self._line_margin = self._margin
                self._start_row([], width)
                continue
            for cell in _expanded(Cell(character, style), self._used):
                self.current.append(cell)
                self._used += get_character_cell_size(cell.character)
            if style == "time":
                self._line_margin = cells(" " * self._used)
            if self._used > width:
                done += self._wrap(width)
        return done

    def preview(self, text: str, style: str, width: int) -> list[Row]:
        """The unfinished row with `text` after it, which is not kept."""
        copy = Rows(self.current, self._line_margin)
        return [*copy.feed(text, style, width), copy.current]

    def _wrap(self, width: int) -> list[Row]:
        """Cut rows off the front until the rest fits."""
        done = []
        while self._used > width and len(self.current) > 1:
            end = self._end_of_row(width)
            row, rest = self.current[:end], self.current[end:]
            done.append(row)
            self._start_row(rest[1:] if rest and rest[0].character == " " else rest, width)
        return done

    def _start_row(self, text: Row, width: int) -> None:
        self.current = self._margin_within(width) + text
        self._used = sum(get_character_cell_size(cell.character) for cell in self.current)

    def _margin_within(self, width: int) -> Row:
        """The margin is given up in a window so narrow that it would take half."""
        return self._line_margin if len(self._line_margin) < width // 2 else []

    def _end_of_row(self, width: int) -> int:
        """How many cells go in the row: up to its last break, or else all that fit."""
        fitting = len(cut(self.current, width)[0])
        fewest = len(self._margin_within(width)) + 1
        for end in range(fitting, fewest - 1, -1):
            if _may_break(self.current[end - 1].character, self.current[end].character):
                return end
        return max(fitting, fewest)


def _may_break(before: str, after: str) -> bool:
    if after in _NEVER_FIRST_IN_A_ROW or get_character_cell_size(after) == 0:
        return False
    return after == " " or is_wide(before) or is_wide(after)


def _expanded(cell: Cell, column: int) -> Row:
    if cell.character == "\t":
        return cells(" " * (_TAB_COLUMNS - column % _TAB_COLUMNS), cell.style)
    return [cell]
