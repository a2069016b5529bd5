"""Tells speakers' labels from speech that looks like one: `Ann: Hello` from `Warning: it is hot`.

One line often can't tell, so the labels of a file are judged together. In doubt a label stays
speech, since that loses no word.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import groupby, pairwise
from typing import NamedTuple

# As programs label voices: `Speaker 2:`, `[SPEAKER_00]:`, `(speaker 0)`.
_NUMBERED = r"(?i:speaker|spk)(?:[ _-]?\d{1,3}|[ _][A-Z?])"
_NUMBERED_NAME = re.compile(_NUMBERED)
_LABELS = [
    re.compile(rf"[\[(](?P<name>{_NUMBERED})[\])]:?\s*"),
    re.compile(r"\[(?P<name>[^\[\]:]{1,60})\]:(?:\s+|$)"),
    re.compile(r"(?P<name>[^\s:](?:[^:]|:(?=\S)){0,79}?)(?<=\S):(?:\s+|$)"),
]
_SENTENCE_END = re.compile(r"[.!?…。！？][\"'”’»)]*$")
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


class Label(NamedTuple):
    """What may be a speaker's label."""

    name: str
    text: str
    """As it is written, with its colon and the space after that."""


class Opening(NamedTuple):
    """How a cue starts, or a later line of one at which another speaker may."""

    name: str | None
    runs_on: bool = False
    """Whether its words finish a sentence that the label began."""
    starts_cue: bool = True


def label_of(line: str) -> Label | None:
    found = next(filter(None, (pattern.match(line) for pattern in _LABELS)), None)
    return Label(" ".join(found["name"].split()), found[0]) if found else None


def runs_on(words: str, before: str) -> bool:
    """Whether the `words` after a label are in lower case, where a sentence is due to start."""
    return words[:1].islower() and has_ended(before or words)


def has_ended(text: str) -> bool:
    return bool(_SENTENCE_END.search(text.rstrip()[-8:]))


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


def speakers_among(openings: Sequence[Opening]) -> set[str]:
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
