"""Finds the resident processes and stops them.

They are found in the system's list of processes and not by asking at their sockets, because one
that is suspended, hung or on its way out does not answer.
"""

import json
import os
import time
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from streamers import StreamersError

from ..local import ModelSpec
from . import addresses, messages

if TYPE_CHECKING:
    import psutil

MODULE = "streamgen.hosting.resident.host"
_MODULES = (MODULE, "streamgen.resident")  # an upgrade may leave an earlier version's running
_STOP_SECONDS = 20  # a process stores its conversations before it leaves
_KILL_SECONDS = 5
_POLL_SECONDS = 0.01


class Activity(NamedTuple):
    """Whether a command is using the process, and for how long it stays once it is idle."""

    busy: bool
    seconds_left: float


@dataclass(frozen=True)
class Resident:
    """A running resident process, as another command sees it."""

    spec: ModelSpec
    address: Path
    process: "psutil.Process"

    @property
    def memory(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return int(self.process.memory_info().rss)
        return 0

    def activity(self) -> Activity | None:
        """Ask the process what it is doing. Return None if it does not answer."""
        answer = self._ask("ask_activity")
        return Activity(answer["busy"], answer["seconds_left"]) if answer else None

    def free_gpu_bytes(self) -> int | None:
        """Ask how much is free on the GPU that it holds. Return None if it holds none."""
        answer = self._ask("ask_gpu")
        return answer["free_bytes"] if answer else None

    def stop(self) -> None:
        """End the process, by force if it does not leave. Raise if it is still there."""
        import psutil

        with suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            self.process.terminate()
            self.process.resume()  # a suspended process would never see the signal
            if not self._ends_within(_STOP_SECONDS):
                self.process.kill()
        if not self._ends_within(_KILL_SECONDS):
            problem = f"process {self.process.pid}, which holds {self.spec.name}, would not stop."
            raise StreamersError(addresses.pointing_to_log(problem))

    def _ask(self, question: str) -> Any:
        with suppress(OSError), closing(messages.Connection.open(self.address, question)) as asked:
            return asked.receive(messages.TIMEOUT_SECONDS)
        return None

    def _ends_within(self, seconds: float) -> bool:
        """`psutil`'s own wait would last for as long as nobody collects the dead process."""
        import psutil

        deadline = time.monotonic() + seconds
        with suppress(psutil.NoSuchProcess):
            while self.process.status() != psutil.STATUS_ZOMBIE:
                if time.monotonic() > deadline:
                    return False
                time.sleep(_POLL_SECONDS)
        return True


def residents() -> list[Resident]:
    """Return this user's resident processes that belong to this cache folder."""
    import psutil

    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError, ValueError, TypeError):  # then it is not ours
            match process.cmdline():
                case [_, "-P", "-m", module, _, _, spec, address] if module in _MODULES:
                    if process.uids().real == os.getuid() and addresses.is_ours(Path(address)):
                        found.append(
                            Resident(ModelSpec(**json.loads(spec)), Path(address), process)
                        )
    return found


def stop_all(wanted: Callable[[ModelSpec], bool]) -> int:
    """Stop the processes whose models are `wanted`, and return how many there were."""
    stopping = [resident for resident in residents() if wanted(resident.spec)]
    failures = []
    for resident in stopping:
        try:
            resident.stop()
        except StreamersError as error:
            failures.append(error)
    if failures:
        raise failures[0]
    return len(stopping)
