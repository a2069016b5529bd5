"""Counts a Word file's numbered paragraphs. The file holds the rules, and not the numbers."""

import re
from typing import Any

from .word_package import W

_NAMESPACES = {"w": W[1:-1]}
_LEVELS = 9
_PLACEHOLDER = re.compile(r"%([1-9])")
_MAX_SPELLED = 4000  # Roman numerals end here
_ROMAN = {
    "m": 1000, "cm": 900, "d": 500, "cd": 400, "c": 100, "xc": 90, "l": 50,
    "xl": 40, "x": 10, "ix": 9, "v": 5, "iv": 4, "i": 1,
}  # fmt: skip


class ListLabels:
    """Gives each paragraph, taken in order, the label that Word draws before it."""

    def __init__(self, numbering: list[Any], styles: list[Any]) -> None:
        self._lists = _by_id(numbering, "num", "numId")
        self._rules = _by_id(numbering, "abstractNum", "abstractNumId")
        self._styles = _by_id(styles, "style", "styleId")
        self._counts: dict[str, dict[int, int]] = {}  # by rule, and then by level
        self._begun: set[tuple[str, int]] = set()

    def next_label(self, paragraph: Any) -> str:
        """Such as `2.1 ` or `- `, or nothing for a paragraph that is in no list."""
        list_id = self._setting(paragraph, "w:numId")
        if list_id not in self._lists:
            return ""
        level = int(self._setting(paragraph, "w:ilvl") or 0)
        rule_id = _value(self._lists[list_id], "w:abstractNumId")
        rule = self._rules.get(rule_id)
        counts = self._counts.setdefault(rule_id, {})
        counts[level] = counts[level] + 1 if level in counts else _start(rule, level)
        if (list_id, level) not in self._begun:
            self._begun.add((list_id, level))
            restart = f"w:lvlOverride[@w:ilvl='{level}']/w:startOverride"
            counts[level] = int(_value(self._lists[list_id], restart) or counts[level])
        for deeper in range(level + 1, _LEVELS):
            counts.pop(deeper, None)
        return _label(rule, level, counts)

    def _setting(self, paragraph: Any, name: str) -> str:
        """A numbering property of the paragraph, or else of its style or that style's parents."""
        path = f"w:pPr/w:numPr/{name}"
        value = _value(paragraph, path)
        style_id = _value(paragraph, "w:pPr/w:pStyle")
        seen = set()
        while not value and style_id in self._styles and style_id not in seen:
            seen.add(style_id)
            style = self._styles[style_id]
            value = _value(style, path)
            style_id = _value(style, "w:basedOn")
        return value


def _label(rule: Any, level: int, counts: dict[int, int]) -> str:
    def number(placeholder: re.Match[str]) -> str:
        named = int(placeholder[1]) - 1
        count = counts.get(named, _start(rule, named))
        return _spelled(count, _level_value(rule, named, "w:numFmt"))

    if _level_value(rule, level, "w:numFmt") == "bullet":
        return "  " * min(level, _LEVELS) + "- "
    label = _PLACEHOLDER.sub(number, _level_value(rule, level, "w:lvlText"))
    return f"{label} " if label else ""


def _spelled(count: int, number_format: str) -> str:
    if not 0 < count < _MAX_SPELLED:
        return str(count)
    if number_format.endswith("Letter"):
        rounds, place = divmod(count - 1, 26)
        text = chr(ord("a") + place) * (rounds + 1)
    elif number_format.endswith("Roman"):
        text = ""
        for numeral, worth in _ROMAN.items():
            times, count = divmod(count, worth)
            text += numeral * times
    else:
        return str(count)
    return text.upper() if number_format.startswith("upper") else text


def _start(rule: Any, level: int) -> int:
    return int(_level_value(rule, level, "w:start") or 1)


def _level_value(rule: Any, level: int, name: str) -> str:
    return _value(rule, f"w:lvl[@w:ilvl='{level}']/{name}")


def _value(element: Any, path: str) -> str:
    found = None if element is None else element.find(path, _NAMESPACES)
    return "" if found is None else str(found.get(f"{W}val", ""))


def _by_id(parts: list[Any], tag: str, attribute: str) -> dict[str, Any]:
    return {each.get(W + attribute): each for part in parts for each in part.findall(W + tag)}
