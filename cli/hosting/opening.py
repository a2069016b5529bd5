"""Finds a command's model, and opens its backend: here, resident, on a cluster or on a server."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, overload

from streamers import GenerationRequest, StreamersError, TranscriptionRequest
from streamers.backends import models
from streamers.backends.hardware import usable_cores
from streamers.errors import UsageError
from streamers.protocols import ChatBackend, SpeechBackend

from ..signals import interrupt
from ..terminal.console import Console
from .local import ChatSpec, LocalSpeech, ModelSpec, SpeechSpec, load
from .options import (
    DEFAULT_PARALLEL,
    ChatModelOptions,
    ClusterOptions,
    RuntimeOptions,
    SpeechModelOptions,
    mention_unused_gpu,
    name_and_server,
)
from .resident import addresses

if TYPE_CHECKING:
    from streamers.documents.search import SearchIndex

    from .cluster.connection import Connection


def find_chat_model(
    model: ChatModelOptions,
    name: str,
    request: GenerationRequest,
    console: Console,
    runtime: RuntimeOptions,
    parallel: int = DEFAULT_PARALLEL,
) -> ChatSpec:
    """Fetch the model if need be, unless remote workers will. `request` is the first it gets."""
    name, earlier_server = name_and_server(name)
    if url := model.remote_url:
        from .remote.chat import find_remote_model

        console.on_step(f"Connecting to {url}")
        wanted = None if name == models.DEFAULT_CHAT_MODEL and "model" not in model.typed else name
        return interrupt.wait_for(lambda: find_remote_model(url, wanted, model.ctx_size, request))
    if earlier_server:
        raise UsageError(
            f"this conversation was held with a server. To send it there, add: --remote "
            f"{earlier_server}\nTo go on with a local model, name one with -m."
        )
    if runtime.is_remote:
        _check_constraint(request)  # or every row would fail, each on its own
        path = _absolute_if_a_path(name)
    else:
        path = str(interrupt.wait_for(lambda: _chat_file(name, request, runtime.offline, console)))
        if model.device == "auto" and model.gpu_layers != 0:
            mention_unused_gpu(console)
    settings = model.hardware_settings() | {
        "gpu_layers": model.gpu_layers,
        "ctx_size": model.ctx_size or None,
        # Fewer would need a resident process of their own, since the settings would differ.
        "parallel": max(parallel, DEFAULT_PARALLEL),
    }
    if runtime.place:
        settings |= _worker_settings(model.threads, runtime) | {"parallel": parallel}
    return ChatSpec(ModelSpec("chat", name, path, settings))


def find_speech_model(
    model: SpeechModelOptions, name: str, offline: bool, console: Console, runtime: RuntimeOptions
) -> SpeechSpec:
    """Fetch the model if need be, unless remote workers will."""
    if runtime.is_remote:
        # A bare word is a model's size, even beside a folder of that name.
        path = name if Path(name).name == name else _absolute_if_a_path(name)
    else:
        folder = interrupt.wait_for(
            lambda: models.speech_model(
                name, offline, console, device=model.device, compute_type=model.compute_type
            )
        )
        path = str(folder)
    settings = model.hardware_settings() | {"compute_type": model.compute_type}
    settings["offline"] = runtime.offline  # `auto` and the speakers may fetch more as they go
    if runtime.place:
        settings |= _worker_settings(model.threads, runtime)
    return SpeechSpec(ModelSpec("whisper", name, path, settings))


def search_by_meaning(
    index: "SearchIndex", console: Console, offline: bool, threads: int | None = None
) -> None:
    """Fetch and load the default embedding model, and have it read the index's passages."""
    from streamers import Embedder

    def show(done: int, total: int) -> None:
        interrupt.check()
        console.on_step("Reading for meaning", done, total)

    embedder = interrupt.wait_for(
        lambda: Embedder(threads=threads, offline=offline, progress=console)
    )
    index.use_meaning(embedder, console.note, show)


@overload
def open_backend(
    spec: ChatSpec, console: Console, runtime: RuntimeOptions | None = None
) -> AbstractContextManager[ChatBackend]: ...


@overload
def open_backend(
    spec: SpeechSpec,
    console: Console,
    runtime: RuntimeOptions | None = None,
    upcoming: Iterable[TranscriptionRequest] = (),
    preload: bool = False,
) -> AbstractContextManager[SpeechBackend]: ...


@contextmanager
def open_backend(
    spec: ModelSpec,
    console: Console,
    runtime: RuntimeOptions | None = None,
    upcoming: Iterable[TranscriptionRequest] = (),
    preload: bool = False,
) -> Iterator[Any]:
    """The model's backend, in the place that `runtime` chooses. Without one, that is here.

    A cluster works ahead on the `upcoming` requests. A speech model that is here is loaded with its
    first recording, or with `preload` at once.
    """
    if spec.kind == "remote":
        from .remote.chat import RemoteChat

        with closing(RemoteChat(spec)) as remote:
            yield remote
        return
    if isinstance(runtime, ClusterOptions) and runtime.place:
        with _on_cluster(spec, console, runtime, upcoming) as on_cluster:
            yield on_cluster
        return
    console.on_step(f"Loading {spec.name}")
    backend = interrupt.wait_for(lambda: _on_this_machine(spec, console, runtime))
    try:
        if preload and isinstance(backend, LocalSpeech):
            interrupt.wait_for(lambda: backend.transcriber(brief=True))
        yield backend
    finally:
        backend.close(wait=not interrupt.requested)  # Ctrl-C does not wait for a batch


def _on_this_machine(
    spec: ModelSpec, console: Console, runtime: RuntimeOptions | None
) -> ChatBackend | SpeechBackend:
    keep = runtime.keep_seconds if runtime else 0
    if keep or addresses.any_exists():  # otherwise the client is not worth importing
        from .resident.client import resident_backend

        # A default never cuts an earlier --keep short.
        may_shorten = runtime is not None and "keep" in runtime.typed
        if backend := resident_backend(spec, keep, may_shorten):
            backend.progress = console
            return backend
        from .resident.launch import make_room

        make_room(spec)
    return load(spec, console)


@contextmanager
def _on_cluster(
    spec: ModelSpec,
    console: Console,
    runtime: ClusterOptions,
    upcoming: Iterable[TranscriptionRequest],
) -> Iterator[ChatBackend | SpeechBackend]:
    """Dask is slow to import, so that happens while local workers start, and Ctrl-C can end it."""
    from .cluster.supervisor import LocalWorkers

    def connect() -> "Connection":
        from .cluster.connection import Connection
        from .cluster.scheduler import Scheduler

        timeout, insecure = runtime.cluster_timeout, runtime.cluster_insecure
        if local:
            return Connection(local.scheduler(timeout), spec)
        return Connection(Scheduler(str(runtime.place), timeout, insecure=insecure), spec)

    with ExitStack() as stack:
        local = None
        if isinstance(runtime.place, int):
            console.on_step("Starting the workers")
            local = stack.enter_context(closing(LocalWorkers(runtime.place, runtime.verbose)))
        connection = stack.enter_context(closing(interrupt.wait_for(connect)))
        stack.enter_context(interrupt.waking(connection.interrupt))
        info = connection.start(connection.open, console.on_step).result()
        from .cluster.chat import ClusterChat
        from .cluster.speech import ClusterSpeech

        if spec.kind == "chat":
            yield ClusterChat(connection, info, spec.settings["parallel"])
        else:
            yield ClusterSpeech(connection, info, upcoming, shares_disk=local is not None)


def _chat_file(name: str, request: GenerationRequest, offline: bool, console: Console) -> Path:
    with suppress(StreamersError):
        return models.chat_model(name, offline=True, progress=console)
    _check_constraint(request)  # nothing is fetched for a schema that can't be enforced
    return models.chat_model(name, offline, console)


def _check_constraint(request: GenerationRequest) -> None:
    if request.constrained:
        from streamers.backends.llama import check_constraint

        check_constraint(request)


def _worker_settings(threads: int | None, runtime: RuntimeOptions) -> dict[str, Any]:
    """Local workers share out the cores. A remote one counts its own, if `threads` is None."""
    if threads is None and isinstance(runtime.place, int):
        threads = max(1, usable_cores() // runtime.place)
    return {"threads": threads, "offline": runtime.offline}


def _absolute_if_a_path(name: str) -> str:
    """A worker has another working directory. A path may be followed by `:QUANT`."""
    for path in (name, name.rpartition(":")[0]):
        if path and os.path.exists(path):  # noqa: PTH110
            return str(Path(name).absolute())
    return name
