"""Finds the resident processes and stops them.

They are found in the system's list of processes and not by asking at their sockets, because one
that is suspended, hung or on its way out does not answer.
"""

import faulthandler
import io
import json
import logging
import os
import time
import traceback
from collections.abc import Callable
from contextlib import closing, suppress
from dataclasses import dataclass
from logging.handlers import RotatingFileHandler
from pathlib import Path
from typing import TYPE_CHECKING

from streamers import StreamersError

from ..local import ModelSpec
from . import addresses
from .addresses import private_folder
from .messages import Activity, AskActivity, AskGpu, Connection, GpuMemory, Message

if TYPE_CHECKING:
    import psutil


OFF_VARIABLE = "STREAMGEN_NO_LOG"
MAX_BYTES = 250_000
"""The size at which the log starts again. One older file is kept."""

log = logging.getLogger("streamgen.resident")

MODULE = "streamgen.hosting.resident"
_STOP_SECONDS = 20  # a process stores its conversations before it leaves
_KILL_SECONDS = 5
_POLL_SECONDS = 0.01


# Keeps the resident processes' log, since they have no stderr.
#
# The log says what happened and where in the code, and never holds a prompt, an answer, a
# transcript or a recording's name. So a request's exception is logged without its message, and the
# engines' own output is not logged at all: either may quote the input.


def start() -> None:
    """Send `log` to the file, unless the user has turned that off."""
    log.propagate = False
    log.setLevel(logging.INFO)
    if _is_off():
        return
    with suppress(OSError):  # the model is still useful without a log
        handler = _PrivateFile(_path(), maxBytes=MAX_BYTES, backupCount=1)
        handler.setFormatter(logging.Formatter("%(asctime)s [%(process)d] %(message)s"))
        log.addHandler(handler)


def record_failure(error: BaseException) -> None:
    """Log an exception's type and stack, but not its message."""
    stack = "".join(traceback.format_tb(error.__traceback__))
    log.error("a request failed with %s:\n%s", type(error).__name__, stack.rstrip())


def pointing_to_log(message: str) -> str:
    """Add a line to an error message that says where the log is, if there is one."""
    with suppress(OSError):
        if not _is_off() and _path().exists():
            return f"{message}\nIts log is {_path()}"
    return message


def _is_off() -> bool:
    return bool(os.environ.get(OFF_VARIABLE))


def _path() -> Path:
    return private_folder() / "resident.log"


class _PrivateFile(RotatingFileHandler):
    """A log file that only its owner can read, and that gets the stacks if an engine crashes."""

    def _open(self) -> io.TextIOWrapper:
        descriptor = os.open(self.baseFilename, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        file = os.fdopen(descriptor, "a", encoding="utf-8", errors="backslashreplace")
        faulthandler.enable(file)
        return file


@dataclass(frozen=True)
class Resident:
    """This is a running resident process, as another command sees it."""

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
        answer = self._ask(AskActivity())
        return answer if isinstance(answer, Activity) else None

    def free_gpu_bytes(self) -> int | None:
        """Ask how much is free on the GPU that it holds. Return None if it holds none."""
        answer = self._ask(AskGpu())
        return answer.free_bytes if isinstance(answer, GpuMemory) else None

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
            raise StreamersError(pointing_to_log(problem))

    def _ask(self, question: Message) -> Message | None:
        with suppress(OSError), closing(Connection.open(self.address, question)) as asked:
            return asked.receive()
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
                case [_, "-P", "-m", module, _, _, spec, address] if module == MODULE:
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
