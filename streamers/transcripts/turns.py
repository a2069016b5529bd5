"""Splits a cue's text into what each speaker says, and the labels and tags around that.

One line often can't tell a label from speech, `Ann: Hello` from `Warning: it is hot`, so the labels
of a file are judged together. In doubt a label stays speech, since that loses no word.
"""

import html
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

from ..sentences import has_stop
from ..subtitles.writing import WORD_JOINER
from .cues import Format

# As programs label voices: `Speaker 2:`, `[SPEAKER_00]:`, `(speaker 0)`.
_NUMBERED = r"(?i:speaker|spk)(?:[ _-]?\d{1,3}|[ _][A-Z?])"
_NUMBERED_NAME = re.compile(_NUMBERED)
_LABELS = [
    re.compile(rf"[\[(](?P<name>{_NUMBERED})[\])]:?\s*"),
    re.compile(r"\[(?P<name>[^\[\]:]{1,60})\]:(?:\s+|$)"),
    re.compile(r"(?P<name>[^\s:](?:[^:]|:(?=\S)){0,79}?)(?<=\S):(?:\s+|$)"),
]
_SENTENCE_MARK = re.compile(r"[!?;。！？，]|^[\"“«„]|[a-z]{5}\.(?: |$)")
_ASIDE = re.compile(r" \([^()]*\)$")  # as in `Ann (she/her)`
_MOST_NAME_WORDS = 4
_MANY_TIMES = 3  # where most cues have a label, whatever starts so many is one
_PARTICLES = {"al", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"}
# With a number after it, any other word counts things, as in `Step 2`.
_ROLES = re.compile(
    "caller|channel|child|guest|host|interviewee|interviewer|locuteur|man|hablante|participant"
    "|person|speaker|sprecher|student|voice|woman"
)
# Words that announce what follows them, or that only a sentence has.
_NO_NAME = re.compile(
    """
    advice|agenda|also|answer|attention|beware|bonus|breaking|careful|caution|chapter|conclusion
    |danger|date|definition|disclaimer|edit|error|example|exercise|fact|finally|first|goal|hint
    |idea|important|ingredients|lesson|listen|look|next|note|notice|nb|option|part|problem|ps
    |question|quote|reason|remember|reminder|result|rule|second|solution|source|spoiler|step
    |summary|third|tip|title|today|tomorrow|topic|translation|update|warning|yesterday
    |achtung|beispiel|frage|hinweis|merke|regel|schritt|tipp|vorsicht|warnung|wichtig|zutaten
    |astuce|conseil|étape|exemple|remarque|advertencia|atención|aviso|consejo|cuidado|ejemplo
    |importante|nota|paso|atenção|attenzione|внимание|важно|пример|шаг|注意|警告|주의|경고
    |i|you|we|he|she|it|they|this|that|there|here|what|why|how|is|are|was|said|says|asked|wrote
    |after|again|always|and|around|at|before|but|by|check|from|never|no|now|ok|okay|please|see
    |since|stop|thanks|then|until|watch|well|yes
    """,
    re.VERBOSE,
)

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
_LINE_BREAK = re.compile(r"\r\n?|\n")
_SHORTEST_WRAPPED_LINE = 12


class _Label(NamedTuple):
    """What may be a speaker's label."""

    name: str
    text: str
    """As it is written, with its colon and the space after that."""


class _Opening(NamedTuple):
    """How a cue starts, or a later line of one at which another speaker may."""

    name: str | None
    runs_on: bool = False
    """Whether its words finish a sentence that the label began."""
    starts_cue: bool = True


def _label_of(line: str) -> _Label | None:
    if line.startswith(WORD_JOINER):  # with which we mark speech that looks like a label
        return None
    found = next(filter(None, (pattern.match(line) for pattern in _LABELS)), None)
    return _Label(" ".join(found["name"].split()), found[0]) if found else None


def runs_on(words: str, before: str) -> bool:
    """Whether the `words` after a label are in lower case, where a sentence is due to start."""
    return words[:1].islower() and has_stop(before or words)


def is_numbered(name: str) -> bool:
    return bool(_NUMBERED_NAME.fullmatch(name))


def may_be_name(name: str) -> bool:
    """`the host` may be. `Warning`, `Step 2` and `She said` are not."""
    if is_numbered(name):
        return True
    name = _ASIDE.sub("", name)
    words = re.findall(r"\w+", name.casefold())
    if not any(map(str.isalpha, name)) or _SENTENCE_MARK.search(name):
        return False
    if len(words) > 1 and name.split()[-1].isdecimal():
        return bool(_ROLES.fullmatch(words[-2]))
    # After a first name, a word with a capital is a surname, whatever else it means.
    is_full_name = len(words) > 1 and _is_capitalized(name)
    return not any(map(_NO_NAME.fullmatch, words[:1] if is_full_name else words))


def is_name(name: str) -> bool:
    """Whether it is also written as one, as `Anna`, `Dr. van Dijk` and `speaker 2` are."""
    return is_numbered(name) or (may_be_name(name) and _is_capitalized(_ASIDE.sub("", name)))


def _speakers_among(openings: Sequence[_Opening]) -> set[str]:
    """The names that are those of speakers, in a file with these openings."""
    cues = [opening.name for opening in openings if opening.starts_cue]
    counts = Counter(opening.name for opening in openings if opening.name)
    numbered = set(filter(is_numbered, counts))
    labels = numbered | {each.name for each in openings if each.name and not each.runs_on}
    if len(counts) < counts.total():  # speakers come back, so one name within a cue is a mention
        labels -= {name for name in counts if counts[name] == 1} - set(cues) - numbered
    possible = set(filter(may_be_name, labels))
    if 2 * counts.total() > len(openings):
        possible |= {name for name in labels if counts[name] >= _MANY_TIMES and _is_short(name)}

    if len(cues) > 1 and all(cues):
        like_names = {name for name in set(cues) if name and may_be_name(name)}
        if any(name == following and name in possible for name, following in pairwise(cues)):
            return labels | like_names  # every cue names its speaker, however that is written
        if cues[0] in possible and set(cues) <= possible | like_names:
            return possible | like_names

    likely = {name for name in possible if is_name(name) or counts[name] > 1}
    names = [opening.name for opening in openings if opening.name in likely]
    if 2 * len(names) > len(openings):
        return possible if len(names) > 1 else likely
    take_turns = len(list(groupby(names))) > len(likely)
    are_from_start = len(names) > 1 and openings[0].name in likely
    return likely if numbered or take_turns or are_from_start else set()


def _is_capitalized(name: str) -> bool:
    has_capitals = all(not word[0].islower() or word in _PARTICLES for word in name.split())
    return name[:1].isalpha() and has_capitals and _is_short(name)


def _is_short(name: str) -> bool:
    return sum(word not in _PARTICLES for word in name.split()) <= _MOST_NAME_WORDS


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
            if label := _label_of(line):
                if at == 0 or _may_start_turn(lines[at], before):
                    words = line.removeprefix(label.text) or "".join(lines[at + 1 : at + 2])
                    openings.append(_Opening(label.name, runs_on(words, before), at == 0))
            elif at == 0 and not _SOUND.fullmatch(line):
                openings.append(_Opening(None))
            before = line
    return _speakers_among(openings)


def turns_of(text: str, format: Format, speakers: Collection[str]) -> list[Turn]:
    """A voice starts a turn, and so does a line with a dash or with one of the `speakers`."""
    turns = (_turn(part, format, speakers) for part in _parts(text, format, speakers))
    return [turn for turn in turns if turn.lines or turn.speaker]


def has_doubtful_label(text: str, format: Format, speakers: Collection[str]) -> bool:
    """Whether other cues may show that a line of this one starts with a new speaker's name."""
    labels = (_label_of(line.removeprefix(_dash(line))) for line in plain_lines(text, format))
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
    label = _label_of(line)
    if _dash(line) or (label and is_numbered(label.name)):
        return True
    if before.endswith(":"):
        return False
    return has_stop(before) or len(before) < _SHORTEST_WRAPPED_LINE


def _turn(text: str, format: Format, speakers: Collection[str]) -> Turn:
    first, *others = plain_lines(text, format) or [""]
    label, name = _label(first, speakers)
    words = filter(None, [first.removeprefix(label), *others])
    lines = tuple(line.removeprefix(WORD_JOINER) for line in words)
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
    label = _label_of(line.removeprefix(dash))
    if label and label.name in speakers:
        return dash + label.text, label.name
    return dash, None


def _dash(line: str) -> str:
    found = _DASH.match(line)
    return found[0] if found else ""


def _plain(text: str, format: Format) -> str:
    text = _ENTITY.sub(lambda entity: html.unescape(entity[0]), _MARKUP[format].sub("", text))
    is_marked_as_speech = text.startswith(WORD_JOINER)
    text = text.replace(WORD_JOINER, "").strip()
    return WORD_JOINER + text if text and is_marked_as_speech else text


def _tag_name(tag: str) -> str:
    found = _TAG_NAME.match(tag)
    return found[1].lower() if found else ""


def _needs_no_end(tag: str) -> bool:
    """A voice, or a position such as `{\\an8}`."""
    return _tag_name(tag) == "v" or tag.startswith("{")
