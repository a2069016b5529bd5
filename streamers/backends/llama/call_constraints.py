"""Makes every call of a tool valid, and leaves the reasoning and the text before it free.

These decode the answer themselves, because the engine's thread runs ahead of the caller's streamer.
They use the streamer's own filters, so both agree on where a call opens, and the grammar applies
from that token on. It allows only the template's own layout, so the next turn's prompt repeats the
generated tokens, and they stay cached.
"""

import re
from collections import deque
from collections.abc import Iterable

import llguidance
import numpy as np

from ...chat.messages import Tool
from ...errors import StreamersError
from ...filters.call_formats import ID, NAME, NUMBER, CallDialect
from ...filters.thinking import Dialect, ThinkingSplitter
from ...filters.tool_calls import CallSplitter
from ...requests import GenerationRequest
from ...schemas import literals
from ...streaming_decoder import StreamingDecoder
from .answer import Constraint
from .argument_grammars import arguments_rule
from .argument_schemas import check_beyond_json
from .call_schemas import check_whole, enforceable
from .constraints import JsonConstraint, LlguidanceConstraint, compile_grammar
from .lark import NOTHING, LarkWriter, literal
from .native import GgufTokenizer, LlamaModel, Logits

_MAX_CALLS = 64  # in one answer, so that a model that repeats itself comes to an end
_ID_PATTERNS = {ID: "/[a-zA-Z0-9]{9}/", NUMBER: "/[0-9]{1,5}/"}

_LAYOUT_AFTER_REASONING = r"/\n{1,2}/?"


def _check_strict_tools(tools: Iterable[Tool], calls: CallDialect) -> None:
    """Refuse a tool that is marked `strict`, if some of its schema would go unenforced."""
    for tool in tools:
        name, parameters = tool["function"]["name"], tool["function"]["parameters"]
        if not (tool["function"].get("strict") and name in calls.schemas):
            continue
        try:
            check_whole(parameters)
            if calls.format.syntax != "json":
                check_beyond_json(enforceable(parameters))
        except ValueError as error:
            raise StreamersError(
                f"can't enforce all of the tool {name}: {error}.\n"
                "Change that, or offer the tool without strict and without a grammar."
            ) from None


def _calls_rule(lark: LarkWriter, calls: CallDialect, parallel: bool) -> str:
    """Add the rules for one call or more, from the opener to the end of the answer."""
    call_format = calls.format
    options = []
    for name, parameters in calls.schemas.items():
        heads = [lark.markup(head.replace(NAME, name)) for head in call_format.heads]
        before = _with_id(lark, call_format.before_arguments)
        arguments = arguments_rule(lark, call_format.syntax, enforceable(parameters))
        options.append(f"({' | '.join(heads)}) {before} {arguments}")
    call = lark.rule(f"{lark.one_of(options)} {_with_id(lark, call_format.tail)}")
    more = NOTHING
    if parallel and call_format.between is not None:
        between = lark.markup(call_format.between)
        if call_format.between == "\n":  # LFM3 has Qwen's format, but with a blank line
            between = r"/\n\n?/"
        more = f"({between} {call}){{0,{_MAX_CALLS - 1}}}"
    start, end = lark.markup(call_format.start), lark.markup(call_format.end)
    return lark.rule(f"{start} {call} {more} {end}")


def _with_id(lark: LarkWriter, text: str) -> str:
    parts = re.split(f"({ID}|{NUMBER})", text)
    return " ".join(_ID_PATTERNS.get(part) or lark.markup(part) for part in parts)


class _OptionalCalls(Constraint):
    """Leaves the answer free until a call opens. From there on it can only be calls."""

    def __init__(
        self, grammar: LlguidanceConstraint, splitter: CallSplitter, tokenizer: GgufTokenizer
    ) -> None:
        self._grammar = grammar
        self._splitter = splitter
        self._tokenizer = tokenizer
        self._reader = _TokenReader(tokenizer)
        self._is_open = False

    def mask(self, logits: Logits) -> int | None:
        return self._grammar.mask(logits) if self._is_open else None

    def accept(self, token_id: int) -> None:
        if self._is_open:
            self._grammar.accept(token_id)
            return
        self._splitter.feed(*self._reader.read(token_id))
        if so_far := self._splitter.open_call():
            self._is_open = True
            for each in self._tokenizer.encode_continuation(so_far):
                self._grammar.accept(each)

    @property
    def is_complete(self) -> bool:
        return self._is_open and self._grammar.is_complete

    def certain_tokens(self) -> list[int]:
        return self._grammar.certain_tokens() if self._is_open else []


class _AfterReasoning(Constraint):
    """Lets the model reason if it wants to, and holds it to the grammar for the rest."""

    def __init__(
        self,
        grammar: LlguidanceConstraint,
        splitter: ThinkingSplitter,
        opening: str,
        model: LlamaModel,
        tokenizer: GgufTokenizer,
    ) -> None:
        self._grammar = grammar
        self._splitter = splitter
        self._reader = _TokenReader(tokenizer)
        self._end_tokens = model.end_tokens
        self._opening = deque(
            () if splitter.is_reasoning else tokenizer.encode_continuation(opening)
        )
        self._is_first = True

    def mask(self, logits: Logits) -> int | None:
        scores = np.frombuffer(memoryview(logits), np.float32)
        if self._is_first and self._opening and scores.argmax() != self._opening[0]:
            self._opening.clear()
        self._is_first = False
        if self._opening:
            return self._opening[0]
        if self._splitter.is_reasoning:
            scores[self._end_tokens] = -np.inf
            return None
        return self._grammar.mask(logits)

    def accept(self, token_id: int) -> None:
        if not self._is_reasoning:
            self._grammar.accept(token_id)
            return
        if self._opening:
            self._opening.popleft()
        self._splitter.feed(*self._reader.read(token_id))

    @property
    def is_complete(self) -> bool:
        return self._grammar.is_complete

    def certain_tokens(self) -> list[int]:
        return [] if self._is_reasoning else self._grammar.certain_tokens()

    @property
    def _is_reasoning(self) -> bool:
        return bool(self._opening) or self._splitter.is_reasoning


class _CallsOrAnswer(Constraint):
    """Allows calls or an answer that follows a schema, and calls only if the model wants one.

    A model that wants to answer in words may like the start of a call better than that of JSON.
    Left to choose between the two, it would never stop calling.
    """

    def __init__(self, either: LlguidanceConstraint, answer: LlguidanceConstraint) -> None:
        self._grammar = either
        self._answer = answer
        self._is_first = True

    def mask(self, logits: Logits) -> int | None:
        if self._is_first:
            self._is_first = False
            favourite = int(np.frombuffer(memoryview(logits), np.float32).argmax())
            if not self._grammar.allows(favourite):
                self._grammar = self._answer
        return self._grammar.mask(logits)

    def accept(self, token_id: int) -> None:
        self._grammar.accept(token_id)

    @property
    def is_complete(self) -> bool:
        return self._grammar.is_complete

    def certain_tokens(self) -> list[int]:
        return self._grammar.certain_tokens()


class NoCalls(Constraint):
    """Rules out the token that opens a call, which earlier turns may tempt the model to write."""

    def __init__(self, opener: int) -> None:
        self._opener = opener

    def mask(self, logits: Logits) -> int | None:
        logits[self._opener] = -np.inf
        return None


class _TokenReader:
    """Gives each token's text, or a special token's name, as the streamer's filters take them."""

    def __init__(self, tokenizer: GgufTokenizer) -> None:
        self._vocabulary = tokenizer.vocabulary
        self._decoder = StreamingDecoder(tokenizer, skip_special_tokens=True)

    def read(self, token_id: int) -> tuple[str, str]:
        text = self._decoder.add_token(token_id) or ""
        if not self._vocabulary.is_special(token_id):
            return text, ""
        return text, self._vocabulary.bytes_of(token_id).decode(errors="replace").strip()


def call_constraint(
    request: GenerationRequest,
    dialect: Dialect | None,
    prompt_tail: str,
    model: LlamaModel,
    tokenizer: GgufTokenizer,
    vocabulary: llguidance.LLTokenizer,
) -> Constraint:
    """Make the constraint for an answer that may call tools."""
    assert dialect and dialect.calls
    calls = dialect.calls
    _check_strict_tools(request.tools, calls)
    lark = LarkWriter(tokenizer.token_to_id)

    def matcher(start: str) -> JsonConstraint:
        return JsonConstraint(vocabulary, lark.grammar(start))

    is_named = request.tool_choice not in ("auto", "required")
    rule = _calls_rule(lark, calls, request.parallel_tool_calls and not is_named)
    thinking = ThinkingSplitter(prompt_tail, dialect)
    if not calls.required and not request.constrained:
        splitter = CallSplitter(calls, thinking)
        return _OptionalCalls(matcher(rule), splitter, tokenizer)
    rule = f"{lark.markup(calls.format.header)} {rule}"
    if not calls.required:
        answer = _answer_rule(lark, request, dialect, calls)
        either = matcher(f"{rule} | {answer}")
        return _CallsOrAnswer(either, matcher(answer))
    if not (thinking.is_reasoning or dialect.opening):
        return matcher(rule)
    layout = _LAYOUT_AFTER_REASONING
    if dialect.headers and calls.format.replaces_answer:
        layout = f"({lark.markup(dialect.headers.message_start)})?"
    elif dialect.headers:
        layout = lark.markup(dialect.headers.message_start + dialect.headers.answer)
    grammar = matcher(f"{layout} {rule}")
    return _AfterReasoning(grammar, thinking, dialect.opening, model, tokenizer)


def _answer_rule(
    lark: LarkWriter, request: GenerationRequest, dialect: Dialect, calls: CallDialect
) -> str:
    """Allow an answer that follows the request's own schema, which is never relaxed."""
    compile_grammar(request)
    schema = request.schema()
    if listed := literals(schema):
        answer = lark.one_of([literal(each) for each in listed])
    else:
        answer = lark.json(schema if isinstance(schema, dict) else {})
    if calls.format.replaces_answer and dialect.headers:
        return f"{lark.markup(dialect.headers.answer)} {answer}"
    return answer
