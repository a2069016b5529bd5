"""Finding fixed strings in text that arrives in pieces."""

from collections.abc import Iterable


def first_marker(text: str, markers: Iterable[str]) -> tuple[int, str] | None:
    """The start and value of the marker that is complete first, the longest if several are.

    Going by the end makes the answer the same however the text was split.
    """
    found = [(at + len(marker), at, marker) for marker in markers if (at := text.find(marker)) >= 0]
    return min(found)[1:] if found else None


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
