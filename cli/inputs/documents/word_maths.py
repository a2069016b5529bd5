"""Writes a Word equation on one line, such as `x = (-b ± √(b^2 - 4ac))/(2a)`."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from .notation import Span, fraction, grouped, written
from .word_package import attribute, is_on, name_of

_BRACKETED = re.compile(r"\([^()]*\)")
_SCRIPTS = {"sSup", "sSub", "sSubSup", "limLow", "limUpp"}
STRUCTURES = {"f", "rad", "d", "nary", "func", "sPre", "acc", "bar", "m", "eqArr", *_SCRIPTS}


def structure_spans(element: Any, read: Callable[[Any], Iterator[Span]]) -> list[Span]:
    """One of the `STRUCTURES`. `read` gives the spans within any of its arguments."""
    name = name_of(element)

    def arguments(tag: str, parent: Any = element) -> list[str]:
        return [written(read(each)).strip() for each in parent.iterfind(f"{{*}}{tag}")]

    def argument(tag: str) -> str:
        return "".join(arguments(tag))

    def setting(tag: str, default: str) -> str:
        return attribute(element.find(f"{{*}}{name}Pr/{{*}}{tag}"), default=default)

    def scripts() -> list[Span]:
        return [Span(argument("sub"), "lowered"), Span(argument("sup"), "raised")]

    if element.find(f"{{*}}{name}Pr/{{*}}ctrlPr/{{*}}del") is not None:  # a tracked deletion
        return list(read(element))
    match name:
        case "f" if setting("type", "bar") == "noBar":
            return [Span(f"{grouped(argument('num'))} choose {grouped(argument('den'))}")]
        case "f":
            return [fraction(argument("num"), argument("den"))]
        case "rad":
            degree = "" if is_on(element.find("{*}radPr/{*}degHide")) else argument("deg")
            base = argument("e")
            return [Span(f"({base})^(1/{grouped(degree)})" if degree else f"√({base})")]
        case "d":
            inner = setting("sepChr", "|").join(arguments("e"))
            return [Span(setting("begChr", "(") + inner + setting("endChr", ")"))]
        case "nary":
            return [Span(setting("chr", "∫")), *scripts(), Span(f" {grouped(argument('e'))}")]
        case "func":
            return [Span(argument("fName") + _bracketed(argument("e")))]
        case "sPre":
            return [Span(" "), *scripts(), Span(argument("e"))]
        case "acc":
            return [Span(grouped(argument("e")) + setting("chr", "\u0302"))]
        case "bar":
            return [Span(f"bar({argument('e')})")]
        case "m":
            rows = (", ".join(arguments("e", row)) for row in element.iterfind("{*}mr"))
            return [Span(f"[{'; '.join(rows)}]")]
        case "eqArr":
            return [Span("; ".join(arguments("e")))]
        case "limLow":
            return [Span(argument("e")), Span(argument("lim"), "lowered")]
        case "limUpp":
            return [Span(argument("e")), Span(argument("lim"), "raised")]
    base = argument("e")
    is_whole = not base or _BRACKETED.fullmatch(base)
    return [Span(base if is_whole else grouped(base)), *scripts()]


def _bracketed(text: str) -> str:
    return text if _BRACKETED.fullmatch(text) else f"({text})"
