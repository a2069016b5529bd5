"""Runs one task on a worker: checks the build, finds the model, and does what was ordered."""

import logging
import pickle
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from distributed import Reschedule, Worker, get_worker
from distributed.core import Status as WorkerStatus

from streamers import Interrupt, Interrupted, StreamersError

from ...errors import explain
from ...loading.warnings import library_warnings
from ..build import installed_build
from ..messages import Order, Reply
from .model import held_model
from .task import RunningTask

_CHECK_SECONDS = 0.2  # between looks at whether a task is still wanted
_LEAVING = (WorkerStatus.closing, WorkerStatus.closed, WorkerStatus.failed)

log = logging.getLogger("distributed.worker")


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
