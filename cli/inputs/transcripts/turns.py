"""Splits a cue's text into what each speaker says, and the labels and tags around that."""

import html
import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass

from .cues import Format
from .labels import Opening, has_ended, is_numbered, label_of, may_be_name, runs_on, speakers_among

# Only what players know is a tag. Anything else in angle brackets, such as <inaudible>, is text.
_TAG = r"</?(?:[biusvc]|font|lang|ruby|rt)(?:[\s.][^<>]*)?>|<\d[\d:]*\.\d+>"
_OVERRIDE = r"\{\\[^{}]*\}"  # such as {\an8}, which places a cue at the top
_MARKUP = {"srt": re.compile(f"{_TAG}|{_OVERRIDE}", re.I), "vtt": re.compile(_TAG, re.I)}
_TAG_NAME = re.compile(r"</?([a-z]*)", re.I)
_VOICE = re.compile(r"<v(?:\.[^\s<>]*)?\s([^<>]*)>")
_BEFORE_VOICE = re.compile(r"(?=<v[\s.])")
_ENTITY = re.compile(r"&#?\w{1,32};")
_DASH = re.compile(r"(?:[-–—](?![-\d])|>>)\s*")
_SOUND = re.compile(r"\[[^\[\]]*\]|\([^()]*\)|♪.*")
_WORD_JOINER = "\u2060"  # with which our SRT keeps speech from being markup
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SHORTEST_WRAPPED_LINE = 12


@dataclass(frozen=True)
class Turn:
    """What one speaker says in a cue."""

    opening: str
    """The tags at its start, such as a voice or italics."""
    label: str
    """What viewers see before the words: a dash, a name with its colon, or both."""
    lines: tuple[str, ...]
    closing: str
    speaker: str | None
    """As its label or its voice tag names them."""
    is_named_by_label: bool


def labelled_speakers(texts: Iterable[str], format: Format) -> set[str]:
    """The names that label speakers in the cues with these texts. Voice tags leave no need."""
    openings = []
    before = ""
    for text in texts:
        if _VOICE.search(text):
            return set()
        lines = plain_lines(text, format)
        for at, line in enumerate(lines):
            line = line.removeprefix(_dash(line))
            if label := label_of(line):
                if at == 0 or _may_start_turn(lines[at], before):
                    words = line.removeprefix(label.text) or "".join(lines[at + 1 : at + 2])
                    openings.append(Opening(label.name, runs_on(words, before), at == 0))
            elif at == 0 and not _SOUND.fullmatch(line):
                openings.append(Opening(None))
            before = line
    return speakers_among(openings)


def turns_of(text: str, format: Format, speakers: Collection[str]) -> list[Turn]:
    """A voice starts a turn, and so does a line with a dash or with one of the `speakers`."""
    turns = (_turn(part, format, speakers) for part in _parts(text, format, speakers))
    return [turn for turn in turns if turn.lines or turn.speaker]


def has_doubtful_label(text: str, format: Format, speakers: Collection[str]) -> bool:
    """Whether other cues may show that a line of this one starts with a new speaker's name."""
    labels = (label_of(line.removeprefix(_dash(line))) for line in plain_lines(text, format))
    return any(may_be_name(label.name) for label in labels if label and label.name not in speakers)


def plain_lines(text: str, format: Format) -> list[str]:
    """The lines that viewers see."""
    lines = (_plain(line, format) for line in _LINE_BREAK.split(text))
    return [line for line in lines if line]


def _parts(text: str, format: Format, speakers: Collection[str]) -> Iterator[str]:
    lines: list[str] = []
    before = ""
    for line in _LINE_BREAK.split(text):
        for number, piece in enumerate(_BEFORE_VOICE.split(line)):
            plain = _plain(piece, format)
            label, name = _label(plain, speakers)
            if number or (before and label and (not name or _may_start_turn(plain, before))):
                yield "\n".join(lines)
                lines = []
            lines.append(piece)
            before = plain or before
    yield "\n".join(lines)


def _may_start_turn(line: str, before: str) -> bool:
    """False for a line that only goes on with the sentence `before` it."""
    label = label_of(line)
    if _dash(line) or (label and is_numbered(label.name)):
        return True
    if before.endswith(":"):
        return False
    return has_ended(before) or len(before) < _SHORTEST_WRAPPED_LINE


def _turn(text: str, format: Format, speakers: Collection[str]) -> Turn:
    first, *others = plain_lines(text, format) or [""]
    label, name = _label(first, speakers)
    lines = tuple(filter(None, [first.removeprefix(label), *others]))
    if label.endswith((":", ")", "]")):
        label += " "
    voice = _VOICE.search(text)
    speaker = " ".join(_plain(voice[1], format).split()) if voice else name

    # Only tags around all the words can be put around other words.
    markup = _MARKUP[format]
    tags = markup.findall(text)
    between = [_plain(part, format) for part in markup.split(text)]
    spoken = [at for at, part in enumerate(between) if part not in ("", label.strip())]
    opening = [tag for tag in tags[: spoken[0]] if not tag.startswith("</")] if spoken else []
    closing = [tag for tag in tags[spoken[-1] :] if tag.startswith("</")] if spoken else []
    paired = set(map(_tag_name, opening)) & set(map(_tag_name, closing))
    return Turn(
        "".join(tag for tag in opening if _tag_name(tag) in paired or _needs_no_end(tag)),
        label,
        lines,
        "".join(tag for tag in closing if _tag_name(tag) in paired),
        speaker or None,
        is_named_by_label=name is not None,
    )


def _label(line: str, speakers: Collection[str]) -> tuple[str, str | None]:
    """The dash and the speaker's label that `line` starts with, and the name in that."""
    dash = _dash(line)
    label = label_of(line.removeprefix(dash))
    if label and label.name in speakers:
        return dash + label.text, label.name
    return dash, None


def _dash(line: str) -> str:
    found = _DASH.match(line)
    return found[0] if found else ""


def _plain(text: str, format: Format) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP[format].sub("", text))
    return text.replace(_WORD_JOINER, "").strip()


def _tag_name(tag: str) -> str:
    found = _TAG_NAME.match(tag)
    return found[1].lower() if found else ""


def _needs_no_end(tag: str) -> bool:
    """A voice, or a position such as `{\\an8}`."""
    return _tag_name(tag) == "v" or tag.startswith("{")
