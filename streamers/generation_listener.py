"""Defines the callbacks through which a program hears of an answer or a transcript."""

from collections.abc import Callable
from functools import partial
from typing import Self

from .chat.messages import FunctionCall
from .chunk import Chunk


class GenerationListener:
    """Hears what happens to one request. Override what you need; the other methods do nothing."""

    def on_input_tokens(self, count: int) -> None:
        """The prompt's length. Sent once."""

    def on_cached_input_tokens(self, count: int) -> None:
        """How much of the prompt needs no reading, 0 included. Sent once, after the input count."""

    def on_read_tokens(self, count: int) -> None:
        """Prompt tokens read since the last call. With the cached ones they sum to the input."""

    def on_generated_tokens(self, count: int) -> None:
        """Tokens generated since the last call."""

    def on_thinking_tokens(self, count: int) -> None:
        """Generated tokens, since the last call, that were reasoning or its markers."""

    def on_text(self, chunk: str) -> None:
        """The next piece of text. Never empty."""

    def on_thinking_text(self, chunk: str) -> None:
        """The next piece of reasoning. Never empty."""

    def on_tool_call(self, call: FunctionCall) -> None:
        """A whole call of a tool, with its `id`, its `name`, and its `arguments` as a dict."""

    @classmethod
    def compose(cls, *listeners: "GenerationListener | None") -> Self:
        """One listener that passes each event to each of `listeners` once, in order.

        None is ignored. If a listener raises, the others still get the event first.
        """
        by_identity = {id(each): each for each in listeners if each is not None}
        distinct = list(by_identity.values())
        if len(distinct) == 1 and isinstance(distinct[0], cls):
            return distinct[0]
        composed = cls()
        # Every `on_` method is passed on, so that those of a subclass work too.
        events = {name for each in distinct for name in dir(each) if name.startswith("on_")}
        for event in events:
            handlers = [getattr(each, event) for each in distinct if hasattr(each, event)]
            setattr(composed, event, partial(_call_all, handlers))
        return composed


def _call_all(handlers: list[Callable[..., None]], *args: object, **kwargs: object) -> None:
    failure = None
    for handler in handlers:
        try:
            handler(*args, **kwargs)
        except Exception as error:
            failure = failure or error
    if failure:
        raise failure


class TranscriptionListener(GenerationListener):
    """Hears what happens to one recording, besides its text and counts."""

    def on_language(self, language: str, probability: float) -> None:
        """The language's code, once, before any text. A language that was given has 1.0."""

    def on_chunk(self, chunk: Chunk) -> None:
        """A finished chunk, after all of its text."""

    def on_partial(self, text: str) -> None:
        """Words after the committed ones that may still change. Replaces the last partial."""

    def on_progress(self, seconds: float, duration: float | None) -> None:
        """How much of the recording is done. `duration` is None while unknown."""

    def on_warning(self, message: str) -> None:
        """Something that the transcript's reader should know, such as damaged audio."""
