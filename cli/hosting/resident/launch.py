"""Starts a resident process, and stops idle ones where a model needs their memory."""

import os
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from streamers import StreamersError
from streamers.backends.hardware import memory
from streamers.backends.models import cache_dir

from ..local import ModelSpec
from . import addresses
from .control import MODULE, Resident, residents

_LOADED_SIZE_FACTOR = 1.3  # a loaded model against its file
_WORKING_BYTES = 500_000_000  # besides the weights
_GPU_WORKING_BYTES = 3_000_000_000  # for its libraries, a context or batches, and a margin
_GPU_CHOICES = ("CUDA_VISIBLE_DEVICES", "GGML_VK_VISIBLE_DEVICES")


def start(address: Path, spec: ModelSpec, keep_seconds: float) -> None:
    """Start a process on a socket that we open for it, so that commands can queue at once."""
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
    idle = []
    for resident in loaded:
        activity = resident.activity()
        if activity and not activity.busy:
            idle.append((activity.seconds_left, resident))
    return [resident for _, resident in sorted(idle, key=lambda pair: pair[0])]
