"""The few styles that text can have on a terminal."""

import os

_CODES = {"bold": "1", "dim": "2", "time": "36", "even": "30;46", "odd": "30;43"}
_CODES |= {"unsure": "33", "doubtful": "31"}
_CODES |= {f"speaker{n}": f"1;{code}" for n, code in enumerate((36, 35, 32, 33, 34, 31))}
_WITHOUT_COLOUR = {"bold": "1", "dim": "2", "odd": "4", "unsure": "3", "doubtful": "4"}


def is_dumb() -> bool:
    return os.environ.get("TERM") in ("dumb", "unknown")


def paint(text: str, style: str) -> str:
    code = (_WITHOUT_COLOUR if os.environ.get("NO_COLOR") else _CODES).get(style)
    return f"\x1b[{code}m{text}\x1b[0m" if text and code and not is_dumb() else text
