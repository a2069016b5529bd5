"""`--cluster`, which puts the model of `generate` or `transcribe` on Dask's workers."""

import os
import re
from collections.abc import Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from streamers import GenerationRequest, StreamersError, TranscriptionRequest
from streamers.backends import usable_cores

from ..backends import ChatBackend, SpeechBackend
from ..cluster.addresses import is_exposed, needs_tls
from ..console import Console
from ..errors import UsageError
from ..loading import ModelSpec
from .chat_model import DEFAULT_PARALLEL, ChatModelOptions
from .declaring import option, switch
from .recognition import SpeechModelOptions
from .runtime import RuntimeOptions

if TYPE_CHECKING:
    from ..cluster.opening import Cluster

_LOCAL = re.compile(r"local:(\d{1,9})")
_ADDRESS = re.compile(r"((?P<scheme>tcp|tls)://)?([\w.-]+|\[[\w:.%]+\]):(?P<port>\d{1,5})/?")
_LAST_PORT = 65535
_WORKERS_ON_ANY_MACHINE = 8  # a machine with more CPUs may have a worker for each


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
        from ..cluster.opening import Cluster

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
