"""`--keep`, which decides whether a command's model is in its own process or the resident one."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from streamers import GenerationRequest, StreamersError, TranscriptionRequest
from streamers.backends import usable_cores
from streamers.errors import UsageError
from streamers.protocols import ChatBackend, SpeechBackend

from ..options.declaring import option, switch, typed_names
from ..options.shared import DisplayOptions
from ..signals import interrupt
from ..terminal.console import Console
from ..terminal.streams import STDERR
from .cluster.addresses import is_exposed, needs_tls
from .local import LocalChat, LocalSpeech, ModelSpec
from .model_options import DEFAULT_PARALLEL, ChatModelOptions, SpeechModelOptions
from .resident import addresses

if TYPE_CHECKING:
    from .cluster.opening import Cluster


Backend = TypeVar("Backend", ChatBackend, SpeechBackend)

_DURATION = re.compile(r"(\d{1,9}(?:\.\d+)?)([smh]?)")
_UNIT_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_KEPT_IN_A_TERMINAL = "5m"

_LOCAL = re.compile(r"local:(\d{1,9})")
_ADDRESS = re.compile(r"((?P<scheme>tcp|tls)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})/?")
_LAST_PORT = 65535
_WORKERS_ON_ANY_MACHINE = 8  # a machine with more CPUs may have a worker for each


@dataclass(frozen=True)
class RuntimeOptions(DisplayOptions):
    """The options of a command that runs a model, besides those of the model itself."""

    keep: str | None = option(
        "--keep",
        metavar="DURATION",
        help="Keep the model loaded for the next command: 30s, 5m, 1h, or 0 for not at all. "
        "Default: 5m in a terminal, off in scripts.",
    )
    typed: frozenset[str] = typed_names()

    def __post_init__(self) -> None:
        self._seconds_kept()  # so that a bad value is refused before any work

    def chat_backend(
        self, spec: ModelSpec, console: Console
    ) -> AbstractContextManager[ChatBackend]:
        return self._opened(_open_chat, spec, console, self._seconds_kept())

    def speech_backend(
        self, spec: ModelSpec, console: Console, in_this_process: bool
    ) -> AbstractContextManager[SpeechBackend]:
        keep = 0 if in_this_process else self._seconds_kept()
        return self._opened(_open_speech, spec, console, keep)

    @contextmanager
    def _opened(
        self,
        open_backend: Callable[[ModelSpec, float | None, bool], Backend],
        spec: ModelSpec,
        console: Console,
        keep: float | None,
    ) -> Iterator[Backend]:
        console.on_step(f"Loading {spec.name}")
        may_shorten = "keep" in self.typed  # a default never cuts an earlier --keep short
        backend = interrupt.wait_for(lambda: open_backend(spec, keep, may_shorten))
        try:
            yield backend
        finally:
            backend.close(wait=not interrupt.requested)  # Ctrl-C does not wait for a batch

    def _seconds_kept(self) -> float | None:
        """None means to use a resident process that is already there, but to start none."""
        given = self.keep or os.environ.get("STREAMGEN_KEEP")
        if not given and os.isatty(STDERR):
            given = _KEPT_IN_A_TERMINAL
        seconds = _parse_duration(given) if given else None
        if self.verbose:  # the engines' logs come only from a command's own process
            return 0
        return seconds


def _open_chat(spec: ModelSpec, keep: float | None, may_shorten: bool) -> ChatBackend:
    if _is_alone(keep):
        return LocalChat(spec)
    from .resident.client import open_chat

    return open_chat(spec, keep, may_shorten)


def _open_speech(spec: ModelSpec, keep: float | None, may_shorten: bool) -> SpeechBackend:
    if _is_alone(keep):
        return LocalSpeech(spec)
    from .resident.client import open_speech

    return open_speech(spec, keep, may_shorten)


def _is_alone(keep: float | None) -> bool:
    """Whether no resident process is there or wanted. Its client takes 30 ms to import."""
    return not keep and not addresses.any_exists()


def _parse_duration(given: str) -> float:
    found = _DURATION.fullmatch(given.strip())
    if not found:
        raise UsageError(f"--keep takes a time such as 30s, 5m, 1h or 0, not {given!r}.")
    return float(found[1]) * _UNIT_SECONDS[found[2]]


@dataclass(frozen=True)
class ClusterOptions(RuntimeOptions):
    """The options of a command whose model may also be on a cluster."""

    cluster: str | None = option(
        "--cluster",
        metavar="ADDRESS|local:N",
        help="Spread the work over a Dask cluster, such as tls://HOST:8786, or over N workers on "
        "this machine.",
    )
    cluster_timeout: int = option(
        "--cluster-timeout",
        metavar="SECONDS",
        default=30,
        min=1,
        max=10**6,
        help="How long to wait while the cluster has no scheduler or no worker. Default: 30.",
    )
    cluster_insecure: bool = switch(
        "--cluster-insecure",
        help="Use a cluster beyond this machine without TLS. Anyone on its network can then read "
        "your data and run code.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self._place is not None:
            _require_dask(for_local_workers=not self.is_remote)

    @property
    def is_remote(self) -> bool:
        """Whether the workers get their own models, so that this machine needs none."""
        return isinstance(self._place, str)

    def chat_spec(
        self,
        model: ChatModelOptions,
        name: str,
        request: GenerationRequest,
        console: Console,
        parallel: int = DEFAULT_PARALLEL,
    ) -> ModelSpec:
        """Find the model, unless workers will. `request` is the first that it will get."""
        if self.is_remote:
            if request.constrained:  # or every row would fail, each on its own
                from streamers.backends.llama import check_constraint

                check_constraint(request)
            spec = ModelSpec("chat", name, _absolute_if_a_path(name), model.settings(parallel))
        else:
            spec = model.spec(name, request, self.offline, console, parallel)
        if self._place is None:
            return spec
        return self._for_workers(spec, model.threads, parallel=parallel)

    def speech_spec(
        self, model: SpeechModelOptions, name: str, offline: bool, console: Console
    ) -> ModelSpec:
        """Find the model, unless workers will."""
        if self.is_remote:
            # A bare word is a model's size, even beside a folder of that name.
            path = name if Path(name).name == name else _absolute_if_a_path(name)
            spec = ModelSpec("whisper", name, path, model.settings())
        else:
            spec = model.spec(name, offline, console)
        return spec if self._place is None else self._for_workers(spec, model.threads)

    def chat_backend(
        self, spec: ModelSpec, console: Console
    ) -> AbstractContextManager[ChatBackend]:
        if self._place is None:
            return super().chat_backend(spec, console)
        return self._cluster(self._place, console).chat_backend(spec)

    def speech_backend(
        self,
        spec: ModelSpec,
        console: Console,
        in_this_process: bool,
        upcoming: Iterable[TranscriptionRequest] = (),
    ) -> AbstractContextManager[SpeechBackend]:
        """A cluster works ahead on the `upcoming` requests."""
        if self._place is None:
            return super().speech_backend(spec, console, in_this_process)
        return self._cluster(self._place, console).speech_backend(spec, upcoming)

    @cached_property
    def _place(self) -> str | int | None:
        return _parse_place(self.cluster, self.cluster_insecure) if self.cluster else None

    def _for_workers(self, spec: ModelSpec, threads: int | None, **more: int) -> ModelSpec:
        if threads is None and isinstance(self._place, int):
            threads = max(1, usable_cores() // self._place)
        settings = spec.settings | {"threads": threads, "offline": self.offline} | more
        return replace(spec, settings=settings)

    def _cluster(self, place: str | int, console: Console) -> "Cluster":
        from .cluster.opening import Cluster

        return Cluster(
            place, self.cluster_timeout, self.cluster_insecure, self.verbose, console.on_step
        )


def _parse_place(given: str, insecure: bool) -> str | int:
    """A scheduler's address, or the N of `local:N`."""
    given = given.strip()
    if local := _LOCAL.fullmatch(given):
        most = max(_WORKERS_ON_ANY_MACHINE, os.cpu_count() or 1)
        if not 1 <= int(local[1]) <= most:
            raise UsageError(f"--cluster takes from 1 to {most} local workers here, not {given}.")
        return int(local[1])
    address = _ADDRESS.fullmatch(given)
    if not (address and 1 <= int(address["port"]) <= _LAST_PORT):
        raise UsageError(
            f"--cluster takes tls://HOST:PORT, tcp://HOST:PORT or local:N, not {given!r}."
        )
    given = given.removesuffix("/")
    if insecure:
        return given
    if not address["scheme"]:
        return f"tls://{given}" if is_exposed(f"tcp://{given}") else given
    if is_exposed(given):
        raise UsageError(needs_tls(f"the cluster at {given}"))
    return given


def _require_dask(for_local_workers: bool) -> None:
    for package in ("distributed", "cryptography") if for_local_workers else ("distributed",):
        if find_spec(package) is None:
            raise StreamersError(
                '--cluster needs its extra. In the clone, run: pip install ".[cluster]"'
            )


def _absolute_if_a_path(name: str) -> str:
    """A worker has another working directory. A path may be followed by `:QUANT`."""
    for path in (name, name.rpartition(":")[0]):
        if path and os.path.exists(path):  # noqa: PTH110
            return str(Path(name).absolute())
    return name
