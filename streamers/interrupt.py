"""Asking work to stop at a safe point."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import SimpleQueue
from typing import TypeVar

from .background import in_background

T = TypeVar("T")


class Interrupted(BaseException):
    """Raised only where work checks or waits, never in the middle of a write."""


class Interrupt:
    """A request to stop, which any thread or a signal handler may make."""

    def __init__(self) -> None:
        self.requested = False
        self._wakers: list[Callable[[], object]] = []

    def request(self) -> None:
        self.requested = True
        for wake in list(self._wakers):
            wake()

    def check(self) -> None:
        if self.requested:
            raise Interrupted

    @contextmanager
    def waking(self, wake: Callable[[], object]) -> Iterator[None]:
        """Call `wake`, once or more, on a request. It must take no lock, as `SimpleQueue.put`."""
        self._wakers.append(wake)
        try:
            if self.requested:
                wake()
            yield
        finally:
            self._wakers.remove(wake)

    def wait_for(self, work: Callable[[], T]) -> T:
        """The result of `work`, which runs on a thread. On a request it is left to itself."""
        self.check()
        done: SimpleQueue[object] = SimpleQueue()
        future = in_background(work)
        future.add_done_callback(done.put)
        with self.waking(lambda: done.put(None)):
            if done.get() is None:
                raise Interrupted
        return future.result()
