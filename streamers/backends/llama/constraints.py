"""Output that follows a JSON schema or a Lark grammar, enforced by llguidance."""

import json
import re
from collections.abc import Mapping
from typing import Any

import llguidance
import numpy as np

from ...errors import StreamersError
from ...schemas import literals, read_schema
from ..libllama.native import Grammar, LlamaModel
from .gbnf import is_gbnf, tidied

MAX_CHARACTERS = 1_000_000
# Free white space lets a small model pad for ever, so the layout is json.dumps's.
_LAYOUT: Any = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": False,
    "coerce_one_of": False,
}


def compile_grammar(schema: Mapping[str, Any] | str | None, grammar: str | None) -> str:
    """llguidance's form of a JSON schema or a Lark grammar, or GBNF as llama.cpp takes it."""
    if schema is not None and grammar is not None:
        raise ValueError("give a JSON schema or a grammar, not both")
    what = "grammar" if schema is None else "JSON schema"
    try:
        if len(str(grammar or schema)) > MAX_CHARACTERS:
            raise ValueError(f"it is over the limit of {MAX_CHARACTERS:,} characters")
        if grammar is not None and is_gbnf(grammar):
            if not re.search(r"<\S+>", re.sub(r'".*?"', "", grammar := tidied(grammar))):
                Grammar(None, grammar)  # a token's name can be checked only with a model
            return grammar
        if schema is not None and (listed := literals(schema := read_schema(schema))):
            grammar = "start: " + " | ".join(json.dumps(each) for each in listed)
        if grammar is not None:
            compiled = llguidance.grammar_from("lark", grammar)
        else:
            text = json.dumps(schema)
            compiled = llguidance.LLMatcher.grammar_from_json_schema(text, overrides=_LAYOUT)
        failed, messages = llguidance.LLMatcher.validate_grammar_with_warnings(compiled)
        if failed or messages:  # a warning means that something would go unenforced
            raise ValueError(messages[0])
    except (ValueError, RecursionError) as error:
        raise StreamersError(f"can't enforce this {what}: {_first_line(str(error))}") from error
    return compiled


class Constraint:
    """One answer's way through a grammar."""

    def __init__(self, tokenizer: llguidance.LLTokenizer, grammar: str) -> None:
        self._matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0)
        self._check()

    def mask(self, logits: Any) -> int | None:
        """Rule out, in place, the tokens that can't come next."""
        scores = np.frombuffer(logits, np.float32)
        mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        scores[np.unpackbits(mask, count=len(scores), bitorder="little") == 0] = -np.inf
        return None

    def accept(self, token_id: int) -> None:
        self._matcher.consume_token(token_id)
        self._check()

    @property
    def is_complete(self) -> bool:
        """Whether nothing more can follow."""
        return self._matcher.is_stopped()

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = _first_line(self._matcher.get_error())
            raise StreamersError(f"can't enforce this grammar: {reason}")


class _Pieces:
    """A model's vocabulary in the shape that llguidance reads."""

    def __init__(self, model: LlamaModel) -> None:
        ids = range(model.vocabulary_size)
        self._model = model
        self.bos_token_id = None
        self.eos_token_id = model.eos
        self.special_token_ids = [i for i in ids if model.is_control(i) or model.ends_generation(i)]
        self.tokens = [model.piece(i) for i in ids]

    def __call__(self, data: bytes) -> list[int]:
        lead = b"\n" if self._model.adds_dummy_space else b""
        return self._model.tokenize(lead + data, False)[len(self._model.tokenize(lead, False)) :]


def grammar_tokenizer(model: LlamaModel) -> llguidance.LLTokenizer:
    pieces = _Pieces(model)
    ends = [i for i in pieces.special_token_ids if model.ends_generation(i)]
    return llguidance.LLTokenizer(llguidance.TokenizerWrapper(pieces), eos_token=ends or None)


def _first_line(message: str) -> str:
    line = message.strip().split("\n")[0].split(". Enable ")[0][:300]  # options that we don't offer
    line = re.sub(r"^(?:at )?(\d+)\((\d+)\): ", r"line \1, column \2: ", line)
    return line.replace("lexer error", "this is not Lark. In GBNF, a rule is `name ::= ...`")
