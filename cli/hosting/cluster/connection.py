"""Runs a command's orders on a cluster, until they are done or the run can't go on."""

import asyncio
import logging
import operator
import os
import pickle
import pkgutil
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError, Future, wait
from contextlib import suppress
from itertools import count
from typing import Any, TypeVar, cast

from dask.task_spec import Task
from distributed import Client, KilledWorker

from streamers import GenerationRequest, Interrupted, StreamersError, TranscriptionRequest
from streamers.events import Event
from streamers.events.jobs import failure
from streamers.protocols import BackendLost

from ..local import ModelSpec
from .scheduler import Scheduler
from .tasks import describe_model
from .worker import Order, installed_build

T = TypeVar("T")
Request = TypeVar("Request", GenerationRequest, TranscriptionRequest)

_ENTRY = "streamgen.hosting.cluster.worker:run"
_WATCH_SECONDS = 1
_GRACE_SECONDS = 1  # for the other workers to object to the model, once one has loaded it
_CLOSING_SECONDS = 2


class Connection:
    """One run's link to a cluster. Its coroutines run on a thread of its own, through `start`.

    The first failure ends everything: all work, under way or started later, raises it.
    """

    client: Client

    def __init__(self, scheduler: Scheduler, spec: ModelSpec) -> None:
        self.worker_count = 1
        self._scheduler = scheduler
        self._spec = spec
        self._run = os.urandom(8).hex()
        self._numbers = count()
        self._under_way: set[asyncio.Task[Any]] = set()
        self._failure: BaseException | None = None
        self._warnings_shown: set[str] = set()
        self._loop = asyncio.new_event_loop()
        threading.Thread(target=self._loop.run_forever, daemon=True).start()

    async def open(self, on_step: Callable[[str], None]) -> Any:
        """Connect, and have the workers load the model. Returns its info as soon as one has."""
        on_step(f"Connecting to {self._scheduler.address}")
        self.client = await self._scheduler.connect()
        on_step("Waiting for a worker")
        workers = await self._scheduler.workers(self.client)
        self.worker_count = len(workers)
        self.start(self._watch)
        on_step(f"Loading {self._spec.name} on the workers")
        loads = [asyncio.wrap_future(self.start(self._load, worker)) for worker in workers]
        done, _ = await asyncio.wait(loads, return_when=asyncio.FIRST_COMPLETED)
        await asyncio.wait(loads, timeout=_GRACE_SECONDS)
        try:
            return done.pop().result()
        except KilledWorker:
            raise BackendLost(
                f"the workers die when they load {self._spec.name}.\n"
                "Give them more memory, start them with --memory-limit 0, or see their logs."
            ) from None

    def start(self, work: Callable[..., Awaitable[T]], *arguments: Any) -> Future[T]:
        """Start a coroutine, from any thread. Cancelling the future cancels its tasks."""
        return asyncio.run_coroutine_threadsafe(self._guarded(work, arguments), self._loop)

    def new_key(self) -> str:
        return f"streamgen-{self._run}-{next(self._numbers)}"

    async def call(
        self,
        function: Callable[..., T],
        *arguments: Any,
        key: str | None = None,
        worker: str | None = None,
    ) -> T:
        """Run a function of `tasks.py` as a task. Raises KilledWorker if Dask gives up."""
        if self.client.status != "running":
            raise self._scheduler.lost()
        # The task names only the standard library and carries bytes. So the scheduler needs no
        # streamgen, and a worker with another version fails the task, and not its connection.
        future = self.client.submit(
            operator.call,
            Task(None, pkgutil.resolve_name, _ENTRY),
            installed_build(),
            pickle.dumps(Order(self._run, self._spec, function, arguments)),
            key=key or self.new_key(),
            workers=worker,
            allow_other_workers=worker is not None,
        )
        try:
            result = await future
        except (CancelledError, OSError) as error:
            raise self._scheduler.lost() from error
        except (ImportError, AttributeError) as error:
            which = f"the worker at {worker}" if worker else "a worker"
            raise BackendLost(
                f"{which} lacks this version of streamgen, {installed_build()}: {error}.\n"
                "Install the same one everywhere, and restart the workers."
            ) from error
        finally:
            future.release()
        if isinstance(result, str):
            raise BackendLost(result)
        value, warnings = pickle.loads(result)
        for text in warnings:
            if text not in self._warnings_shown:
                self._warnings_shown.add(text)
                logging.getLogger("streamers").warning("on a worker: %s", text)
        return cast(T, value)

    def interrupt(self) -> None:
        """End all work with `Interrupted`. A signal handler may call this."""
        self._loop.call_soon_threadsafe(self._fail, Interrupted())

    def close(self) -> None:
        """Leave the cluster, which then cancels whatever it still has of this run."""
        self.interrupt()
        wait([asyncio.run_coroutine_threadsafe(self._leave(), self._loop)], _CLOSING_SECONDS)
        self._loop.call_soon_threadsafe(self._loop.stop)

    async def _guarded(self, work: Callable[..., Awaitable[T]], arguments: tuple[Any, ...]) -> T:
        task = asyncio.current_task()
        assert task
        self._under_way.add(task)
        try:
            if self._failure:
                raise self._failure
            return await work(*arguments)
        except asyncio.CancelledError:
            raise self._failure or Interrupted from None
        except BackendLost as error:
            self._fail(error)
            raise
        finally:
            self._under_way.discard(task)

    def _fail(self, error: BaseException) -> None:
        if self._failure is None:
            self._failure = error
            for task in self._under_way - {asyncio.current_task()}:
                task.cancel()

    async def _load(self, worker: str) -> Any:
        return await self.call(describe_model, worker=worker)

    async def _watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            self.worker_count = len(await self._scheduler.workers(self.client))

    async def _leave(self) -> None:
        with suppress(AttributeError):  # it never connected
            await self.client.close()


class Isolation:
    """Finds out which request it is that kills its workers, so that it alone fails.

    Dask tries a task on a few workers, and then gives up. But it blames every task that a dead
    worker had, and a block has many rows. So each suspect gets another turn, with nothing else
    under way.
    """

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
                    results.append(_killed_its_worker(suspect, killed))
            return results


def _killed_its_worker(
    request: GenerationRequest | TranscriptionRequest, killed: KilledWorker
) -> list[Event]:
    what_it_did = (
        f"killed its worker {killed.allowed_failures + 1} times in a row, last at "
        f"{killed.last_worker.address}.\nIt may need more memory. The worker's log may say."
    )
    if isinstance(request, GenerationRequest):
        return failure(StreamersError(f"it {what_it_did}"), request.index, answer="")
    return failure(StreamersError(f"{request.label} {what_it_did}"), request.index)
