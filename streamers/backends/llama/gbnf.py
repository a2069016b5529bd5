"""GBNF, enforced by llama.cpp itself, so that whatever it takes means the same here."""

import re
from itertools import accumulate
from typing import Any

import numpy as np

from ...errors import StreamersError
from ..libllama.native import Grammar, LlamaModel

_MAX_DEPTH, _MAX_RULES = 200, 5000  # its parser recurses
_LIKELY = 256  # tokens to try first, since the matcher takes long over a whole vocabulary
_ROW = np.dtype([("id", np.int32), ("logit", np.float32), ("probability", np.float32)])
_QUOTED = r""""(?:[^"\\]|\\.)*"|\[(?:[^]\\]|\\.)*\]"""


def is_gbnf(grammar: str) -> bool:
    return bool(re.search(r"(?m)^[ \t]*[\w-]+\s*::=", grammar))


def tidied(grammar: str) -> str:
    """Without comments, and with each line that starts with a bar joined to the one before."""
    grammar = re.sub(rf"({_QUOTED})|#[^\n]*", lambda found: found[1] or "", grammar)
    bare = re.sub(_QUOTED, " ", grammar)
    depths = [0, *accumulate((each == "(") - (each == ")") for each in bare)]
    if max(depths) > _MAX_DEPTH or bare.count("::=") > _MAX_RULES:
        raise ValueError(
            f"it is over the limit of {_MAX_RULES} rules or {_MAX_DEPTH} nested brackets"
        )
    # llama.cpp only prints its reason, so the usual slips are named here.
    names = re.sub(r"<[^<>\n]*>|\{[\d,\s]*\}", " ", bare)
    if stray := re.search(r"(?m)^\s*(.*[^-\w\s:=|()*+?.!].*)", names):
        raise ValueError(f"there is an open quote or bracket, or a stray sign, in {stray[1]!r:.60}")
    if depths[-1] or min(depths):
        raise ValueError("its round brackets don't pair up")
    defined = {*re.findall(r"([-\w]++)\s*::=", names)}
    if undefined := [
        name for name in ["root", *re.findall(r"[-\w]+", names)] if name not in defined
    ]:
        raise ValueError(f"it has no rule named {undefined[0]!r}")
    return re.sub(r"\n[ \t\r\n]*\|", " |", grammar)


class GbnfConstraint:
    is_complete = False  # it shows at the next token, which can then only end the answer

    def __init__(self, model: LlamaModel, grammar: str) -> None:
        self._model, self._text = model, grammar
        self._grammar = Grammar(model, grammar)
        self.accept = self._grammar.accept

    def mask(self, logits: Any) -> int | None:
        """Rule out, in place, the tokens that can't come next. Gives the end if only that can."""
        scores = np.frombuffer(logits, np.float32)
        likely = np.argpartition(-scores, min(_LIKELY, len(scores) - 1))[:_LIKELY]
        allowed = self._allowed(likely) or self._allowed(np.arange(len(scores)))
        if not allowed:
            raise StreamersError("can't enforce this grammar: the model has no token that fits it")
        if all(map(self._model.ends_generation, allowed)):
            return allowed[0]
        kept = scores[allowed]
        scores[:], scores[allowed] = -np.inf, kept
        return None

    def _allowed(self, ids: Any) -> list[int]:
        rows = np.zeros(len(ids), _ROW)
        rows["id"] = ids
        self._grammar.filter(rows.ctypes.data, len(rows))
        return list(filter(self._is_wanted, rows["id"][rows["logit"] == 0].tolist()))

    def _is_wanted(self, token_id: int) -> bool:
        """A control token's name could match as text, but would never be written."""
        model = self._model
        if not model.is_control(token_id) or model.ends_generation(token_id):
            return True
        return model.spelling(token_id) in self._text or f"<[{token_id}]>" in self._text
