import os
import weakref
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from ...base_streamer import BaseStreamer
from ...errors import PromptTooLongError, StreamersError
from ...events import Prompt, Start, Text
from ...filters.thinking import PROMPT_TAIL_IDS, ThinkingSplitter
from ...generation_listener import GenerationListener
from ...interrupt import Interrupt
from ...requests import GenerationRequest, Messages
from ..call import Call, Outcome, Steps, ending_on_error
from ..event_stream import Events, EventStream
from ..hardware import Device, usable_cores
from ..libllama import native
from ..libllama.tokenizer import GgufTokenizer
from ..models.locate import chat_model
from ..models.names import DEFAULT_CHAT_MODEL
from ..models.progress import ModelProgress
from .answer import Answer
from .budget import ThinkingBudget
from .devices import choose_gpus
from .drafts import Drafter
from .engine import Engine
from .loading import Placed
from .prefix_cache import PrefixCache
from .prompts import Prompts
from .sampling import make_sampler
from .scheduler import Scheduler

MAX_PARALLEL = native.MAX_SEQUENCES
MAX_CONTEXT = 1 << 24


@dataclass(frozen=True)
class Generation(Outcome):
    """A finished request. `tokens` are all the ids that were generated."""

    answer: str


def check_constraint(request: GenerationRequest) -> None:
    """Raise if the request's schema or grammar can't be enforced. It needs no model."""
    if request.constrained:
        from .constraints import compile_grammar

        compile_grammar(request.json_schema, request.grammar)


class Generator:
    """A loaded chat model. Calls from several threads share its batches.

    `ctx_size` is the pool of tokens that requests share. By default it is sized to the first
    request if `parallel` is 1, holds at least 8,192 otherwise, and grows when a prompt needs it.
    """

    def __init__(
        self,
        model: str | os.PathLike[str] = DEFAULT_CHAT_MODEL,
        *,
        device: Device = "auto",
        threads: int | None = None,
        gpu_layers: int | None = None,
        ctx_size: int | None = None,
        parallel: int = 16,
        cache: bool = True,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        if not 1 <= parallel <= MAX_PARALLEL:
            raise ValueError(f"parallel must be from 1 to {MAX_PARALLEL}, not {parallel}")
        if ctx_size is not None and not 1 <= ctx_size <= MAX_CONTEXT:
            raise ValueError(f"ctx_size must be from 1 to {MAX_CONTEXT}, not {ctx_size}")
        gpus = choose_gpus(device)
        path = chat_model(model, offline, progress)
        layers = -1 if gpu_layers is None else gpu_layers
        placed = self._placed = Placed(path, gpus, layers, may_move=device == "auto")
        self._model, cores = placed.model, threads or usable_cores()
        self.tokenizer = GgufTokenizer(self._model)
        self._prompts = Prompts(self._model, self.tokenizer)
        disk = (
            PrefixCache(self._model, (placed.names, layers if placed.names else 0))
            if cache
            else None
        )

        def new_context(sequences: int, batch: int) -> native.Context:
            return native.Context(placed.model, sequences, batch, cores, placed.fall_back)

        scheduler = self._scheduler = Scheduler(self._model, new_context, ctx_size, parallel, disk)
        self.context_limit = scheduler.limit
        """The most tokens that a prompt and its answer can have together."""
        self.name = os.fspath(model)
        self._engine = Engine(scheduler)
        weakref.finalize(self, self._engine.close)

    @property
    def device(self) -> str:
        return ", ".join(self._placed.names) or "cpu"

    def encode_prompt(self, prompt: str | Messages, **options: Any) -> list[int]:
        """The ids that the model would read. The options are a `GenerationRequest`'s."""
        return self._prompts.encode(GenerationRequest(prompt, **options))

    def events(self, request: GenerationRequest, interrupt: Interrupt | None = None) -> EventStream:
        """The request's events, ending with one `End`. It starts when the first is asked for."""

        def make(own: Interrupt) -> Events:
            call = Call(request, self.tokenizer, own)
            return call.run(self._steps(request, call))

        return EventStream(make, interrupt)

    def generate(
        self,
        prompt: str | Messages,
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
        **options: Any,
    ) -> Generation:
        """Answer with a `GenerationRequest`'s options. Callbacks run on the calling thread."""
        with ending_on_error([] if streamer is None else [streamer]):
            request = GenerationRequest(prompt, **options)
        call = Call(request, self.tokenizer, None, streamer, listener)
        return Generation(**call.outcome(self._steps(request, call))[0], answer=call.text)

    def stream(
        self, prompt: str | Messages, listener: GenerationListener | None = None, **options: Any
    ) -> Iterator[str]:
        """The answer's text, word by word. Closing the iterator cancels the request."""
        request = GenerationRequest(prompt, **options)
        call = Call(request, self.tokenizer, listener=listener)
        with closing(call.run(self._steps(request, call))) as events:
            yield from (event.text for event in events if isinstance(event, Text))
        if call.error:
            raise call.error

    def close(self, wait: bool = True) -> None:
        """Interrupt the requests that are running, and free the context after the current batch."""
        self._engine.close(wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        # Ctrl-C does not wait for the batch under way.
        self.close(wait=error is None or isinstance(error, Exception))

    @cached_property
    def _grammar_tokenizer(self) -> Any:
        from .constraints import grammar_tokenizer

        return grammar_tokenizer(self._model)

    def _prepare(self, request: GenerationRequest) -> Answer:
        ids = self._prompts.encode(request)
        if not ids:
            raise StreamersError("the prompt is empty. Give the model some text to continue.")
        limit = self._scheduler.limit_for(len(ids), request.max_tokens)
        answer = Answer(ids, request.max_tokens, make_sampler(self._model, ids, request), limit)
        if request.thinking_budget is not None and (dialect := self._prompts.dialect(request)):
            splitter = ThinkingSplitter(
                self.tokenizer.decode(ids[-PROMPT_TAIL_IDS:], False), dialect
            )
            encode = self._prompts.encode_continuation
            answer.budget = ThinkingBudget(
                request.thinking_budget, splitter, self.tokenizer, encode
            )
        answer.reuses, answer.reusable = request.seed is None, self._prompts.reusable(request, ids)
        if request.constrained and request.max_tokens != 0:
            from .constraints import Constraint, compile_grammar

            grammar = compile_grammar(request.json_schema, request.grammar)
            answer.constraint = Constraint(self._grammar_tokenizer, grammar)
        if request.draft and self._model.rewinds:
            answer.drafter = Drafter()
        return answer

    def _steps(self, request: GenerationRequest, call: Call) -> Steps:
        """Pass the engine's reports on, until it or a streamer ends the request."""
        answer = call.interrupt.wait_for(lambda: self._prepare(request))
        prompt, reports = list(answer.tokens), answer.reports
        call.listener.on_input_tokens(len(prompt))
        if len(prompt) >= self.context_limit:
            raise PromptTooLongError(len(prompt), self.context_limit)
        try:
            if request.max_tokens == 0:
                reports.put(("cached", 0))
                reports.put(("finish", "length"))
            else:
                self._engine.submit(answer)
            with call.interrupt.waking(lambda: reports.put(("finish", "interrupted"))):
                while not call.stopped:
                    match reports.get():
                        case "cached", count:
                            self._start(request, call, prompt, count)
                        case "read", count:
                            call.listener.on_read_tokens(count)
                        case "token", token:
                            call.put(token)
                        case "finish", reason:
                            return reason  # type: ignore[no-any-return]
                        case _, error:
                            raise error
                    call.events.progress()
                    yield
            return "stop"
        finally:
            answer.cancelled = True

    def _start(self, request: GenerationRequest, call: Call, ids: list[int], cached: int) -> None:
        call.listener.on_cached_input_tokens(cached)
        call.events.on_progress(cached, len(ids))
        counts = {"input_tokens": len(ids), "cached_input_tokens": cached}
        call.events.add(Start, self.name, **counts, device=self.device)
        if request.show_prompt:
            call.events.add(Prompt, self.tokenizer.decode(ids, False), tuple(ids))
        dialect = self._prompts.dialect(request)
        if dialect and dialect.opens and not request.thinking:
            why = "a raw prompt" if request.raw else "this model's chat template"
            call.events.on_warning(
                f"{why} has no way to turn thinking off. Use a thinking budget of 0"
            )
        call.put_prompt(ids, dialect)
