"""Finds the resident process for a model, and starts one if that is wanted."""

import os
import socket
import sys
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from streamers import StreamersError
from streamers.backends import memory
from streamers.backends.models import cache_dir

from ..local import ModelSpec
from . import addresses
from . import addresses as inherited
from .control import MODULE, Resident, residents
from .messages import Connection, Hello, LoadFailed, Message

_LOADED_SIZE_FACTOR = 1.3  # a loaded model against its file
_WORKING_BYTES = 500_000_000  # besides the weights
_GPU_WORKING_BYTES = 3_000_000_000  # for its libraries, a context or batches, and a margin
_GPU_CHOICES = ("CUDA_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES")

_STARTUP_SECONDS = 15
_TRIES = 3  # a process may be leaving just as it is greeted
_NOBODY_LISTENS = (FileNotFoundError, ConnectionRefusedError)


def make_room(spec: ModelSpec) -> None:
    """Stop idle processes, the next to leave first, until there is memory for this model."""
    if not addresses.any_exists():
        return
    weights = _bytes_on_disk(Path(spec.path)) * _LOADED_SIZE_FACTOR
    loaded = residents()
    if _may_use_gpu(spec):
        rivals = [resident for resident in loaded if _may_share_our_gpu(resident)]
        _make_room_on_gpu(weights + _GPU_WORKING_BYTES, rivals)
    _make_room_in_memory(weights + _WORKING_BYTES, loaded)


def _make_room_on_gpu(needed: float, rivals: list[Resident]) -> None:
    """Each process is asked about its GPU, which we could not do without loading an engine."""
    for resident in _idle_in_leaving_order(rivals):
        free = resident.free_gpu_bytes()
        if free is not None and free < needed:
            _stop(resident)


def _make_room_in_memory(needed: float, loaded: list[Resident]) -> None:
    def fits() -> bool:
        total, free = memory()
        # Mapped weights count as free, though taking their pages would slow their process.
        return needed <= min(free, total - sum(resident.memory for resident in loaded))

    if fits():
        return
    for resident in _idle_in_leaving_order(loaded):
        _stop(resident)
        if fits():
            return


def _stop(resident: Resident) -> None:
    with suppress(StreamersError):  # the model may still load
        resident.stop()


def _bytes_on_disk(model: Path) -> int:
    return sum(file.stat().st_size for file in addresses.model_files(model) if file.is_file())


def _may_use_gpu(spec: ModelSpec) -> bool:
    return spec.settings.get("device") != "cpu" and spec.settings.get("gpu_layers") != 0


def _may_share_our_gpu(resident: Resident) -> bool:
    """It can't if we have each been told to use other GPUs. One that is suspended won't answer."""
    import psutil

    try:
        theirs = resident.process.environ()
        if resident.process.status() == psutil.STATUS_STOPPED:
            return False
    except psutil.Error:
        return False
    for name in _GPU_CHOICES:
        chosen_by_both = name in theirs and name in os.environ
        if chosen_by_both and set(theirs[name].split(",")).isdisjoint(os.environ[name].split(",")):
            return False
    return _may_use_gpu(resident.spec)


def _idle_in_leaving_order(loaded: list[Resident]) -> list[Resident]:
    seconds_left = {}
    for resident in loaded:
        activity = resident.activity()
        if activity and not activity.busy:
            seconds_left[resident.address] = activity.seconds_left
    idle = [resident for resident in loaded if resident.address in seconds_left]
    return sorted(idle, key=lambda resident: seconds_left[resident.address])


@dataclass(frozen=True)
class Lease:
    """This is a command's hold on a resident process, which stays until `connection` closes."""

    address: Path
    connection: Connection
    loaded: Message
    """What the process said when its model was ready."""


def lease_process(spec: ModelSpec, hello: Hello) -> Lease | None:
    """Wait until a process has the model loaded. Return None if the command must load it itself."""
    if hello.keep_seconds == 0 or inherited.has_cpu_time_limit():
        return None
    if hello.keep_seconds is None and not addresses.any_exists():
        return None
    for _ in range(_TRIES):
        try:
            address = addresses.address_of(spec)
            connection = _greet(address, spec, hello)
        except ConnectionError:
            continue
        except OSError:
            return None
        return _lease_once_loaded(address, connection)
    return None


def _greet(address: Path, spec: ModelSpec, hello: Hello) -> Connection:
    """Say hello, and wait until the process shows that it is alive."""
    connection = _connect_or_start(address, spec, hello)
    with ExitStack() as on_error:
        on_error.callback(connection.close)
        connection.set_timeout(_STARTUP_SECONDS)
        connection.receive()
        on_error.pop_all()
    return connection


def _lease_once_loaded(address: Path, connection: Connection) -> Lease | None:
    connection.set_timeout(None)  # a large model takes as long as it takes
    try:
        loaded = connection.receive()
    except OSError:
        loaded = LoadFailed()
    if isinstance(loaded, LoadFailed):
        connection.close()
        return None
    return Lease(address, connection, loaded)


def _connect_or_start(address: Path, spec: ModelSpec, hello: Hello) -> Connection:
    try:
        return Connection.open(address, hello)
    except _NOBODY_LISTENS:
        if hello.keep_seconds is None:
            raise
    make_room(spec)
    with addresses.lock():
        try:
            return Connection.open(address, hello)  # another command may have started one by now
        except _NOBODY_LISTENS:
            _start(address, spec, hello.keep_seconds)
            return Connection.open(address, hello)


def _start(address: Path, spec: ModelSpec, keep_seconds: float) -> None:
    """Start a process on a socket that we open for it, so that commands can queue at once."""
    import subprocess

    address.unlink(missing_ok=True)
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(address))
        listener.listen(socket.SOMAXCONN)
        arguments = [str(listener.fileno()), str(keep_seconds), spec.to_json(), str(address)]
        subprocess.Popen(
            [sys.executable, "-P", "-m", MODULE, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            pass_fds=[listener.fileno()],
            cwd="/",
            env=_environment(),
            start_new_session=True,
        )


def _environment() -> dict[str, str]:
    """Return our variables with their paths made absolute, since the process runs in `/`."""
    folders = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    python_path = os.pathsep.join(str(Path(folder).absolute()) for folder in folders if folder)
    return os.environ | {"PYTHONPATH": python_path, "STREAMGEN_CACHE_DIR": str(cache_dir())}
