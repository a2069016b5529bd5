"""The thread that owns the context. It never runs a caller's code."""

import threading
from weakref import WeakSet

from ...errors import StreamersError
from .answer import Answer
from .scheduler import Scheduler


class Engine:
    def __init__(self, scheduler: Scheduler) -> None:
        self._scheduler = scheduler
        self._submitted: WeakSet[Answer] = WeakSet()
        self._closing = False
        self._wake = threading.Condition()
        self._thread = threading.Thread(target=self._run, name="llama", daemon=True)
        self._thread.start()

    def submit(self, answer: Answer) -> None:
        with self._wake:
            if self._closing:
                raise StreamersError("this Generator is closed")
            self._scheduler.waiting.append(answer)
            self._submitted.add(answer)
            self._wake.notify()

    def close(self, wait: bool = True) -> None:
        with self._wake:
            self._closing = True
            self._wake.notify()
        for answer in list(self._submitted):  # their callers need not wait for the batch
            answer.reports.put(("finish", "interrupted"))
        if wait and threading.current_thread() is not self._thread:
            self._thread.join()

    def _run(self) -> None:
        while self._await_work():
            self._scheduler.step()
        self._scheduler.close()

    def _await_work(self) -> bool:
        with self._wake:
            self._wake.wait_for(lambda: self._closing or self._scheduler.has_work)
            return not self._closing
