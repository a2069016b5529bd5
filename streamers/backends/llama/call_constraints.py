"""Makes every call of a tool valid, and leaves the reasoning and the text before it free.

These decode the answer themselves, because the engine's thread runs ahead of the caller's streamer.
They use the streamer's own filters, so both agree on where a call opens.
"""

from collections import deque

import llguidance
import numpy as np

from ...filters.call_formats import CallDialect
from ...filters.reasoning_formats import Dialect
from ...filters.thinking import PROMPT_TAIL_IDS, ThinkingSplitter
from ...filters.tool_calls import CallSplitter
from ...requests import GenerationRequest
from ...schemas import literals
from ...streaming_decoder import StreamingDecoder
from ..libllama.native import LlamaModel, Logits
from ..libllama.tokenizer import GgufTokenizer
from .call_grammar import calls_rule, check_strict_tools
from .constraints import Constraint, JsonConstraint, LlguidanceConstraint, compile_grammar
from .lark import LarkWriter, literal

_LAYOUT_AFTER_REASONING = r"/\n{1,2}/?"


class OptionalCalls:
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


class AfterReasoning:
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


class CallsOrAnswer:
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


class NoCalls:
    """Rules out the token that opens a call, which earlier turns may tempt the model to write."""

    is_complete = False

    def __init__(self, opener: int) -> None:
        self._opener = opener

    def mask(self, logits: Logits) -> int | None:
        logits[self._opener] = -np.inf
        return None

    def accept(self, token_id: int) -> None:
        pass

    def certain_tokens(self) -> list[int]:
        return []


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


class CallConstraintMaker:
    """Makes the constraints for one model's answers that may call tools."""

    def __init__(
        self, model: LlamaModel, tokenizer: GgufTokenizer, vocabulary: llguidance.LLTokenizer
    ) -> None:
        self._model = model
        self._tokenizer = tokenizer
        self._vocabulary = vocabulary

    def make(
        self, request: GenerationRequest, dialect: Dialect | None, prompt: list[int]
    ) -> Constraint:
        assert dialect and dialect.calls
        calls = dialect.calls
        check_strict_tools(request.tools, calls)
        lark = LarkWriter(self._tokenizer.token_to_id)
        is_named = request.tool_choice not in ("auto", "required")
        rule = calls_rule(lark, calls, request.parallel_tool_calls and not is_named)
        tail = self._tokenizer.decode(prompt[-PROMPT_TAIL_IDS:], skip_special_tokens=False)
        thinking = ThinkingSplitter(tail, dialect)
        if not calls.required and not request.constrained:
            splitter = CallSplitter(calls, thinking)
            return OptionalCalls(self._matcher(lark, rule), splitter, self._tokenizer)
        rule = f"{lark.markup(calls.format.header)} {rule}"
        if not calls.required:
            answer = _answer_rule(lark, request, dialect, calls)
            either = self._matcher(lark, f"{rule} | {answer}")
            return CallsOrAnswer(either, self._matcher(lark, answer))
        if not (thinking.is_reasoning or dialect.opening):
            return self._matcher(lark, rule)
        layout = _LAYOUT_AFTER_REASONING
        if dialect.headers and calls.format.header:
            layout = f"({lark.markup(dialect.headers.message_start)})?"
        elif dialect.headers:
            layout = lark.markup(dialect.headers.message_start + dialect.headers.answer)
        grammar = self._matcher(lark, f"{layout} {rule}")
        return AfterReasoning(grammar, thinking, dialect.opening, self._model, self._tokenizer)

    def _matcher(self, lark: LarkWriter, start: str) -> LlguidanceConstraint:
        return JsonConstraint(self._vocabulary, lark.grammar(start))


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
    if calls.format.header and dialect.headers:
        return f"{lark.markup(dialect.headers.answer)} {answer}"
    return answer
