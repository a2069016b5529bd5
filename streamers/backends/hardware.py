"""What the engines may run on."""

import os
import sys
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

from ..errors import StreamersError

Device = Literal["auto", "cpu", "cuda", "metal"]


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise ValueError(f"device must be one of {', '.join(get_args(Device))}, not {device!r}")


def usable_cores(root: Path = Path("/")) -> int:
    """Physical cores, within this process's affinity and any container's quota.

    Two threads on one core only wait for each other, as do fast cores for slow ones.
    """
    if affinity := getattr(os, "sched_getaffinity", None):
        cpus = root / "sys/devices/system/cpu"
        cores = len(
            {_read(cpus / f"cpu{n}/topology/thread_siblings_list") or n for n in affinity(0)}
        )
    elif sys.platform == "darwin" and (fast := _sysctl("hw.perflevel0.physicalcpu")).isdecimal():
        cores = int(fast)
    else:
        import psutil

        cores = psutil.cpu_count(logical=False) or 1
    quotas = [_read(group / "cpu.max").split() for group in _cgroups(root)]
    old = root / "sys/fs/cgroup/cpu"
    quotas.append([_read(old / "cpu.cfs_quota_us"), _read(old / "cpu.cfs_period_us")])
    limits = [int(each[0]) // int(each[1]) for each in quotas if each and each[0].isdecimal()]
    return max(1, min([cores, *limits]))


def memory(root: Path = Path("/")) -> tuple[int, int]:
    """The bytes that this process could have, and those that are free, within any container's."""
    import psutil

    machine = psutil.virtual_memory()
    bounds = [(machine.total, machine.available)]
    files = [(group, "memory.max") for group in _cgroups(root)]
    for group, name in [*files, (root / "sys/fs/cgroup/memory", "memory.limit_in_bytes")]:
        if (limit := _read(group / name)).isdecimal():
            used = dict(line.split() for line in _read(group / "memory.stat").splitlines())
            bounds.append((int(limit), int(limit) - int(used.get("anon", used.get("rss", 0)))))
    if (stated := os.environ.get("STREAMGEN_MEMORY_MB", "")).isdecimal():
        return int(stated) * 10**6, min(int(stated) * 10**6, *(free for _, free in bounds))
    return min(total for total, _ in bounds), min(free for _, free in bounds)


def check_fits(model: object, size: int) -> None:
    if size > (total := memory()[0]):
        raise StreamersError(
            f"{model} needs {size / 1e9:.2f} GB of memory, and there is {total / 1e9:.2f} GB.\n"
            "Choose a smaller model or quantization. To try it anyway, set STREAMGEN_MEMORY_MB."
        )


def _cgroups(root: Path) -> list[Path]:
    """This process's, and those above it."""
    own = Path(_read(root / "proc/self/cgroup").partition("0::/")[2].partition("\n")[0])
    return [root / "sys/fs/cgroup" / group for group in (own, *own.parents)]


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text().strip()
    return ""


def _sysctl(name: str) -> str:
    import subprocess

    return subprocess.getoutput(f"/usr/sbin/sysctl -n {name}")
