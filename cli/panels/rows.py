"""Streamed text, wrapped at words into the rows of a terminal."""

from itertools import groupby

from rich.cells import get_character_cell_size as width_of

from .styles import paint

Cell = tuple[str, str]
"""A character and its style."""


class Rows:
    """Holds the unfinished row only. Text in the `time` style sets the indent for its line."""

    def __init__(self) -> None:
        self._cells: list[Cell] = []
        self._used = 0
        self._indent = 0

    def feed(self, text: str, style: str, width: int) -> list[str]:
        """The rows that `text` finishes, painted."""
        done = self._wrap(width)  # the window may have shrunk
        for character in text:
            if character == "\n":
                done.append(self.current)
                self._cells, self._used, self._indent = [], 0, 0
                continue
            for each in " " * (8 - self._used % 8) if character == "\t" else character:
                self._cells.append((each, style))
                self._used += width_of(each)
            if style == "time" and self._used < width // 2:
                self._indent = self._used
            if self._used > width:
                done += self._wrap(width)
        return done

    @property
    def current(self) -> str:
        return _painted(self._cells)

    def preview(self, text: str, style: str, width: int) -> list[str]:
        """The unfinished row with `text` after it, which is not kept."""
        copy = Rows()
        copy._cells, copy._used, copy._indent = list(self._cells), self._used, self._indent
        return [*copy.feed(text, style, width), copy.current]

    def _wrap(self, width: int) -> list[str]:
        done = []
        indent = self._indent if self._indent < width // 2 else 0
        while self._used > width and len(self._cells) > 1:
            fits, used = 0, 0
            while (used := used + width_of(self._cells[fits][0])) <= width:
                fits += 1
            spaces = [at for at in range(fits // 2, fits + 1) if self._cells[at][0] == " "]
            at_space = bool(spaces) and spaces[-1] > indent
            cut = spaces[-1] if at_space else max(fits, indent + 1)
            done.append(_painted(self._cells[:cut]))
            self._cells = [(" ", "")] * indent + self._cells[cut + at_space :]
            self._used = sum(width_of(character) for character, _ in self._cells)
        return done


def _painted(cells: list[Cell]) -> str:
    runs = groupby(cells, key=lambda cell: cell[1])
    return "".join(paint("".join(cell[0] for cell in run), style) for style, run in runs)
