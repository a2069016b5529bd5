"""Output that follows a JSON schema or a grammar, enforced by llguidance."""

import json
from collections.abc import Mapping
from typing import Any

import llguidance
import numpy as np

from ...errors import StreamersError
from ..libllama.native import LlamaModel

# Free white space lets a small model pad for ever, so the layout is json.dumps's.
_LAYOUT: Any = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": False,
    "coerce_one_of": False,
}


def compile_grammar(schema: Mapping[str, Any] | str | None, grammar: str | None) -> str:
    """llguidance's form of a JSON schema, or of a GBNF or Lark grammar."""
    if schema is not None and grammar is not None:
        raise ValueError("give a JSON schema or a grammar, not both")
    what = "grammar" if schema is None else "JSON schema"
    try:
        if grammar is not None:
            compiled = llguidance.grammar_from("gbnf", grammar)
        else:
            text = schema if isinstance(schema, str) else json.dumps(schema)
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

    def mask(self, logits: Any) -> None:
        """Rule out, in place, the tokens that can't come next."""
        scores = np.frombuffer(logits, np.float32)
        mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        scores[np.unpackbits(mask, count=len(scores), bitorder="little") == 0] = -np.inf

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
    return message.strip().split("\n")[0].split(". Enable ")[0][:300]  # options that we don't offer
