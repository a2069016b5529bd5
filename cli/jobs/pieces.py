"""Cutting a long text into pieces that fit a context."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator

from streamers import StreamersError

_BREAKS = (re.compile(r"\n|[.!?…][\"'”’)\]]*\s|[。！？]"), re.compile(r"\s"))
_FIRST_TRY = 4096


def cut_to_fit(text: str, fits: Callable[[str], bool]) -> Iterator[str]:
    """Pieces that join to `text`, cut at a line or sentence end, or failing that at a space."""
    start = 0
    while start < len(text):
        size = _longest(text, start, fits)
        piece = text[start : start + size]
        if start + size < len(text):
            for pattern in _BREAKS:
                if ends := [found.end() for found in pattern.finditer(piece, size // 4)]:
                    piece = piece[: ends[-1]]
                    break
        start += len(piece)
        yield piece


def _longest(text: str, start: int, fits: Callable[[str], bool]) -> int:
    low, high = 0, _FIRST_TRY
    while fits(text[start : start + high]):
        if start + high >= len(text):
            return len(text) - start
        low, high = high, 2 * high
    sizes = range(low + 1, high, 1 + low // 64)  # near enough, since the cut moves back anyway
    count = bisect_left(sizes, True, key=lambda size: not fits(text[start : start + size]))
    if not (low or count):
        raise StreamersError(
            "the prompt and its answer leave no room for the text. Raise -c, or lower -n."
        )
    return sizes[count - 1] if count else low
