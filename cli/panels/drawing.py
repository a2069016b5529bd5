"""A status as lines of terminal text, by Rich."""

import io
import os
from functools import lru_cache
from typing import Literal

from rich import box
from rich.console import Console, Group, RenderableType
from rich.panel import Panel
from rich.progress_bar import ProgressBar
from rich.table import Table
from rich.text import Text

from ..outputs.streams import inert
from .status import Fact, Status

_LEAST_WIDTH = 56


def draw(status: Status, width: int, height: int) -> list[str]:
    """At most `height` lines. A small window gets the facts alone, on one."""
    if not (status.title or status.facts):
        return []
    rows: list[RenderableType] = [_facts(row) for row in status.facts if row]
    if status.bar:
        rows.append(_bar(*status.bar))
    title = Text(inert(status.title).replace("\n", " "), "bold cyan", no_wrap=True)
    whole: RenderableType
    if height < len(rows) + 2 or width < 30 or not status.boxed:
        whole = _facts([fact for row in status.facts for fact in row]) or title
    else:
        whole = Panel(
            Group(*rows), box.ROUNDED, title=title, title_align="left", border_style="dim"
        )
    # A terminal that narrows wraps what is wider, and may push that out of reach.
    needed = max(len(row) for row in [*(_facts(each) for each in status.facts), title]) + 6
    console = _console(min(width, max(_LEAST_WIDTH, needed + -needed % 8)))
    with console.capture() as capture:
        console.print(whole, no_wrap=True)
    return capture.get().splitlines()[: max(0, height)]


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


def _bar(label: str, fraction: float | None, after: str) -> Table:
    bar = ProgressBar(
        total=1,
        completed=fraction or 0,
        pulse=fraction is None,
        style="bright_black",
        complete_style="cyan",
        finished_style="cyan",
        pulse_style="cyan",
    )
    grid = Table.grid(padding=(0, 1), expand=True)
    cells: list[RenderableType] = [Text(label), bar, Text(after, "dim")]
    for cell in filter(None, cells):
        grid.add_column(ratio=1 if cell is bar else None, no_wrap=True)
    grid.add_row(*filter(None, cells))
    return grid
