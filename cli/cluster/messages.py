"""What a command and its workers say to each other.

Both ends run the same build, which each task checks before it reads anything else. So these
records travel pickled, and need no version.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from ..loading import ModelSpec

TOPIC = "streamgen"
"""The Dask topic that carries `Status`."""
PART_BYTES = 4 << 20
"""How much of a recording travels at once."""


@dataclass(frozen=True)
class WantedModel:
    """The model of one run of a command."""

    run: str
    spec: ModelSpec
    """Its `path` is the name by which a worker finds it. Without `threads`, the worker chooses."""


@dataclass(frozen=True)
class Order:
    """A worker is to call `function` with a `RunningTask`, and then the `arguments`."""

    model: WantedModel
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class Reply:
    """What the function returned, and what the library has warned of on that worker."""

    value: Any
    warnings: list[str]


class Status(NamedTuple):
    """How far a worker is with a recording.

    The scheduler keeps these and gives them to every command, so they hold no name and no word.
    """

    key: str
    worker: str
    wants_from: int | None = None
    """The offset of a part of the recording, if the worker is asking for one."""
    done: float = 0
    total: float | None = None
    generated_tokens: int = 0
