"""What a command and its workers say to each other.

Both ends run the same build, which each task checks before it reads anything else. So these
records travel pickled, and need no version.
"""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from distributed import KilledWorker, Worker

from streamers import GenerationRequest, Interrupt, StreamersError, TranscriptionRequest
from streamers.events import Event
from streamers.events.jobs import failure
from streamers.protocols import ChatInfo, SpeechInfo

from ..local import LocalChat, LocalSpeech, ModelSpec

TOPIC = "streamgen"
"""The Dask topic that carries `Status`."""
PART_BYTES = 4 << 20
"""How much of a recording travels at once."""

Request = TypeVar("Request", GenerationRequest, TranscriptionRequest)


@cache
def installed_build() -> str:
    """The version and a checksum of the code, since two checkouts may state the same version."""
    checksum = hashlib.sha256()
    for package in ("streamgen", "streamers"):
        found = find_spec(package)
        assert found and found.origin
        for file in sorted(Path(found.origin).parent.rglob("*.py"), key=Path.as_posix):
            checksum.update(file.read_text(encoding="utf-8").encode())
    return f"{version('streamgen-cli')} (build {checksum.hexdigest()[:8]})"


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


@dataclass(frozen=True)
class RunningTask:
    """One try at an order. `interrupt` is requested once nobody wants its result."""

    key: str
    worker: Worker
    backend: LocalChat | LocalSpeech
    interrupt: Interrupt


def describe_model(task: RunningTask) -> ChatInfo | SpeechInfo:
    """The first order of a run. It shows that the worker can get the model."""
    return task.backend.info


# Finds out which request it is that kills its workers, so that it alone fails.
#
# Dask tries a task on a few workers, and then gives up. But it blames every task that a dead worker
# had, and a block has many rows. So each suspect gets another turn, with nothing else under way.


class Isolation:
    """Lets blocks run side by side, except while suspects are being tried."""

    def __init__(self) -> None:
        self._trying_suspects = asyncio.Lock()
        self._side_by_side = 0
        self._all_quiet = asyncio.Event()

    async def run(
        self, send: Callable[[list[Request]], Awaitable[list[list[Event]]]], block: list[Request]
    ) -> list[list[Event]]:
        """Each request's events, which `send` gets from a worker."""
        async with self._trying_suspects:
            self._side_by_side += 1
            self._all_quiet.clear()
        try:
            return await send(block)
        except KilledWorker:
            pass
        finally:
            self._side_by_side -= 1
            if not self._side_by_side:
                self._all_quiet.set()

        async with self._trying_suspects:
            await self._all_quiet.wait()
            results = []
            for suspect in block:
                try:
                    results += await send([suspect])
                except KilledWorker as killed:
                    results.append(_verdict(suspect, killed))
            return results


def _verdict(
    request: GenerationRequest | TranscriptionRequest, killed: KilledWorker
) -> list[Event]:
    crime = (
        f"killed its worker {killed.allowed_failures + 1} times in a row, last at "
        f"{killed.last_worker.address}.\nIt may need more memory. The worker's log may say."
    )
    if isinstance(request, GenerationRequest):
        return failure(StreamersError(f"it {crime}"), request.index, answer="")
    return failure(StreamersError(f"{request.label} {crime}"), request.index)
