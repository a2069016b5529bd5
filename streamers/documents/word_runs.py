"""Reads what is within a Word paragraph: its runs as they look, its fields and its equations."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from .notation import Place, Styled, checkbox, fraction, grouped, in_font, written
from .word_package import W, attribute, by_id, is_on, name_of

# Deleted text, properties, and the second copy of a drawing that is kept for old readers.
NOT_SHOWN = {"del", "moveFrom", "pPr", "rPr", "sdtPr", "Fallback"}
PAGE_MARKS = {"PAGE": "[page number]", "NUMPAGES": "[page count]", "SECTIONPAGES": "[page count]"}

_CHARACTERS = {
    "tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-",
    "pgNum": PAGE_MARKS["PAGE"],
}  # fmt: skip
_REFERENCES = {
    "footnoteReference", "endnoteReference", "commentReference", "drawing", "pict", "object",
}  # fmt: skip
_PLACES: dict[str, Place] = {"superscript": "raised", "subscript": "lowered"}
_NUMBER = re.compile(r"[-+]?\d{1,3}")
_LEAST_SHIFT = 4  # half-points
_SYMBOL_FIELD = re.compile(r'SYMBOL\s+(\d{1,5})\s.*?\\f\s*("[^"]+"|\S+)')

Properties = dict[str, Any]  # the children of a `w:rPr`, by name

_BRACKETED = re.compile(r"\([^()]*\)")
_SCRIPTS = {"sSup", "sSub", "sSubSup", "limLow", "limUpp"}
_EQUATIONS = {"f", "rad", "d", "nary", "func", "sPre", "acc", "bar", "m", "eqArr", *_SCRIPTS}


class Styles:
    """A document's styles, each of which may be based on another."""

    def __init__(self, parts: list[Any]) -> None:
        self._styles = by_id(parts, "style", "styleId")
        self._known: dict[str, Properties] = {}

    def lineage(self, reference: Any) -> list[Any]:
        """The style that a `w:pStyle` or `w:rStyle` names, and then its parents."""
        styles: dict[str, Any] = {}
        style_id = attribute(reference)
        while style_id in self._styles and style_id not in styles:
            styles[style_id] = self._styles[style_id]
            style_id = attribute(styles[style_id].find(f"{W}basedOn"))
        return list(styles.values())

    def run_properties(self, reference: Any) -> Properties:
        wanted = attribute(reference)
        if wanted not in self._known:
            self._known[wanted] = {}
            for style in reversed(self.lineage(reference)):
                self._known[wanted] |= _own_properties(style)
        return self._known[wanted]


@dataclass
class _Field:
    """Word stores a field as a code, and then the result that it last showed."""

    start: Any
    code: str = ""
    has_result: bool = False


class WordParagraph:
    def __init__(self, element: Any, styles: Styles, describe: Callable[[Any], str]) -> None:
        """`describe` gives the text for a note's mark, a drawing or an embedded object."""
        self._element = element
        self._styles = styles
        self._describe = describe
        self._inherited = styles.run_properties(element.find(f"{W}pPr/{W}pStyle"))
        self._open_fields: list[_Field] = []

    def text(self) -> str:
        return written(self._spans(self._element))

    def is_mark_shown(self) -> bool:
        """A paragraph whose mark is deleted or hidden takes no line or number of its own."""
        mark = self._inherited | _own_properties(self._element.find(f"{W}pPr"))
        return not any(is_on(mark.get(name)) for name in ("del", "moveFrom", "vanish"))

    def _spans(self, container: Any) -> Iterator[Styled]:
        for element in container:
            name = name_of(element)
            if name == "r":
                yield from self._run_spans(element)
            elif name in _EQUATIONS:
                yield from _equation_spans(element, self._spans)
            elif name == "oMath" and name_of(container) == "oMathPara":
                yield from [*self._spans(element), Styled("\n")]
            elif name == "fldSimple" and (text := _field_text(attribute(element, "instr"))):
                yield Styled(text)
            elif name not in NOT_SHOWN:
                yield from self._spans(element)

    def _run_spans(self, run: Any) -> Iterator[Styled]:
        own = _own_properties(run)
        properties = self._inherited | self._styles.run_properties(own.get("rStyle")) | own
        return self._content(run, properties)

    def _content(self, container: Any, properties: Properties) -> Iterator[Styled]:
        # Struck text is left out too, since a small model misreads a mark around it.
        is_hidden = any(is_on(properties.get(name)) for name in ("vanish", "strike", "dstrike"))
        for element in container:
            name = name_of(element)
            if name == "fldChar":
                text = self._step_field(element)
                yield Styled("" if is_hidden else text)
            elif name == "instrText" and self._open_fields:
                self._open_fields[-1].code += element.text or ""
            elif not (name in NOT_SHOWN or is_hidden or self._is_in_replaced_result()):
                yield from self._shown(element, name, properties)

    def _shown(self, element: Any, name: str, properties: Properties) -> Iterator[Styled]:
        place = _PLACES.get(attribute(properties.get("vertAlign")), "line")
        if name == "t":
            if place == "line" and "position" in properties:
                place = _shifted_place(element.text or "", attribute(properties["position"]))
            font = attribute(properties.get("rFonts"), "ascii")
            yield Styled(in_font(element.text or "", font) if font else element.text or "", place)
        elif name in ("sym", "symEx"):
            character = chr(int(attribute(element, "char", "FFFD"), 16))
            yield Styled(in_font(character, attribute(element, "font")), place)
        elif name in _CHARACTERS:
            yield Styled(_CHARACTERS[name])
        elif name in _REFERENCES:
            yield Styled(self._describe(element))
        elif name == "ruby":  # a word, with its reading in small letters above it
            yield from self._spans(element.iterfind(f"{W}rubyBase"))
            yield Styled(f"({written(self._spans(element.iterfind(f'{W}rt')))})")
        elif name == "ins":
            yield from self._content(element, properties | _own_properties(element))
        else:
            yield from self._content(element, properties)

    def _step_field(self, mark: Any) -> str:
        """Follow a field's start, middle or end. At its end, give any text of our own for it."""
        step = attribute(mark, "fldCharType")
        if step == "begin":
            self._open_fields.append(_Field(mark))
        elif step == "separate" and self._open_fields:
            self._open_fields[-1].has_result = True
        elif step == "end" and self._open_fields:
            field = self._open_fields.pop()
            return _form_text(field.start) or _field_text(field.code)
        return ""

    def _is_in_replaced_result(self) -> bool:
        if not self._open_fields:
            return False
        field = self._open_fields[-1]
        return field.has_result and bool(_form_text(field.start) or _field_text(field.code))


def _shifted_place(text: str, half_points: str) -> Place:
    """A number that was moved off the line by hand. Words are moved for the sake of layout."""
    if not _NUMBER.fullmatch(text) or not _NUMBER.fullmatch(half_points):
        return "line"
    if int(half_points) >= _LEAST_SHIFT:
        return "raised"
    return "lowered" if int(half_points) <= -_LEAST_SHIFT else "line"


def _field_text(code: str) -> str:
    """Text for a field whose stored result is missing, or true of only one page."""
    kind, _, rest = code.strip().partition(" ")
    if kind.upper() == "EQ":
        return f"[equation: {rest.strip()}]"
    if symbol := _SYMBOL_FIELD.match(code.strip()):
        return in_font(chr(int(symbol[1])), symbol[2].strip('"'))
    return PAGE_MARKS.get(kind.upper(), "")


def _form_text(start: Any) -> str:
    """The state of a form's checkbox or drop-down list."""
    box = start.find(f"{W}ffData/{W}checkBox")
    if box is not None:
        state = box.find(f"{W}checked")
        return checkbox(is_on(box.find(f"{W}default") if state is None else state))
    menu = start.find(f"{W}ffData/{W}ddList")
    if menu is None:
        return ""
    chosen = attribute(menu.find(f"{W}result")) or attribute(menu.find(f"{W}default"), default="0")
    return attribute(menu.find(f"{W}listEntry[{abs(int(chosen)) + 1}]"))


def _own_properties(element: Any) -> Properties:
    if element is None:
        return {}
    return {name_of(each): each for holder in element.iterchildren(f"{W}rPr") for each in holder}


def _equation_spans(element: Any, read: Callable[[Any], Iterator[Styled]]) -> list[Styled]:
    """One of the `_EQUATIONS`. `read` gives the spans within any of its arguments."""
    name = name_of(element)

    def arguments(tag: str, parent: Any = element) -> list[str]:
        return [written(read(each)).strip() for each in parent.iterfind(f"{{*}}{tag}")]

    def argument(tag: str) -> str:
        return "".join(arguments(tag))

    def setting(tag: str, default: str) -> str:
        return attribute(element.find(f"{{*}}{name}Pr/{{*}}{tag}"), default=default)

    def scripts() -> list[Styled]:
        return [Styled(argument("sub"), "lowered"), Styled(argument("sup"), "raised")]

    if element.find(f"{{*}}{name}Pr/{{*}}ctrlPr/{{*}}del") is not None:  # a tracked deletion
        return list(read(element))
    match name:
        case "f" if setting("type", "bar") == "noBar":
            return [Styled(f"{grouped(argument('num'))} choose {grouped(argument('den'))}")]
        case "f":
            return [fraction(argument("num"), argument("den"))]
        case "rad":
            degree = "" if is_on(element.find("{*}radPr/{*}degHide")) else argument("deg")
            base = argument("e")
            return [Styled(f"({base})^(1/{grouped(degree)})" if degree else f"√({base})")]
        case "d":
            inner = setting("sepChr", "|").join(arguments("e"))
            return [Styled(setting("begChr", "(") + inner + setting("endChr", ")"))]
        case "nary":
            return [Styled(setting("chr", "∫")), *scripts(), Styled(f" {grouped(argument('e'))}")]
        case "func":
            return [Styled(argument("fName") + _bracketed(argument("e")))]
        case "sPre":
            return [Styled(" "), *scripts(), Styled(argument("e"))]
        case "acc":
            return [Styled(grouped(argument("e")) + setting("chr", "\u0302"))]
        case "bar":
            return [Styled(f"bar({argument('e')})")]
        case "m":
            rows = (", ".join(arguments("e", row)) for row in element.iterfind("{*}mr"))
            return [Styled(f"[{'; '.join(rows)}]")]
        case "eqArr":
            return [Styled("; ".join(arguments("e")))]
        case "limLow":
            return [Styled(argument("e")), Styled(argument("lim"), "lowered")]
        case "limUpp":
            return [Styled(argument("e")), Styled(argument("lim"), "raised")]
    base = argument("e")
    is_whole = not base or _BRACKETED.fullmatch(base)
    return [Styled(base if is_whole else grouped(base)), *scripts()]


def _bracketed(text: str) -> str:
    return text if _BRACKETED.fullmatch(text) else f"({text})"
