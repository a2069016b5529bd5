"""Preloaded by the tests' Dask workers. They keep a diary, and obey words in a request.

`poison` kills the worker. `hold` waits until the file `go` is there, or the work is cancelled.
Everything else is done by the real model.
"""

import os
import time
from pathlib import Path

from streamers.backends.llama import Generator
from streamgen.hosting import local
from streamgen.hosting.local import LocalSpeech, load

FOLDER = Path(os.environ["WATCHED_FOLDER"])


def note(what):
    with (FOLDER / "diary").open("a") as diary:
        diary.write(f"{os.getpid()} {what}\n")


def noted_load(spec):
    note(f"load {spec.settings['threads']}")
    return load(spec)


def watch(backend, words_of):
    real_events = backend.events

    def events(self, request, interrupt):
        if "poison" in words_of(request):
            note("poisoned")
            os._exit(1)
        if "hold" in words_of(request):
            note("holding")
            while not ((FOLDER / "go").exists() or interrupt.requested):
                time.sleep(0.02)
        note("cancelled" if interrupt.requested else "answer")
        return real_events(self, request, interrupt)

    backend.events = events


def dask_setup(worker):
    """Dask calls this once, whereas it imports the file twice."""
    local.load = noted_load  # the first task has yet to import it
    watch(Generator, lambda request: request.messages[-1].content)
    watch(LocalSpeech, lambda request: Path(request.label).name)
