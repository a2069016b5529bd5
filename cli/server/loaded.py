"""Keeps models in memory: loads each when it is first used, and unloads idle ones for room."""

import gc
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from queue import SimpleQueue
from typing import Any, Generic, Protocol, TypeVar

from streamers import Interrupt
from streamers.backends.hardware import check_fits, memory
from streamers.backends.llama import gpus
from streamers.backends.models.names import size_on_disk
from streamers.backends.models.store import Kind

_LOADED_SIZE_FACTOR = 1.3  # a loaded model against its file
_WORKING_BYTES = 500_000_000  # for its context and batches
_GPU_MARGIN_BYTES = 1 << 30


class Closable(Protocol):
    """This is all that the holder needs of a loaded model, of whatever kind."""

    def close(self, wait: bool = True) -> None: ...


Backend = TypeVar("Backend", bound=Closable)
_Key = tuple[Kind, Path]


@dataclass(frozen=True)
class ServedModel(Generic[Backend]):
    """This is a model that a request may name. Several names may have one file, and share it."""

    name: str
    path: Path
    load: Callable[[], Backend]
    kind: Kind = "chat"

    @property
    def key(self) -> _Key:
        """One file may be loaded both to chat and to embed."""
        return self.kind, self.path


@dataclass
class _InMemory:
    backend: Any
    size: float
    users: int = 0
    last_used: float = field(default_factory=time.monotonic)


class LoadedModels:
    """This holds the models that are in memory. One loads at a time, while the others answer.

    If a model must wait for room, later requests wait behind it, so that it gets its turn.
    """

    def __init__(self, may_use_gpu: bool = False) -> None:
        self._may_use_gpu = may_use_gpu
        self._lock = threading.Lock()
        self._held: dict[_Key, _InMemory] = {}
        self._loading = Turns(1)
        self._awaiting_room: SimpleQueue[None] | None = None

    def preload(self, model: ServedModel[Any]) -> None:
        """Load a model that the server starts with, beside any others that it starts with."""
        if model.key not in self._held:
            self._held[model.key] = _InMemory(model.load(), _loaded_size(model.path))

    @contextmanager
    def use(self, model: ServedModel[Backend], interrupt: Interrupt) -> Iterator[Backend]:
        """Give the model, which stays loaded for the block. A wait may raise `Interrupted`."""
        held = self._take(model.key)
        if held is None:
            with self._loading.take(interrupt):
                held = self._take(model.key) or self._load(model, interrupt)
        try:
            yield held.backend
        finally:
            with self._lock:
                held.users -= 1
                held.last_used = time.monotonic()
                if self._awaiting_room:
                    self._awaiting_room.put(None)

    def close(self, wait: bool = True) -> None:
        with self._lock:
            backends = [held.backend for held in self._held.values()]
        for backend in backends:
            backend.close(wait)

    def _take(self, key: _Key) -> _InMemory | None:
        with self._lock:
            if self._awaiting_room or key not in self._held:
                return None
            self._held[key].users += 1
            return self._held[key]

    def _load(self, model: ServedModel[Any], interrupt: Interrupt) -> _InMemory:
        if not self._free_on_gpus():  # nothing is unloaded for a model that could never fit
            check_fits(model.name, size_on_disk(model.path))
        size = _loaded_size(model.path)
        while self._held and not self._has_room(size):
            self._unload_one(interrupt)
        held = _InMemory(model.load(), size, users=1)
        with self._lock:
            self._held[model.key] = held
        return held

    def _has_room(self, size: float) -> bool:
        if free_on_gpus := self._free_on_gpus():
            return size <= sum(free - _GPU_MARGIN_BYTES for free in free_on_gpus)
        total, free = memory()
        # Mapped weights count as free, though taking their pages would slow their model.
        return size <= min(free, total - sum(held.size for held in self._held.values()))

    def _free_on_gpus(self) -> Sequence[int]:
        return [gpu.free_bytes() for gpu in gpus()] if self._may_use_gpu else []

    def _unload_one(self, interrupt: Interrupt) -> None:
        """Unload the model that has been idle longest. If all are in use, wait for one."""
        released: SimpleQueue[None] = SimpleQueue()
        try:
            with interrupt.waking(lambda: released.put(None)):
                while (idle := self._remove_idle(or_tell=released)) is None:
                    released.get()
                    interrupt.check()
        finally:
            self._awaiting_room = None
        idle.backend.close()
        idle.backend = None
        gc.collect()  # the weights go with their last reference

    def _remove_idle(self, or_tell: SimpleQueue[None]) -> _InMemory | None:
        with self._lock:
            idle = [key for key, held in self._held.items() if not held.users]
            if not idle:
                self._awaiting_room = or_tell
                return None
            return self._held.pop(min(idle, key=lambda key: self._held[key].last_used))


def _loaded_size(path: Path) -> float:
    return size_on_disk(path) * _LOADED_SIZE_FACTOR + _WORKING_BYTES


class Turns:
    """This is a first-come semaphore whose wait can be interrupted, so that a client can leave."""

    def __init__(self, at_once: int) -> None:
        self._at_once = at_once
        self._lock = threading.Lock()
        self._line: list[SimpleQueue[None]] = []  # the first `at_once` have their turns

    @contextmanager
    def take(self, interrupt: Interrupt) -> Iterator[None]:
        """Wait for a turn and hold it. Raises `Interrupted` if the request ends first."""
        call: SimpleQueue[None] = SimpleQueue()
        with self._lock:
            self._line.append(call)
            self._call_the_first()
        try:
            with interrupt.waking(lambda: call.put(None)):
                call.get()
            interrupt.check()
            yield
        finally:
            with self._lock:
                self._line.remove(call)
                self._call_the_first()

    def _call_the_first(self) -> None:
        for call in self._line[: self._at_once]:
            if call.empty():
                call.put(None)
