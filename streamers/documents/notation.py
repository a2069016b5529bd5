"""Writes in plain text what a document shows by position, stroke or font."""

import re
from collections.abc import Iterable
from itertools import groupby
from typing import Literal, NamedTuple

Place = Literal["line", "raised", "lowered", "fraction"]

STRUCK_OUT = "[struck out: "
_SIMPLE = re.compile(r"[-+−]?\d+([.,]\d+)?|[^\W\d_]+|\S")
_SAME_WHEN_RAISED = re.compile(r"st|nd|rd|th|[®™©°′″*†‡,.]+")
_LOWERED_DIGITS = str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉")
_PRIVATE_USE = 0xF000  # Windows adds this to the codes of a font of symbols
_UNKNOWN = "\ufffd"
_SYMBOL = dict(
    enumerate(
        " !∀#∃%&∋()∗+,−./0123456789:;<=>?≅ΑΒΧΔΕΦΓΗΙϑΚΛΜΝΟΠΘΡΣΤΥςΩΞΨΖ[∴]⊥_"
        "‾αβχδεφγηιϕκλµνοπθρστυϖωξψζ{|}∼",
        0x20,
    )
) | dict(
    enumerate(
        "€ϒ′≤⁄∞ƒ♣♦♥♠↔←↑→↓°±″≥×∝∂•÷≠≡≈…⏐⎯↵ℵℑℜ℘⊗⊕∅∩∪⊃⊇⊄⊂⊆∈∉"
        "∠∇®©™∏√⋅¬∧∨⇔⇐⇑⇒⇓◊⟨®©™∑⎛⎜⎝⎡⎢⎣⎧⎨⎩⎪\ufffd⟩∫⌠⎮⌡⎞⎟⎠⎤⎥⎦⎫⎬⎭",
        0xA0,
    )
)
# Of the fonts of pictures, only the boxes, ticks, bullets, arrows and faces are known.
_WINGDINGS = dict(
    zip(
        b" JKLlnopqrux\x9f\xa1\xa7\xa8\xd8\xdf\xe0\xe1\xe2\xe7\xe8\xfb\xfc\xfd\xfe",
        " ☺😐☹●■☐☐☐☐◆☒•○▪☐➢←→↑↓←→✗✓☒☑",
        strict=True,
    )
)
_WINGDINGS_2 = dict(zip(b" OPQRST\xa3", " ✗✓☒☑☒☒☐", strict=True))
_FONTS = {
    "symbol": _SYMBOL,
    "wingdings": _WINGDINGS,
    "wingdings2": _WINGDINGS_2,
    "wingdings3": {32: " "},
    "webdings": {32: " "},
}


class Styled(NamedTuple):
    text: str
    place: Place = "line"
    is_struck: bool = False


def written(spans: Iterable[Styled]) -> str:
    """Such as `10^6`, `H₂O`, `1 1/2` or `[struck out: 900]`."""
    pieces = []
    for is_struck, group in groupby(spans, key=lambda span: span.is_struck):
        text = _placed(group)
        if is_struck and text.strip():
            text = text.replace(text.strip(), f"{STRUCK_OUT}{text.strip()}]", 1)
        pieces.append(text)
    return "".join(pieces)


def _placed(spans: Iterable[Styled]) -> str:
    pieces: list[str] = []
    runs = _runs(spans)
    for index, (text, place, _) in enumerate(runs):
        core = text.strip()
        if core and place != "line":
            follows = runs[index + 1].text if index + 1 < len(runs) else ""
            touches_next = text.endswith(core) and follows[:1].isalnum()
            marked = _marked(core, place, touches_next)
            if place == "fraction" and pieces and pieces[-1][-1].isalnum():
                marked = f" {marked}"
            text = text.replace(core, marked, 1)
        pieces.append(text)
    return "".join(pieces)


def _runs(spans: Iterable[Styled]) -> list[Styled]:
    """Neighbours in one place are joined, and so is a fraction that was typed around a slash."""
    runs: list[Styled] = []
    for place, group in groupby((each for each in spans if each.text), lambda span: span.place):
        text = "".join(span.text for span in group)
        is_after_slash = len(runs) > 1 and runs[-1].text in ("/", "⁄")
        if place == "lowered" and is_after_slash and runs[-2].place == "raised":
            runs[-2:] = [fraction(runs[-2].text, text)]
        else:
            runs.append(Styled(text, place))
    return runs


def _marked(text: str, place: Place, touches_next: bool) -> str:
    if place == "fraction":
        return f"({text})" if touches_next else text
    if place == "lowered" and text.isdecimal():
        return text.translate(_LOWERED_DIGITS)
    if place == "raised" and _SAME_WHEN_RAISED.fullmatch(text):
        return text
    sign = "^" if place == "raised" else "_"
    return sign + (f"({text})" if touches_next else grouped(text))


def fraction(numerator: str, denominator: str) -> Styled:
    return Styled(f"{grouped(numerator)}/{grouped(denominator)}", "fraction")


def grouped(text: str) -> str:
    """The text in brackets, unless it is one number or one word."""
    text = text.strip()
    return text if _SIMPLE.fullmatch(text) else f"({text})"


def checkbox(is_ticked: bool) -> str:
    return "☒" if is_ticked else "☐"


def table_row(cells: Iterable[str]) -> str:
    return " | ".join(cell.replace("\n", " ").replace("|", "\\|").strip() for cell in cells)


def in_font(text: str, font: str) -> str:
    """What a font shows for these characters. In Symbol, for one, `m` is `µ`."""
    name = re.sub(r"^[a-z]{6}\+|[ ,-]|mt$|regular$", "", font.lower())  # as a PDF may spell it
    table = _FONTS.get(name)
    if table is None:
        return text
    shown = []
    for character in text:
        code = ord(character)
        if code >= _PRIVATE_USE:
            code -= _PRIVATE_USE
        shown.append(table.get(code, _UNKNOWN) if 0x20 <= code <= 0xFF else character)
    return "".join(shown)
