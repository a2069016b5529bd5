"""Draws a status as lines of terminal text, with Rich."""

import io
import math
import os
from functools import lru_cache
from typing import Literal

from rich import box
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from .panel import Bar, Fact, Status
from .streams import inert

_BORDER_ROWS = 2
_BORDER_COLUMNS = 6  # with the padding, and the corners around the title
_MIN_BOXED_WINDOW = 30
_USUAL_WIDTH = 56
_WIDTH_STEP = 8  # a box grows by this much, so that it does not twitch as its numbers change


def draw(status: Status, width: int, height: int) -> list[str]:
    """The panel, in at most `height` lines. A small window gets the facts alone, on one line."""
    if not (status.title or status.facts):
        return []
    title = Text(inert(status.title).replace("\n", " "), "bold cyan", no_wrap=True)
    fact_rows = [_facts(row) for row in status.facts if row]
    rows: list[RenderableType] = list(fact_rows)
    if status.bar:
        rows.append(_bar(status.bar))

    whole: RenderableType
    if status.boxed and height >= len(rows) + _BORDER_ROWS and width >= _MIN_BOXED_WINDOW:
        whole = Panel(
            Group(*rows), box.ROUNDED, title=title, title_align="left", border_style="dim"
        )
    else:
        whole = _facts([fact for row in status.facts for fact in row]) or title

    console = _console(min(width, _width_for([title, *fact_rows])))
    with console.capture() as capture:
        console.print(whole, no_wrap=True)
    return capture.get().splitlines()[: max(0, height)]


def _width_for(texts: list[Text]) -> int:
    """No wider than needed: a window that narrows wraps a wider box, perhaps out of our reach."""
    needed = max(len(text) for text in texts) + _BORDER_COLUMNS
    return max(_USUAL_WIDTH, math.ceil(needed / _WIDTH_STEP) * _WIDTH_STEP)


@lru_cache(maxsize=4)
def _console(width: int) -> Console:
    colours: Literal["standard"] | None = None if os.environ.get("NO_COLOR") else "standard"
    return Console(
        file=io.StringIO(), force_terminal=True, color_system=colours, width=width, height=25
    )


def _facts(facts: list[Fact]) -> Text:
    parts = [
        Text.assemble((value, "bold"), (f" {label}".rstrip(), "dim")) for value, label in facts
    ]
    return Text("   ", no_wrap=True, overflow="ellipsis").join(parts)


def _bar(bar: Bar) -> Table:
    meter = ProgressBar(
        total=1,
        completed=bar.fraction or 0,
        pulse=bar.fraction is None,
        style="bright_black",
        complete_style="cyan",
        finished_style="cyan",
        pulse_style="cyan",
    )
    cells: list[RenderableType] = [meter]
    if bar.before:
        cells.insert(0, Text(bar.before))
    if bar.after:
        cells.append(Text(bar.after, "dim"))
    grid = Table.grid(padding=(0, 1), expand=True)
    for cell in cells:
        grid.add_column(ratio=1 if cell is meter else None, no_wrap=True)
    grid.add_row(*cells)
    return grid
