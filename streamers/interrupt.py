"""Runs work in the background, and asks work to stop at a safe point."""

import atexit
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import TypeVar

T = TypeVar("T")
_THREAD_NAME = "streamers"
_EXIT_WAIT_SECONDS = 1
_WAKING_SECONDS = 0.1


def in_background(work: Callable[[], T], awaited: bool = False) -> "Future[T]":
    """Start `work` in a thread. The interpreter's exit waits for it if it is `awaited`.

    A thread that comes back from CTranslate2 while the interpreter shuts down aborts the process,
    so such work is awaited. Work that may wait for ever on a pipe or a network is not.
    """
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name=_THREAD_NAME, daemon=not awaited).start()
    return future


@atexit.register
def _let_threads_end() -> None:
    """A reader that has been told to stop may still be inside its last block."""
    deadline = time.monotonic() + _EXIT_WAIT_SECONDS
    for thread in threading.enumerate():
        if thread.name == _THREAD_NAME:
            thread.join(max(0, deadline - time.monotonic()))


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
            if _next_of(done) is None:
                raise Interrupted
        return future.result()


def _next_of(queue: SimpleQueue[object]) -> object:
    """Wait in short spells, since Python's handlers run only while the main thread is awake.

    A signal does not wake it if it goes to another thread, or comes just as the wait begins.
    """
    while True:
        with suppress(Empty):
            return queue.get(timeout=_WAKING_SECONDS)
