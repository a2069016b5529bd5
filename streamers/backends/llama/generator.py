"""Defines `Generator`, the public class that loads a chat model and answers prompts with it."""

import logging
import os
import weakref
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import Any, Self, Unpack

from ...base_streamer import BaseStreamer
from ...chat.messages import FunctionCall, Message
from ...errors import PromptTooLongError
from ...events import End, Logprob, Notice, Start, Text, Thinking, ToolCall
from ...generation_listener import GenerationListener
from ...interrupt import Interrupt
from ...protocols import ChatInfo
from ...requests import GenerationOptions, GenerationRequest, Messages
from ..call import Call, Events, EventStream, Outcome, Steps, ending_on_error
from ..hardware import Device, usable_cores
from ..models.locate import chat_model
from ..models.names import DEFAULT_CHAT_MODEL
from ..models.store import ModelProgress

MAX_CONTEXT = 1 << 24

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Generation(Outcome):
    """Holds the result of a finished request. `tokens` are all the ids that were generated."""

    answer: str
    logprobs: tuple[Logprob, ...] | None = None
    choices: dict[str, float] | None = None
    tool_calls: tuple[FunctionCall, ...] = ()
    reasoning: str = ""

    @property
    def message(self) -> Message:
        """The assistant's turn, to add to the conversation."""
        extra = {}
        if self.tool_calls and self.reasoning:  # the model reads it again with the calls' results
            extra["reasoning_content"] = self.reasoning
        return Message("assistant", self.answer, tool_calls=self.tool_calls, extra=extra)

    @property
    def text(self) -> str:
        """The same as `answer`, under the name that a `Transcription` uses."""
        return self.answer


class TextStream:
    """Gives an answer's text to `for` or `async for`. Closing or dropping it cancels the answer."""

    def __init__(self, events: EventStream) -> None:
        self._events = events

    def close(self) -> None:
        self._events.close()

    async def aclose(self) -> None:
        self.close()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        event = next(self._events)
        assert isinstance(event, Text)
        return event.text

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> str:
        event = await anext(self._events)
        assert isinstance(event, Text)
        return event.text


def check_constraint(request: GenerationRequest) -> None:
    """Raise if the request's schema or grammar can't be enforced. This needs no model."""
    if request.constrained and not request.choices:
        from .constraints import compile_grammar

        compile_grammar(request)


class Generator:
    """Answers prompts with one chat model. Calls from several threads share its batches.

    `ctx_size` is the pool of tokens that requests share. By default it holds 8,192, or more when
    a prompt needs it. Memory is taken as it is used. By default, `gpu_layers` is as many as fit.
    With `serving`, it may take longer to load, where that makes several clients' batches faster.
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
        serving: bool = False,
        offline: bool = False,
        progress: ModelProgress | None = None,
    ) -> None:
        # These load llama.cpp, which a program that only imports this class should not pay for.
        from . import native
        from .answer_builder import AnswerBuilder
        from .engine import Engine, RequestRunner
        from .loading import GrowingContext, LoadedModel, choose_gpus
        from .prefix_cache import PrefixCache
        from .scheduler import Scheduler, planned_context
        from .vision import Vision

        if not 1 <= parallel <= native.MAX_SEQUENCES:
            raise ValueError(f"parallel must be from 1 to {native.MAX_SEQUENCES}, not {parallel}")
        if ctx_size is not None and not 1 <= ctx_size <= MAX_CONTEXT:
            raise ValueError(f"ctx_size must be from 1 to {MAX_CONTEXT}, not {ctx_size}")
        gpus = choose_gpus(device)
        path = chat_model(model, offline, progress)
        planned = planned_context(ctx_size, parallel)
        loaded = LoadedModel(path, gpus, gpu_layers, device == "auto", planned, serving)
        on_gpu = bool(loaded.gpu_names)
        cores = threads or usable_cores()
        self.tokenizer = native.GgufTokenizer(loaded.model)
        disk_cache = None
        if cache:
            layers = native.ALL_LAYERS if gpu_layers is None else gpu_layers
            settings = (loaded.gpu_names, layers if on_gpu else 0)
            is_dated = "strftime_now" in self.tokenizer.chat_template
            disk_cache = PrefixCache(loaded.model, settings, is_dated)

        def new_context(sequences: int, batch: int) -> GrowingContext:
            return GrowingContext(loaded, sequences, batch, cores)

        scheduler = Scheduler(loaded.model, new_context, ctx_size, parallel, disk_cache, on_gpu)
        if ctx_size and ctx_size > scheduler.limit:
            log.warning(
                "the context is %d tokens and not %d, because the model was trained for no more",
                scheduler.limit,
                ctx_size,
            )
        vision = Vision(path, partial(loaded.load_projector, threads=cores, batch=scheduler.batch))

        def free_gpu() -> None:
            vision.free()
            loaded.free_gpu()

        self.name = os.fspath(model)
        self.trained_length = loaded.model.trained_length
        self.context_limit = scheduler.limit
        """The most tokens that a prompt and its answer can have together."""
        self._loaded = loaded
        self._builder = AnswerBuilder(loaded.model, self.tokenizer, scheduler, disk_cache, vision)
        self._engine = Engine(scheduler, free_gpu if on_gpu else None)
        self._runner = RequestRunner(self._builder, self._engine)
        weakref.finalize(self, self._engine.close)

    @property
    def info(self) -> ChatInfo:
        return ChatInfo(self.name, self.context_limit, self.trained_length)

    @property
    def device(self) -> str:
        return ", ".join(self._loaded.gpu_names) or "cpu"

    def generate(
        self,
        prompt: str | Messages,
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
        **options: Unpack[GenerationOptions],
    ) -> Generation:
        """Answer the prompt, and return the whole result. Callbacks run on the calling thread."""
        with ending_on_error([] if streamer is None else [streamer]):
            request = GenerationRequest(prompt, **options)
        call = Call(request, self.tokenizer, None, streamer, listener)
        outcome, events = call.outcome(self._steps(request, call))
        logprobs: list[Logprob] = []
        for event in events:
            if isinstance(event, Text | Thinking | End):
                logprobs += event.logprobs or ()
            elif isinstance(event, Notice):
                log.warning("%s", event.message)
        return Generation(
            **outcome,
            answer=call.text,
            logprobs=tuple(logprobs) or None,
            choices=call.events.choices,
            tool_calls=tuple(event.call for event in events if isinstance(event, ToolCall)),
            reasoning="".join(event.text for event in events if isinstance(event, Thinking)),
        )

    def stream(
        self,
        prompt: str | Messages,
        listener: GenerationListener | None = None,
        **options: Unpack[GenerationOptions],
    ) -> TextStream:
        """Give the answer's text word by word. The work starts when the first is asked for."""

        def text_events(interrupt: Interrupt) -> Events:
            request = GenerationRequest(prompt, **options)
            call = Call(request, self.tokenizer, interrupt, listener=listener)
            with closing(call.run(self._steps(request, call))) as events:
                yield from (event for event in events if isinstance(event, Text))
            if call.error:
                raise call.error

        return TextStream(EventStream(text_events, None))

    def events(self, request: GenerationRequest, interrupt: Interrupt | None = None) -> EventStream:
        """Give the request's events, up to one `End`. It starts when the first is asked for."""

        def all_events(own: Interrupt) -> Events:
            call = Call(request, self.tokenizer, own)
            return call.run(self._steps(request, call))

        return EventStream(all_events, interrupt)

    def encode_prompt(
        self, prompt: str | Messages, **options: Unpack[GenerationOptions]
    ) -> list[int]:
        """Return the ids that the model would read. A picture's are negative."""
        return self._builder.prompts.encode(GenerationRequest(prompt, **options))

    def count(self, request: GenerationRequest) -> int:
        """Count the prompt's tokens. For one far too long for the context, this is an estimate."""
        try:
            self._builder.prompts.refuse_oversize(request, self.context_limit)
        except PromptTooLongError as error:
            return error.tokens
        return len(self._builder.prompts.encode(request))

    def close(self, wait: bool = True) -> None:
        """Interrupt the requests that are running. Then free the context, and any GPU's memory."""
        self._engine.close(wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        # Ctrl-C does not wait for the batch under way.
        self.close(wait=error is None or isinstance(error, Exception))

    def _steps(self, request: GenerationRequest, call: Call) -> Steps:
        return self._runner.steps(request, call, self._start_event)

    def _start_event(self, **fields: Any) -> Start:
        return Start(self.name, device=self.device, **fields)
