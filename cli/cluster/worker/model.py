"""Holds a worker's one model, which it finds by name and keeps until another is wanted."""

import gc
import os
import threading
from dataclasses import dataclass, replace
from pathlib import Path

from distributed import Worker
from distributed.comm import get_address_host

from streamers.backends import models, usable_cores

from ...loading import LocalChat, LocalSpeech, ModelSpec, load
from ..messages import WantedModel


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
