import logging
import os
import weakref
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Self

from ...base_streamer import BaseStreamer
from ...errors import PromptTooLongError, StreamersError
from ...generation_listener import GenerationListener
from ...text_iterator_streamer import TextIteratorStreamer
from ...text_streamer import TextStreamer, stop_strings
from ..background import in_background
from ..hardware import Device, usable_cores
from ..models.locate import chat_model
from ..models.names import DEFAULT_CHAT_MODEL
from ..models.progress import ModelProgress
from ..relay import FinishReason, Outcome, Relay
from . import native
from .devices import choose_gpus
from .drafts import Drafter
from .engine import Engine
from .prefix_cache import PrefixCache
from .prompts import Messages, Prompts
from .request import Request
from .sampling import make_sampler
from .tokenizer import GgufTokenizer

MAX_PARALLEL = 256  # llama.cpp's limit on sequences
MAX_CONTEXT = 1 << 24

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Generation(Outcome):
    """A finished request. `tokens` are all the ids that were generated."""

    answer: str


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
        loading = in_background(lambda: native.Model(path, gpus, layers))
        from . import template  # noqa: F401  Jinja loads while the weights do

        try:
            self._model = loading.result()
        except StreamersError as error:
            if not gpus or device != "auto":
                raise
            self._model, gpus = in_background(lambda: native.Model(path)).result(), []
            log.warning("using the CPU, because on the GPU: %s", str(error).split("\n")[0])
        if not self._model.generates:
            raise StreamersError(f"{path} is not a model that generates text. Use a chat model.")
        self.tokenizer = GgufTokenizer(self._model)
        self.device = ", ".join(gpus) if self._model.on_gpu else "cpu"
        self._prompts = Prompts(self._model, self.tokenizer)
        disk = PrefixCache(self._model, (gpus, layers if gpus else 0)) if cache else None
        self._engine = Engine(self._model, ctx_size, parallel, threads or usable_cores(), disk)
        weakref.finalize(self, self._engine.close)

    @property
    def context_limit(self) -> int:
        """The most tokens that a prompt and its answer can have together."""
        return self._engine.limit

    def encode_prompt(
        self,
        prompt: str | Messages,
        *,
        system: str | None = None,
        raw: bool = False,
        thinking: bool = True,
    ) -> list[int]:
        """The ids that the model would read."""
        if raw:
            if system is not None or not isinstance(prompt, str):
                raise ValueError("a raw prompt is one string, with no system prompt")
            return self._prompts.raw(prompt)
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        first = [] if system is None else [{"role": "system", "content": system}]
        return self._prompts.chat([*first, *messages], thinking)

    def generate(
        self,
        prompt: str | Messages,
        streamer: BaseStreamer | None = None,
        listener: GenerationListener | None = None,
        *,
        system: str | None = None,
        raw: bool = False,
        max_tokens: int | None = None,
        stop: str | Iterable[str] = (),
        thinking: bool = True,
        temperature: float | None = None,
        top_k: int | None = None,
        top_p: float | None = None,
        min_p: float | None = None,
        repeat_penalty: float | None = None,
        seed: int | None = None,
        json_schema: Mapping[str, Any] | str | None = None,
        grammar: str | None = None,
        draft: bool = True,
    ) -> Generation:
        """Answer a prompt or a list of messages. Callbacks run on the calling thread.

        A `seed` makes the request read its whole prompt, because a reused state changes the
        logits slightly. A `json_schema` or a `grammar` (GBNF or Lark) turns thinking off.
        """
        constrained = json_schema is not None or grammar is not None
        relay = Relay(streamer, listener, TextStreamer, self._silent_streamer)
        with relay, relay.source._during_call(stop_strings(stop), no_thinking=constrained):
            if max_tokens is not None and max_tokens < 0:
                raise ValueError(f"max_tokens can't be negative, but is {max_tokens}")
            thinking = thinking and not constrained
            ids = self.encode_prompt(prompt, system=system, raw=raw, thinking=thinking)
            if not ids:
                raise StreamersError("the prompt is empty. Give the model some text to continue.")
            if len(ids) >= self.context_limit:
                raise PromptTooLongError(len(ids), self.context_limit)
            sampler = make_sampler(
                self._model,
                ids,
                seed,
                temperature=temperature,
                top_k=top_k,
                top_p=top_p,
                min_p=min_p,
                repeat_penalty=repeat_penalty,
            )
            request = Request(list(ids), max_tokens, sampler, reuses=seed is None)
            if constrained:
                from .constraints import Constraint, compile_grammar

                request.constraint = Constraint(self._model, compile_grammar(json_schema, grammar))
            if draft and self._model.rewinds:
                request.drafter = Drafter()
            reason = self._follow(request, ids, relay)
        fields = relay.tally.fields(reason)
        return Generation(tuple(relay.tokens), **fields, answer="".join(relay.texts))

    def stream(
        self, prompt: str | Messages, listener: GenerationListener | None = None, **options: Any
    ) -> Iterator[str]:
        """The answer's text, word by word. Closing the iterator cancels the request.

        It takes `generate`'s options, and `chunk` as `TextStreamer` does.
        """
        chunk = options.pop("chunk", "word")
        with TextIteratorStreamer(self.tokenizer, True, chunk=chunk, thinking=True) as streamer:

            def produce() -> None:
                try:
                    self.generate(prompt, streamer, listener, **options)
                except BaseException as error:  # also one from before `generate` took over
                    with suppress(Exception):
                        streamer.fail(error)

            in_background(produce)
            yield from streamer

    def close(self, wait: bool = True) -> None:
        """Interrupt the requests that are running, and free the context after the current batch."""
        self._engine.close(wait)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: object) -> None:
        # Ctrl-C does not wait for the batch under way.
        self.close(wait=error is None or isinstance(error, Exception))

    def _silent_streamer(self) -> TextStreamer:
        return TextStreamer(self.tokenizer, True, callback_function=len, thinking=True)

    def _follow(self, request: Request, prompt: list[int], relay: Relay) -> FinishReason:
        """Pass the engine's events on, until it or the streamer ends the request."""
        listener = relay.listener
        try:
            if request.max_tokens == 0:
                request.events.put(("cached", 0))
                request.events.put(("finish", "length"))
            else:
                self._engine.submit(request)
            listener.on_input_tokens(len(prompt))
            while not relay.stopped:
                match request.events.get():
                    case "cached", count:
                        listener.on_cached_input_tokens(count)
                        relay.put_prompt(prompt)
                    case "read", count:
                        listener.on_read_tokens(count)
                    case "token", token:
                        relay.put(token)
                    case "finish", reason:
                        return reason  # type: ignore[no-any-return]
                    case _, error:
                        raise error
            return "stop"
        finally:
            request.cancelled = True
