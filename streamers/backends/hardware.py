"""Finds out how many cores and how much memory the engines may use, within a container too."""

import os
import sys
from pathlib import Path
from typing import Literal, NamedTuple, get_args

from ..errors import StreamersError

Device = Literal["auto", "cpu", "cuda", "metal", "vulkan"]
_CGROUPS = "sys/fs/cgroup"


class Memory(NamedTuple):
    """The bytes that this process could have, and those of them that are free."""

    total: int
    free: int


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise ValueError(f"device must be one of {', '.join(get_args(Device))}, not {device!r}")


def usable_cores(root: Path = Path("/")) -> int:
    """The number of physical cores, within this process's affinity and any container's quota.

    `root` is the folder that has /sys and /proc.
    """
    return max(1, min([_physical_cores(root), *_cpu_quotas(root)]))


def memory(root: Path = Path("/")) -> Memory:
    """The machine's memory, within any container's limit. STREAMGEN_MEMORY_MB sets the total."""
    import psutil

    machine = psutil.virtual_memory()
    bounds = [Memory(machine.total, machine.available), *_memory_limits(root)]
    total = min(bound.total for bound in bounds)
    free = min(bound.free for bound in bounds)
    stated = os.environ.get("STREAMGEN_MEMORY_MB", "")
    if stated.isdecimal():
        total = int(stated) * 10**6
        free = min(free, total)
    return Memory(total, free)


def check_fits(
    model: object, size: int, gpu_bytes: int = 0, others: dict[str, int] | None = None
) -> None:
    """Refuse a model of `size` bytes if it is larger than the memory, with any GPUs' own.

    `others` has models to suggest, best first, with the bytes that each needs.
    """
    total = memory().total + gpu_bytes
    if size > total:
        fitting = [name for name, needed in (others or {}).items() if needed <= total]
        example = f", such as -m {fitting[0]}" if fitting else ""
        raise StreamersError(
            f"{model} needs {size / 1e9:.2f} GB of memory, and there is {total / 1e9:.2f} GB.\n"
            f"Choose a smaller model or quantization{example}. "
            "To try it anyway, set STREAMGEN_MEMORY_MB."
        )


def _physical_cores(root: Path) -> int:
    """Two threads on one core only wait for each other, as do fast cores for slow ones."""
    if hasattr(os, "sched_getaffinity"):
        cores = set()
        for cpu in os.sched_getaffinity(0):
            topology = root / f"sys/devices/system/cpu/cpu{cpu}/topology"
            cores.add(_read(topology / "thread_siblings_list") or str(cpu))
        return len(cores)
    if sys.platform == "darwin":
        import subprocess

        fast_cores = subprocess.getoutput("/usr/sbin/sysctl -n hw.perflevel0.physicalcpu")
        if fast_cores.isdecimal():
            return int(fast_cores)
    import psutil

    return psutil.cpu_count(logical=False) or 1


def _cpu_quotas(root: Path) -> list[int]:
    """The whole cores that each cgroup with a quota allows, in either version of cgroups."""
    settings = [_read(group / "cpu.max") for group in _cgroups(root)]
    version_1 = root / _CGROUPS / "cpu"
    settings.append(
        f"{_read(version_1 / 'cpu.cfs_quota_us')} {_read(version_1 / 'cpu.cfs_period_us')}"
    )
    quotas = []
    for setting in settings:
        quota, _, period = setting.partition(" ")
        if quota.isdecimal():  # with no limit it is "max" or -1
            quotas.append(int(quota) // int(period))
    return quotas


def _memory_limits(root: Path) -> list[Memory]:
    """What each cgroup with a limit allows. Cached files can be dropped, so they are free."""
    files = [group / "memory.max" for group in _cgroups(root)]
    files.append(root / _CGROUPS / "memory/memory.limit_in_bytes")  # version 1
    limits = []
    for file in files:
        limit = _read(file)
        if limit.isdecimal():
            stats = dict(line.split() for line in _read(file.with_name("memory.stat")).splitlines())
            used = int(stats.get("anon", stats.get("rss", 0)))
            limits.append(Memory(int(limit), int(limit) - used))
    return limits


def _cgroups(root: Path) -> list[Path]:
    """The folders of this process's cgroup (version 2), and of those above it."""
    own = Path()
    for line in _read(root / "proc/self/cgroup").splitlines():
        if line.startswith("0::/"):
            own = Path(line.removeprefix("0::/"))
    return [root / _CGROUPS / group for group in (own, *own.parents)]


def _read(path: Path) -> str:
    """The file's text, or nothing if it can't be read."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
