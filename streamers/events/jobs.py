"""The events about a whole job, which are never written out, and the type of what reads events."""

from collections.abc import Callable
from dataclasses import dataclass

from .kinds import End, Error, Event

Output = Callable[[Event], None]
Write = Callable[[str], None]


@dataclass(frozen=True)
class Loading(Event, type="loading"):
    """A model is being fetched, converted or loaded. `done` and `total` are bytes."""

    step: str
    done: int = 0
    total: int | None = None


@dataclass(frozen=True)
class Planned(Event, type="planned"):
    """The job has several requests: `count`, if it knows. Messages call each a `unit`."""

    unit: str
    count: int | None = None


@dataclass(frozen=True)
class Step(Event, type="step"):
    """A request has ended whose answer only feeds a later one."""

    end: End
    note: str


def failure(error: Exception, index: int | None, answer: str | None = None) -> list[Event]:
    """The events of a request that never reached a backend."""
    return [Error(str(error), index=index), End.empty("error", answer=answer, index=index)]
