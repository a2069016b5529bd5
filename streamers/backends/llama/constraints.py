"""Makes an answer follow a JSON schema or a grammar.

llguidance enforces schemas and Lark grammars. GBNF goes to llama.cpp (see gbnf.py), except for
what only llguidance can take, such as left recursion.
"""

import json
import re
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import llguidance
import numpy as np

from ...errors import StreamersError
from ...requests import GenerationRequest
from ...schemas import literals, read_schema
from .answer import Constraint
from .gbnf import GbnfConstraint, checked_gbnf, conversion_steps, is_gbnf
from .native import LlamaModel, Logits
from .quotes import has_quotes, quoting_grammar

_MAX_SCHEMA_CHARACTERS = 1_000_000
_MAX_REASON_CHARACTERS = 300
_MAX_CONVERSION_STEPS = 10_000_000  # about ten seconds
# Free white space lets a small model pad for ever, so the layout is json.dumps's.
LAYOUT: Any = {
    "whitespace_flexible": False,
    "item_separator": ", ",
    "key_separator": ": ",
    "lenient": False,
    "coerce_one_of": False,
    "json_allow_general_unicode_escapes": True,
}
# A text to quote from takes more than the usual limits allow. It has a limit of its own.
_QUOTING_LIMITS = llguidance.LLParserLimits(initial_lexer_fuel=10**9, step_lexer_fuel=10**9)
ESCAPE_DIGITS = (  # of one character, which may take a pair of surrogates
    r"(?i:[0-9a-ce-f][0-9a-f]{3}|d[0-7][0-9a-f]{2}|d[89ab][0-9a-f]{2}(?-i:\\u)d[c-f][0-9a-f]{2})"
)


@dataclass(frozen=True)
class CompiledGrammar:
    """Holds a checked schema or grammar, in the form that its matcher reads."""

    matcher: Literal["llguidance", "llama.cpp"]
    text: str
    limits: llguidance.LLParserLimits | None = None


def compile_grammar(request: GenerationRequest) -> CompiledGrammar:
    """Check and compile the request's JSON schema or grammar. This needs no model."""
    if request.json_schema is not None and request.grammar is not None:
        raise ValueError("give a JSON schema or a grammar, not both")
    try:
        if request.json_schema is not None:
            return _compile_schema(request)
        grammar = request.grammar or ""
        if is_gbnf(grammar):
            return _compile_gbnf(grammar)
        return _validated(llguidance.grammar_from("lark", grammar))
    except (ValueError, RecursionError) as error:
        what = "grammar" if request.json_schema is None else "JSON schema"
        raise StreamersError(f"can't enforce this {what}: {short_reason(str(error))}") from error


def _compile_schema(request: GenerationRequest) -> CompiledGrammar:
    if len(str(request.json_schema)) > _MAX_SCHEMA_CHARACTERS:
        raise ValueError(f"it is over the limit of {_MAX_SCHEMA_CHARACTERS:,} characters")
    schema = read_schema(request.json_schema)
    if has_quotes(schema):
        return _compile_quotes(schema["properties"], request)
    if listed := literals(schema):
        options = " | ".join(json.dumps(each) for each in listed)
        return _validated(llguidance.grammar_from("lark", f"start: {options}"))
    text = json.dumps(schema)
    return _validated(llguidance.LLMatcher.grammar_from_json_schema(text, overrides=LAYOUT))


def _compile_quotes(fields: dict[str, Any], request: GenerationRequest) -> CompiledGrammar:
    if request.may_call_tools:
        raise ValueError("a field of type quote can't be used with tools")
    if any(message.pictures for message in request.messages):
        raise ValueError("a field of type quote can't quote a picture or a scan. Use the type str")
    _validated(quoting_grammar(fields, [], LAYOUT))  # a text would only make that slow
    grammar = quoting_grammar(fields, request.texts_to_quote, LAYOUT)
    return CompiledGrammar("llguidance", grammar, _QUOTING_LIMITS)


def _compile_gbnf(grammar: str) -> CompiledGrammar:
    """Prefer llama.cpp: llguidance takes the longest match, and so can miss a way to go on."""
    try:
        return CompiledGrammar("llama.cpp", checked_gbnf(grammar))
    except ValueError as refusal:
        if conversion_steps(grammar) > _MAX_CONVERSION_STEPS:
            raise
        try:
            return _validated(llguidance.grammar_from("gbnf", grammar))
        except ValueError:
            raise refusal from None


def _validated(compiled: str) -> CompiledGrammar:
    failed, messages = llguidance.LLMatcher.validate_grammar_with_warnings(compiled)
    if failed or messages:  # a warning means that something would go unenforced
        raise ValueError(messages[0])
    return CompiledGrammar("llguidance", compiled)


class LlguidanceConstraint(Constraint):
    """Follows one answer through a grammar that llguidance has compiled."""

    def __init__(
        self,
        tokenizer: llguidance.LLTokenizer,
        grammar: str,
        limits: llguidance.LLParserLimits | None = None,
    ) -> None:
        self._matcher = llguidance.LLMatcher(tokenizer, grammar, log_level=0, limits=limits)
        self._check()

    def mask(self, logits: Logits) -> int | None:
        scores = np.frombuffer(memoryview(logits), np.float32)
        mask = np.frombuffer(self._matcher.compute_bitmask(), np.uint8)
        self._check()
        scores[np.unpackbits(mask, count=len(scores), bitorder="little") == 0] = -np.inf
        return None

    def accept(self, token_id: int) -> None:
        self._matcher.consume_token(token_id)
        self._check()

    @property
    def is_complete(self) -> bool:
        return self._matcher.is_stopped()

    def allows(self, token_id: int) -> bool:
        return self._matcher.validate_tokens([token_id]) == 1

    def certain_tokens(self) -> list[int]:
        return self._matcher.compute_ff_tokens()

    def _check(self) -> None:
        if self._matcher.is_error():
            reason = short_reason(self._matcher.get_error())
            raise StreamersError(f"can't enforce this grammar: {reason}")


class JsonConstraint(LlguidanceConstraint):
    """Follows a grammar that has JSON, and lets a string with a `pattern` escape any character.

    There llguidance takes `\\u` only for a control character, which would turn `\\u00fc` into
    `\\u0000`. So the digits are read apart, and the grammar is given the character itself.
    """

    def __init__(
        self,
        tokenizer: llguidance.LLTokenizer,
        grammar: str,
        limits: llguidance.LLParserLimits | None = None,
    ) -> None:
        super().__init__(tokenizer, grammar, limits)
        self._tokenizer = tokenizer
        self._last_pieces: deque[bytes] = deque(maxlen=2)
        self._escape: LlguidanceConstraint | None = None
        self._digits = b""

    def mask(self, logits: Logits) -> int | None:
        return self._escape.mask(logits) if self._escape else super().mask(logits)

    def accept(self, token_id: int) -> None:
        piece = self._tokenizer.decode_bytes([token_id])
        if self._escape:
            self._escape.accept(token_id)
            self._digits += piece
            if self._escape.is_complete:
                self._end_escape()
            return
        super().accept(token_id)
        self._last_pieces.append(piece)
        if b"".join(self._last_pieces).endswith(b"\\u"):
            self._begin_escape()

    def certain_tokens(self) -> list[int]:
        return [] if self._escape else super().certain_tokens()

    def _begin_escape(self) -> None:
        """Go back to before the backslash, if the grammar would take `ü` but not its escape."""
        if self._fits(self._matcher, "00fc") or not self._fits(self._matcher, "0000"):
            return
        count = 2 if self._last_pieces[-1] == b"u" else 1
        before_escape = b"".join(list(self._last_pieces)[-count:]).removesuffix(b"\\u")
        earlier = self._matcher.deep_copy()
        earlier.rollback(count)
        earlier.consume_tokens(self._tokenizer.tokenize_bytes(before_escape))
        if self._fits(earlier, "ü"):
            self._matcher = earlier
            digits = llguidance.LLMatcher.grammar_from_regex(ESCAPE_DIGITS)
            self._escape = LlguidanceConstraint(self._tokenizer, digits)

    def _end_escape(self) -> None:
        character = json.loads(b'"\\u' + self._digits + b'"')
        spelled = json.dumps(character, ensure_ascii=False)[1:-1].replace("\x7f", "\\u007f")
        if not self._fits(self._matcher, spelled):
            raise StreamersError(f"the model wrote {character!r}, which a pattern does not allow.")
        self._matcher.consume_tokens(self._tokenizer.tokenize_str(spelled))
        self._last_pieces.clear()
        self._escape = None
        self._digits = b""

    def _fits(self, matcher: llguidance.LLMatcher, text: str) -> bool:
        tokens = self._tokenizer.tokenize_str(text)
        return matcher.validate_tokens(tokens) == len(tokens)


class ConstraintMaker:
    """Makes the constraints for one model's answers, indexing its vocabulary only once."""

    def __init__(self, model: LlamaModel) -> None:
        self._model = model

    def make(self, request: GenerationRequest) -> Constraint:
        grammar = compile_grammar(request)
        if request.json_schema is not None:
            return JsonConstraint(self.vocabulary, grammar.text, grammar.limits)
        if grammar.matcher == "llguidance":
            return LlguidanceConstraint(self.vocabulary, grammar.text)
        try:
            return GbnfConstraint(self._model, grammar.text)
        except ValueError as error:
            raise StreamersError(f"can't enforce this grammar: {error}") from None

    @cached_property
    def vocabulary(self) -> llguidance.LLTokenizer:
        wrapper = llguidance.TokenizerWrapper(_Vocabulary(self._model))
        return llguidance.LLTokenizer(wrapper, eos_token=self._model.end_tokens or None)


class _Vocabulary:
    """Presents a model's vocabulary in the shape that llguidance reads."""

    def __init__(self, model: LlamaModel) -> None:
        ids = range(model.vocabulary_size)
        self._model = model
        self.bos_token_id = None
        self.eos_token_id = model.eos
        self.special_token_ids = [i for i in ids if model.is_control(i) or model.ends_generation(i)]
        self.tokens = [model.piece(i) for i in ids]

    def __call__(self, data: bytes) -> list[int]:
        """Tokenize text that follows other text, and so gets no dummy space."""
        lead = b"\n" if self._model.adds_dummy_space else b""
        return self._model.tokenize(lead + data, False)[len(self._model.tokenize(lead, False)) :]


def short_reason(message: str) -> str:
    """Shorten one of llguidance's messages to a line that a user can act on."""
    line = message.strip().split("\n")[0]
    if line.endswith("regex parse error:") and (cause := re.search("\nerror: (.*)", message)):
        line += f" {cause[1]}"
    line = line.split(". Enable ")[0]  # the rest names options that we don't offer
    line = re.sub(r"^(?:at )?(\d+)\((\d+)\): ", r"line \1, column \2: ", line)
    line = line[:_MAX_REASON_CHARACTERS]
    return line.replace("lexer error", "this is not Lark. In GBNF, a rule is `name ::= ...`")
