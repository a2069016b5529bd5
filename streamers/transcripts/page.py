"""Reads a page that `-f html` wrote, as it was or as a browser has saved it.

Pages from before there were versions name a speaker only where a turn starts, and say of a word's
probability only whether it is doubtful.
"""

import math
import os
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote_to_bytes, urlsplit

from .. import Word
from ..clocks import clock_seconds
from ..events import ChunkEnd, Gap, Heading, Start
from ..formats.page import UNKNOWN_LANGUAGE, VERSION
from .alignment import retimed
from .saved import SavedTranscript
from .words import chunk_of, join_lines, sentence_starts

_MAX_TIME = 1e9
_UNSTATED_DOUBT = 0.5  # the probability of a doubtful word that has none
_HEADINGS = ("h1", "h2", "h3", "h4", "h5", "h6")
_GAP_CLOCKS = re.compile(r"(\d{1,4}(?::\d\d){1,2}) to (\d{1,4}(?::\d\d){1,2})")
_NOT_OURS = "streamgen did not make this web page"


def read_page(text: str, name: str) -> SavedTranscript:
    """Raises ValueError with what is wrong."""
    root = _parse(text)
    main = _main_of(root)
    saved = SavedTranscript(_start(root, main, name), gaps=[], paragraph_starts=set())
    assert saved.gaps is not None and saved.paragraph_starts is not None
    names_every_paragraph = "data-version" in main.attrib
    speaker = None
    headings: list[Any] = []  # that wait for the time of what follows them

    def add_headings(start: float) -> None:
        for each in headings:
            saved.add_heading(Heading(start, _text_of(each), int(each.tag[1])))
        headings.clear()

    for block in main.iter("p", *_HEADINGS):
        if block.tag in _HEADINGS:
            if _text_of(block):
                headings.append(block)
        elif "gap" in block.classes:
            saved.gaps.append(_gap(block))
            add_headings(saved.gaps[-1].start)
            speaker = None
        else:
            names = block.xpath("b[contains(@class, 'voice-')]")
            if names or names_every_paragraph:
                speaker = _text_of(names[0]) if names else None
            if words := _words(block):
                add_headings(words[0].start)
                saved.paragraph_starts.add(len(saved.chunks))
                saved.chunks += _sentences(words, speaker, saved.start.language)
    add_headings(saved.end)
    saved.gaps.sort(key=lambda gap: gap.start)
    if "</main>" not in text.rpartition("<main")[2]:
        saved.doubts.append("the page is cut off, so its end may be missing")
    return saved


def read_page_archive(text: str, name: str) -> SavedTranscript:
    """The same for MHTML, which is a browser's way to save a page as a single file."""
    import email

    for part in email.message_from_bytes(text.encode()).walk():
        html = part.get_payload(decode=True)
        if part.get_content_type() == "text/html" and isinstance(html, bytes):
            return read_page(html.decode(), name)
    raise ValueError(_NOT_OURS)


def _parse(text: str) -> Any:
    from lxml import etree, html

    parser = html.HTMLParser(encoding="utf-8", huge_tree=True, remove_comments=True)
    try:
        return html.document_fromstring(text.encode(), parser)
    except etree.LxmlError:
        raise ValueError(_NOT_OURS) from None


def _main_of(root: Any) -> Any:
    """The element with the transcript, in a version that is known."""
    found = root.xpath("//main[@data-version and @data-duration or //*[@id='controls']/audio]")
    if not found:
        raise ValueError(_NOT_OURS)
    version = found[0].get("data-version")
    if version not in (None, str(VERSION)):
        raise ValueError(f"a later streamgen made it, in version {version:.20} of the page")
    return found[0]


def _start(root: Any, main: Any, name: str) -> Start:
    language = root.get("lang")
    return Start(
        "",
        file=_recording(root.xpath("//source/@src"), Path(name).parent) or name,
        language=None if language in ("", UNKNOWN_LANGUAGE) else language,
        duration=_number(main, "data-duration", _MAX_TIME) if main.get("data-duration") else None,
        title=_text_of(root.find(".//header//h1")) or None,
    )


def _recording(links: list[str], folder: Path) -> str | None:
    """The file that the page plays. If there is none, the name that it tries last."""
    addresses = [each for each in map(urlsplit, links) if each.scheme in ("", "file")]
    paths = [os.fsdecode(unquote_to_bytes(each.path)) for each in addresses]
    for path in paths:
        if os.path.isfile(folder / path):  # noqa: PTH113  Path's raises for a long name
            return str(folder / path)
    return PurePosixPath(paths[-1]).name if paths else None


def _words(paragraph: Any) -> list[Word]:
    """The paragraph's text counts, so what was typed between its timed words is kept too."""
    timed = paragraph.findall(".//*[@data-start]")
    for line_break in paragraph.iter("br"):
        line_break.text = " "
    text = _spaced("".join(each.text_content() for each in paragraph.find_class("speech")))
    if not timed:
        if typed := text or "".join(paragraph.xpath("text()")).strip():
            raise ValueError(f"the paragraph {typed.strip()!r:.40} has no word with a time")
        return []
    words = []
    position = 0
    for element in timed:
        if own := _spaced(element.text_content()).strip():
            space = text[position : position + 1] if text[position : position + 1].isspace() else ""
            words.append(Word(space + own, *_times(element), _probability(element)))
            position += len(space + own)
    if "".join(word.word for word in words) == text:
        return words
    return retimed(text, words or [Word(text, *_times(timed[0]), 1.0)])


def _sentences(words: list[Word], speaker: str | None, language: str | None) -> list[ChunkEnd]:
    edges = [0, *sentence_starts([word.word for word in words]), len(words)]
    chunks = (chunk_of(words[first:last], speaker) for first, last in pairwise(edges))
    return [replace(chunk, language=language) for chunk in chunks]


def _gap(paragraph: Any) -> Gap:
    """While a page is being corrected, a gap is an empty place to type, with only its note."""
    if marks := paragraph.findall(".//*[@data-start]"):
        return Gap(*_times(marks[0]))
    if found := _GAP_CLOCKS.search(paragraph.xpath("string(.//@data-note)")):
        return Gap(clock_seconds(found[1]), clock_seconds(found[2]))
    raise ValueError(f"the gap on line {paragraph.sourceline} has no times")


def _times(element: Any) -> tuple[float, float]:
    start = _number(element, "data-start", _MAX_TIME)
    end = _number(element, "data-end", _MAX_TIME)
    if end < start:
        raise ValueError(f"the word at {start} s ends before it starts")
    return start, end


def _probability(word: Any) -> float:
    if "data-probability" in word.attrib:
        return _number(word, "data-probability", 1)
    return _UNSTATED_DOUBT if "doubtful" in word.classes else 1.0


def _number(element: Any, attribute: str, most: float) -> float:
    written = element.get(attribute, "")
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not 0 <= number <= most:
        raise ValueError(f"{attribute} on line {element.sourceline} can't be {written!r:.30}")
    return number


def _spaced(text: str) -> str:
    """Speech as a browser shows it, whose line ends are spaces, and as a chunk's text opens."""
    return join_lines([text.replace("\n", " ")])


def _text_of(element: Any) -> str:
    return "" if element is None else " ".join(element.text_content().split())
