"""Opens a backend on a cluster, which is started first if it is a local one."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamers import TranscriptionRequest
from streamers.protocols import BackendLost, ChatBackend, SpeechBackend

from ...signals import interrupt
from ..local import ModelSpec

if TYPE_CHECKING:
    from .connection import Connection


KEY_FILE = "key.pem"
CERTIFICATE_FILE = "certificate.pem"
_LEAVING_SECONDS = 10


class LocalWorkers:
    """A scheduler and workers on this machine, which end when this process does, however it does.

    Their files are in a private `folder`, as is the one key that lets anybody talk to them.
    """

    def __init__(self, count: int, shows_logs: bool) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="streamgen-cluster-"))
        self._supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.supervisor", str(count), self.folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=None if shows_logs else subprocess.DEVNULL,
            text=True,
            start_new_session=True,  # Ctrl-C is for the command, which then ends them in order
        )

    def address(self) -> str:
        """Wait until the workers have started, and return their scheduler's address."""
        assert self._supervisor.stdout
        if address := self._supervisor.stdout.readline().strip():
            return address
        raise BackendLost("the local workers could not be started. Run with -v to see why.")

    def close(self) -> None:
        # This closes the supervisor's stdin, and waits for every process that has its stdout.
        with suppress(subprocess.TimeoutExpired):
            self._supervisor.communicate(timeout=_LEAVING_SECONDS)
        shutil.rmtree(self.folder, ignore_errors=True)


@dataclass(frozen=True)
class Cluster:
    """The cluster that a command was told to use. Dask is imported only once it is opened."""

    place: str | int
    """A scheduler's address, or how many workers to start on this machine."""
    timeout: float
    insecure: bool
    shows_logs: bool
    on_step: Callable[[str], None]

    @contextmanager
    def chat_backend(self, spec: ModelSpec) -> Iterator[ChatBackend]:
        with self._opened(spec) as (connection, info):
            from .chat import ClusterChat

            yield ClusterChat(connection, info, spec.settings["parallel"])

    @contextmanager
    def speech_backend(
        self, spec: ModelSpec, upcoming: Iterable[TranscriptionRequest]
    ) -> Iterator[SpeechBackend]:
        with self._opened(spec) as (connection, info):
            from .speech import ClusterSpeech

            yield ClusterSpeech(connection, info, upcoming, shares_disk=isinstance(self.place, int))

    @contextmanager
    def _opened(self, spec: ModelSpec) -> Iterator[tuple["Connection", Any]]:
        """A connection whose workers have the model, and the model's info."""
        with ExitStack() as stack:
            local = None
            if isinstance(self.place, int):
                self.on_step("Starting the workers")
                local = stack.enter_context(closing(LocalWorkers(self.place, self.shows_logs)))
            connection = interrupt.wait_for(lambda: self._connection(spec, local))
            stack.enter_context(closing(connection))
            stack.enter_context(interrupt.waking(connection.interrupt))
            yield connection, connection.start(connection.open, self.on_step).result()

    def _connection(self, spec: ModelSpec, local: LocalWorkers | None) -> "Connection":
        from distributed import Security

        from .connection import Connection
        from .scheduler import Scheduler

        if local is None:
            scheduler = Scheduler(str(self.place), self.timeout, insecure=self.insecure)
            return Connection(scheduler, spec)
        certificate = str(local.folder / CERTIFICATE_FILE)
        security = Security(
            require_encryption=True,
            tls_ca_file=certificate,
            tls_client_cert=certificate,
            tls_client_key=str(local.folder / KEY_FILE),
        )
        return Connection(Scheduler(local.address(), self.timeout, security), spec)
