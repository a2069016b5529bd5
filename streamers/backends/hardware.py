"""What the engines may run on."""

import math
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, get_args

Device = Literal["auto", "cpu", "cuda", "metal"]


def check_device(device: str) -> None:
    if device not in get_args(Device):
        raise ValueError(f"device must be one of {', '.join(get_args(Device))}, not {device!r}")


def usable_cores(root: Path = Path("/")) -> int:
    """The cores that this process may use: its affinity, within any container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    return max(1, min([cores, *(math.floor(quota) for quota in _quotas(root))]))


def _quotas(root: Path) -> list[float]:
    """The CPU limits, in cores, of this process's cgroup and those above it."""
    top, own = root / "sys/fs/cgroup", Path()
    with suppress(OSError, IndexError):
        own = Path((root / "proc/self/cgroup").read_text().split("0::/")[1].splitlines()[0])
    sources = [[top / group / "cpu.max"] for group in (own, *own.parents)]
    sources.append([top / "cpu/cpu.cfs_quota_us", top / "cpu/cpu.cfs_period_us"])
    quotas = []
    for files in sources:
        with suppress(OSError, ValueError):  # no such file, or "max"
            quota, period = map(int, " ".join(file.read_text() for file in files).split())
            quotas.append(quota / period)
    return [quota for quota in quotas if quota > 0]
