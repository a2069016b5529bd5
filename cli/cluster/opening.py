"""Opens a backend on a cluster, which is started first if it is a local one."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from streamers import TranscriptionRequest

from ..backends import ChatBackend, SpeechBackend
from ..loading import ModelSpec
from ..signals import interrupt
from .local import CERTIFICATE_FILE, KEY_FILE, LocalWorkers

if TYPE_CHECKING:
    from .connection import Connection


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
