"""Runs one task on a worker: checks the build, finds the model, and does what was ordered.

Once the builds are known to be the same, orders and results can travel pickled, with no version.
"""

import gc
import hashlib
import logging
import os
import pickle
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from distributed import Reschedule, Worker, get_worker
from distributed.comm import get_address_host
from distributed.core import Status as WorkerStatus

from streamers import Interrupt, Interrupted, StreamersError
from streamers.backends import models
from streamers.backends.hardware import usable_cores

from ...errors import explain
from ..local import ModelSpec, library_warnings, load

_CHECK_SECONDS = 0.2  # between looks at whether a task is still wanted
_LEAVING = (WorkerStatus.closing, WorkerStatus.closed, WorkerStatus.failed)

log = logging.getLogger("distributed.worker")


@dataclass(frozen=True)
class Order:
    """A worker is to call `function` with a `RunningTask`, and then the `arguments`."""

    run: str
    """Tells one run of a command from another."""
    spec: ModelSpec
    """Its `path` is the name by which a worker finds it. Without `threads`, the worker chooses."""
    function: Callable[..., Any]
    arguments: tuple[Any, ...]


@dataclass(frozen=True)
class RunningTask:
    """One try at an order. `interrupt` is requested once nobody wants its result."""

    key: str
    worker: Worker
    backend: Any
    interrupt: Interrupt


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


def run(build: str, pickled_order: bytes) -> bytes | str:
    """Return the pickled result and the library's warnings, or else why the run can't go on.

    Commands of other versions call this too, so its name, arguments and reason stay as they are.
    """
    worker = get_worker()
    if build != installed_build():
        return (
            f"the worker at {worker.address} has streamgen {installed_build()}, and this is "
            f"version {build}.\nInstall the same one everywhere, and restart the workers."
        )
    if hasattr(worker.data, "evict"):  # which is how Dask tells a store that spills
        return (
            f"the worker at {worker.address} has a memory limit, near which Dask would write "
            "your results to its disk.\nStart it with --memory-limit 0."
        )
    order: Order = pickle.loads(pickled_order)
    warnings = library_warnings()
    key = str(worker.get_current_task())
    try:
        with _interrupt_on_cancel(worker, key) as interrupt:
            backend = interrupt.wait_for(lambda: _held_model(order, worker))
            task = RunningTask(key, worker, backend, interrupt)
            value = order.function(task, *order.arguments)
            interrupt.check()
    except Interrupted:
        raise Reschedule from None  # which runs it again only if somebody still wants it
    except (StreamersError, OSError) as error:
        return f"on the worker at {worker.address}: {explain(error)}"
    except Exception as error:
        log.exception("a task of streamgen's failed")
        reason = str(error).strip().partition("\n")[0]
        return (
            f"the worker at {worker.address} failed with {type(error).__name__}: {reason}\n"
            "Its log has the traceback."
        )
    return pickle.dumps((value, list(warnings.texts)))


@contextmanager
def _interrupt_on_cancel(worker: Worker, key: str) -> Iterator[Interrupt]:
    """Dask can't stop a running task. It only marks it, as it does when a command is killed."""
    interrupt = Interrupt()
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(_CHECK_SECONDS):
            state = worker.state.tasks.get(key)
            if state is None or state.state == "cancelled" or worker.status in _LEAVING:
                interrupt.request()

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield interrupt
    finally:
        ended.set()


@dataclass
class _Held:
    """A loaded model, and the latest run that has asked for it."""

    run: str
    spec: ModelSpec
    modified: int
    backend: object


_lock = threading.Lock()
_held: _Held | None = None


def _held_model(order: Order, worker: Worker) -> object:
    """The backend for a run. Its name is looked up once for each run, since files can change."""
    global _held
    with _lock:
        if _held and _held.run == order.run:
            return _held.backend
        spec = _on_this_machine(order.spec, worker)
        modified = Path(spec.path).stat().st_mtime_ns
        if not (_held and _held.spec == spec and _held.modified == modified):
            _held = None
            gc.collect()  # so that two models need not fit in memory
            _held = _Held(order.run, spec, modified, load(spec))
        _held.run = order.run
        return _held.backend


def _on_this_machine(spec: ModelSpec, worker: Worker) -> ModelSpec:
    """The spec with the model's path, which is fetched if need be, and a number of threads."""
    settings = spec.settings
    if spec.kind == "chat":
        path = models.chat_model(spec.path, settings["offline"])
        settings = settings | {"cache": False}  # a worker stores no prompt
    else:
        path = models.speech_model(
            spec.path,
            settings["offline"],
            device=settings["device"],
            compute_type=settings["compute_type"],
        )
    threads = settings["threads"] or max(1, usable_cores() // _workers_on_these_cores(worker))
    return replace(spec, path=str(path), settings=settings | {"threads": threads})


def _workers_on_these_cores(worker: Worker) -> int:
    """How many workers, this one among them, run on the same CPUs of the same host."""
    client = worker.client
    host = get_address_host(worker.address)
    neighbours = [each for each in client.nthreads() if get_address_host(each) == host]
    their_cpus = client.run(_allowed_cpus, workers=neighbours, on_error="ignore")
    return max(1, list(their_cpus.values()).count(_allowed_cpus()))


def _allowed_cpus() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set()
