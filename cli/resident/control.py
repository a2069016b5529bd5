"""Seeing and ending the resident processes."""

import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass, fields
from pathlib import Path

from streamers.backends import memory

from ..loading import ModelSpec
from . import places
from .wire import Wire

_STORING_SECONDS = 20
_WORKING_BYTES = 500_000_000  # besides the weights


@dataclass(frozen=True)
class Resident:
    name: str
    kind: str
    path: str
    pid: int
    busy: bool
    seconds: float
    """Until it leaves, once it is idle."""

    @property
    def memory(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return int(psutil.Process(self.pid).memory_info().rss)
        return 0

    def stop(self) -> None:
        import psutil

        with suppress(psutil.Error, ProcessLookupError):
            process = psutil.Process(self.pid)
            process.terminate()
            deadline = time.monotonic() + _STORING_SECONDS
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.01)
            process.kill()


def residents() -> list[Resident]:
    found = []
    with suppress(OSError):
        for address in places.addresses():
            with suppress(OSError), closing(Wire.ask(address, {"ask": "status"})) as wire:
                status = wire.receive()
                found.append(
                    Resident(**{each.name: status[each.name] for each in fields(Resident)})
                )
    return found


def stop_all(wanted: Callable[[Resident], object]) -> int:
    stopping = list(filter(wanted, residents()))
    for resident in stopping:
        resident.stop()
    return len(stopping)


def make_room(spec: ModelSpec) -> None:
    """Let idle models go, the next to leave first, until this one fits."""
    if not (loaded := residents()):
        return
    path = Path(spec.path)
    needed = (path / "model.bin" if path.is_dir() else path).stat().st_size * 1.3 + _WORKING_BYTES
    for resident in sorted(loaded, key=lambda each: each.seconds):
        total, free = memory()
        # Mapped weights count as free, though taking their pages would slow their process.
        if needed <= min(free, total - sum(each.memory for each in loaded)):
            return
        if not resident.busy:
            resident.stop()
