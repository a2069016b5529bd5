"""Finds fixed strings in text that arrives in pieces, and ends it at a stop string."""

from collections.abc import Iterable
from typing import NamedTuple


class Found(NamedTuple):
    """A marker, and where it is. The least one ends first, and among those is the longest."""

    end: int
    start: int
    marker: str


def first_marker(text: str, markers: Iterable[str]) -> Found | None:
    """The marker that is complete first, or the longest if several are.

    Going by the end makes the answer the same however the text was split.
    """
    found = []
    for marker in markers:
        start = text.find(marker)
        if start >= 0:
            found.append(Found(start + len(marker), start, marker))
    return min(found) if found else None


def open_prefix(text: str, markers: Iterable[str]) -> int:
    """Where the longest ending that could still grow into a marker starts; else `len(text)`."""
    cut = len(text)
    for marker in markers:
        at = text.find(marker[0], max(0, len(text) - len(marker) + 1), cut)
        while at >= 0 and not marker.startswith(text[at:]):
            at = text.find(marker[0], at + 1, cut)
        if at >= 0:
            cut = at
    return cut


class StopStrings:
    """Passes text up to the first stop string. Holds only a possible start of one."""

    def __init__(self, stops: tuple[str, ...]) -> None:
        self._stops = stops
        self._held = ""
        self.matched = False
        self.match: str | None = None
        """The stop string that was found."""

    def feed(self, text: str) -> str:
        if self.matched:
            return ""
        text = self._held + text
        if found := first_marker(text, self._stops):
            self.matched = True
            self.match = found.marker
            self._held = ""
            return text[: found.start]
        cut = open_prefix(text, self._stops)
        self._held = text[cut:]
        return text[:cut]

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held
