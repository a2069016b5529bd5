"""Makes an answer follow a GBNF grammar, using llama.cpp's own matcher.

Whatever llama.cpp accepts therefore means the same here. When its parser refuses a grammar, it
prints the reason to stderr and returns none, so the usual causes are looked for here first.
"""

import re
from contextlib import suppress
from graphlib import CycleError, TopologicalSorter

import numpy as np
from numpy.typing import NDArray

from ...errors import StreamersError
from .answer import Constraint
from .native import Grammar, LlamaModel, Logits

_MAX_CHARACTERS = 1_000_000
_MAX_DEPTH = 200  # llama.cpp's parser recurses
_MAX_RULES = 5000
_MAX_REPEATED_RULES = 2000  # llama.cpp's limit on what one repetition may expand to
_LIKELY_TOKENS = 256  # are tried first, since the matcher takes long over a whole vocabulary

_QUOTED = r""""(?:[^"\\]|\\.)*"|\[(?:[^]\\]|\\.)*\]"""  # a string or a character class
_TOKEN_NAME = r"<[^<>\n]*>"
_COUNT = r"\{[\d,\s]*\}"
_NAME = r"[-\w]++"
_COUNT_OF_SIGN = {"*": "{0,}", "+": "{1,}", "?": "{0,1}"}


def is_gbnf(grammar: str) -> bool:
    return bool(re.search(rf"(?:^|[\r\n])[ \t]*{_NAME}\s*::=", grammar))


def checked_gbnf(grammar: str) -> str:
    """Return the grammar in the form to give llama.cpp. Raise ValueError if it would be refused."""
    if len(grammar) > _MAX_CHARACTERS:
        raise ValueError(f"it is over the limit of {_MAX_CHARACTERS:,} characters")
    grammar = _without_comments(grammar)
    grammar = re.sub(r"\n[ \t\r\n]*\|", " |", grammar)  # a line may start with a bar
    outline = re.sub(_QUOTED, ".", grammar)
    _check_size(outline)
    _check_names(outline)
    _check_repetitions(outline)
    if not re.search(_TOKEN_NAME, outline):  # a token's name can be checked only with a model
        Grammar(None, grammar)
    return grammar


def conversion_steps(grammar: str) -> int:
    """Estimate llguidance's work to read GBNF: a pass over the rules for each link of a chain."""
    outline = re.sub(_QUOTED, ".", _without_comments(grammar))
    _, *parts = re.split(rf"(?<![-\w])({_NAME})\s*::=", outline)
    names, bodies = parts[::2], parts[1::2]
    uses = {name: re.findall(_NAME, body) for name, body in zip(names, bodies, strict=True)}
    rules = TopologicalSorter(uses)
    with suppress(CycleError):  # the rules outside the cycles can still be walked
        rules.prepare()
    links = 0
    while ready := rules.get_ready():
        rules.done(*ready)
        links += 1
    return links * len(uses)


def _without_comments(grammar: str) -> str:
    return re.sub(rf"({_QUOTED})|#[^\r\n]*", lambda found: found[1] or "", grammar)


def _check_size(outline: str) -> None:
    """Check the brackets and the number of rules. An outline has a dot for each quoted part."""
    depth = deepest = lowest = 0
    for bracket in re.findall(r"[()]", outline):
        depth += 1 if bracket == "(" else -1
        deepest = max(deepest, depth)
        lowest = min(lowest, depth)
    if deepest > _MAX_DEPTH or outline.count("::=") > _MAX_RULES:
        raise ValueError(
            f"it is over the limit of {_MAX_RULES} rules or {_MAX_DEPTH} nested brackets"
        )
    if stray := re.search(r"(?m)^\s*(.*[^-\w\s:=|()*+?.!].*)", _names_in(outline)):
        raise ValueError(f"there is an open quote or bracket, or a stray sign, in {stray[1]!r:.60}")
    if depth != 0 or lowest < 0:
        raise ValueError("its round brackets don't pair up")


def _check_names(outline: str) -> None:
    names = _names_in(outline)
    defined = set(re.findall(rf"({_NAME})\s*::=", names))
    for name in ["root", *re.findall(_NAME, names)]:
        if name not in defined:
            raise ValueError(f"it has no rule named {name!r}")
    for name in sorted(defined):
        if "_" in name or not name.isascii():
            raise ValueError(f"the name {name!r} has more than letters, digits and dashes")


def _names_in(outline: str) -> str:
    return re.sub(f"{_TOKEN_NAME}|{_COUNT}", " ", outline)


def _check_repetitions(outline: str) -> None:
    """Count the rules that llama.cpp would make of each repetition, as it counts them."""
    names: set[str] = set()
    unnamed = 0  # rules made for groups and repetitions
    group_starts: list[int] = []
    last_item = 1  # the rules in the item that a repetition would apply to
    for part in re.findall(rf"{_TOKEN_NAME}|{_COUNT}|{_NAME}|[().*+?]", outline):
        if part == "(":
            group_starts.append(len(names) + unnamed)
            unnamed += 1
        elif part == ")" and group_starts:
            last_item = len(names) + unnamed - group_starts.pop()
        elif part[0] in "{*+?":
            fewest, most = _bounds(_COUNT_OF_SIGN.get(part, part))
            last_item *= most or fewest or 1
            if last_item > _MAX_REPEATED_RULES:
                raise ValueError(f"{part} repeats more than {_MAX_REPEATED_RULES} rules")
            unnamed += 1 if most is None else most - fewest
        else:
            last_item = 1
            if part[0] not in "<.":
                names.add(part)


def _bounds(count: str) -> tuple[int, int | None]:
    """Read `{2}`, `{2,}` or `{2,5}`. llama.cpp takes a very high upper bound for none."""
    found = re.fullmatch(r"\{(\d+)(,?)(\d*)\}", "".join(count.split()))
    if not found:
        raise ValueError(f"{count!r} is not a count such as {{2}} or {{2,5}}")
    fewest, comma, most = found.groups()
    if not comma:
        return int(fewest), int(fewest)
    if not most or int(most) > _MAX_REPEATED_RULES:
        return int(fewest), None
    return int(fewest), int(most)


class GbnfConstraint(Constraint):
    """Follows one answer through a GBNF grammar. Its end shows only when no other token fits."""

    def __init__(self, model: LlamaModel, grammar: str) -> None:
        self._model = model
        self._text = grammar
        self._grammar = Grammar(model, grammar)

    def mask(self, logits: Logits) -> int | None:
        scores = np.frombuffer(memoryview(logits), np.float32)
        likely = np.argpartition(-scores, min(_LIKELY_TOKENS, len(scores) - 1))[:_LIKELY_TOKENS]
        allowed = self._allowed(likely) or self._allowed(np.arange(len(scores)))
        if not allowed:
            raise StreamersError("can't enforce this grammar: the model has no token that fits it")
        if all(map(self._model.ends_generation, allowed)):
            return allowed[0]
        allowed_scores = scores[allowed]
        scores[:] = -np.inf
        scores[allowed] = allowed_scores
        return None

    def accept(self, token_id: int) -> None:
        self._grammar.accept(token_id)

    def _allowed(self, ids: NDArray[np.intp]) -> list[int]:
        return [token_id for token_id in self._grammar.allowed(ids) if self._is_wanted(token_id)]

    def _is_wanted(self, token_id: int) -> bool:
        """A control token's name could match as text, but would never be written."""
        model = self._model
        if not model.is_control(token_id) or model.ends_generation(token_id):
            return True
        return model.spelling(token_id) in self._text or f"<[{token_id}]>" in self._text
