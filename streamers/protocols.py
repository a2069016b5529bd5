"""What a job is handed to do its work with.

A `Generator` is a `ChatBackend`, and a `Transcriber` a `SpeechBackend`. The command also has
backends whose model is in another process or on a cluster, and a job can't tell them apart.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

from . import GenerationRequest, Interrupt, TranscriptionRequest
from .events import Event

if TYPE_CHECKING:
    from concurrent.futures import Future


class BackendLost(ConnectionError):
    """The backend can do no more work, through no fault of any request."""


@dataclass(frozen=True)
class ChatInfo:
    """The facts about a loaded chat model."""

    name: str
    """As the user gave it."""
    context_limit: int
    """The most tokens that a prompt and its answer can have together."""
    trained_length: int
    """The largest context that the model could be loaded with."""


@dataclass(frozen=True)
class SpeechInfo:
    """The facts about a speech model."""

    name: str
    """As the user gave it."""


class ChatBackend(Protocol):
    """A chat model that answers requests, from any number of threads."""

    @property
    def info(self) -> ChatInfo: ...

    def events(self, request: GenerationRequest, interrupt: Interrupt) -> Iterable[Event]:
        """The request's events, of which the last is its one `End`."""

    def count(self, request: GenerationRequest) -> int:
        """How many tokens the request's prompt has. The model reads none of them."""

    def close(self, wait: bool = True) -> None:
        """Let go of the model. Without `wait`, return before the batch under way has ended."""


@runtime_checkable
class BlockBackend(ChatBackend, Protocol):
    """A chat backend that takes more requests at once than could each have a thread."""

    @property
    def capacity(self) -> int:
        """How many requests keep it busy. That changes as workers come and go."""

    def submit(self, request: GenerationRequest) -> "Future[list[Event]]":
        """Start on the request, whose events come all together."""


class SpeechBackend(Protocol):
    """A speech model that transcribes recordings, from any number of threads."""

    @property
    def info(self) -> SpeechInfo: ...

    def events(self, request: TranscriptionRequest, interrupt: Interrupt) -> Iterable[Event]:
        """The request's events, of which the last is its one `End`."""

    def close(self, wait: bool = True) -> None:
        """Let go of the model."""
