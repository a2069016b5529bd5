"""Ends an answer early, for the routes that must know why it ended or have rules of their own."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Protocol

from streamers.events import End, Event, Progress, Text, ToolCall


class Ending(Protocol):
    """This passes text up to some place, as `StopStrings` does. There it has `matched`."""

    matched: bool

    def feed(self, text: str) -> str: ...

    def finish(self) -> str:
        """Give up the text that was held back."""


def until(ending: Ending, events: Iterable[Event]) -> Iterator[Event]:
    """Yield the events up to the ending, and then an `End`. Dropping the rest cancels the work."""
    started = time.perf_counter()
    first_text = None
    for event in events:
        if ending.matched:
            if isinstance(event, Progress):  # it has the counts up to the last token that was read
                end = End.after(event, "stop")
                seconds = time.perf_counter() - started
                yield replace(end, first_text_seconds=first_text, seconds=seconds)
                return
            if isinstance(event, End):
                yield event
        elif isinstance(event, Text):
            first_text = first_text or time.perf_counter() - started
            if text := ending.feed(event.text):
                yield Text(text)
        else:
            if isinstance(event, ToolCall | End) and (held := ending.finish()):
                yield Text(held)
            yield event
