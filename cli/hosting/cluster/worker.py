"""Runs one task on a worker: checks the build, finds the model, and does what was ordered."""

import gc
import logging
import os
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Reschedule, Worker, get_worker
from distributed.comm import get_address_host
from distributed.core import Status as WorkerStatus

from streamers import Interrupt, Interrupted, StreamersError
from streamers.backends import models, usable_cores

from ...errors import explain
from ..local import LocalChat, LocalSpeech, ModelSpec, library_warnings, load
from .messages import Order, Reply, RunningTask, WantedModel, installed_build

_CHECK_SECONDS = 0.2  # between looks at whether a task is still wanted
_LEAVING = (WorkerStatus.closing, WorkerStatus.closed, WorkerStatus.failed)

log = logging.getLogger("distributed.worker")


@dataclass
class _Held:
    """A loaded model, and the latest run that has asked for it."""

    run: str
    spec: ModelSpec
    modified: int
    backend: LocalChat | LocalSpeech


_lock = threading.Lock()
_held: _Held | None = None


def held_model(wanted: WantedModel, worker: Worker) -> LocalChat | LocalSpeech:
    """The backend for a run. Its name is looked up once for each run, since files can change."""
    global _held
    with _lock:
        if _held and _held.run == wanted.run:
            return _held.backend
        spec = _on_this_machine(wanted.spec, worker)
        modified = Path(spec.path).stat().st_mtime_ns
        if not (_held and _held.spec == spec and _held.modified == modified):
            _held = None
            gc.collect()  # so that two models need not fit in memory
            _held = _Held(wanted.run, spec, modified, load(spec))
        _held.run = wanted.run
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


def run(build: str, pickled_order: bytes) -> bytes | str:
    """Return a pickled `Reply`, or the reason why the command's run can't go on.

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
    key = worker.get_current_task()
    try:
        with _interrupt_on_cancel(worker, str(key)) as interrupt:
            backend = interrupt.wait_for(lambda: held_model(order.model, worker))
            task = RunningTask(str(key), worker, backend, interrupt)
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
    return pickle.dumps(Reply(value, list(warnings.texts)))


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
