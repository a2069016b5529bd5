"""Names the sockets at which resident processes listen, in a folder that only this user can open.

A socket's name is a digest of the cache folder, and a digest of all that could make one process
behave unlike another. So a command never uses a process that is wrong for it.
"""

import ctypes
import hashlib
import os
import platform
import signal
import stat
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path

import streamers
from streamers.backends.models import cache_dir

from ..local import ModelSpec

_IOPRIO_GET = {"x86_64": 252, "aarch64": 31, "riscv64": 31, "ppc64le": 274}
"""The system call's number. psutil has the call, but importing it would slow every command."""
_IOPRIO_WHO_PROCESS = 1

_VARIABLE_PREFIXES = (
    *("STREAMGEN_PROMPT_", "STREAMGEN_MEMORY_", "STREAMGEN_NO_LOG", "TZ"),
    *("CUDA_", "CT2_", "GGML_", "LLAMA_", "OMP_", "GOMP_"),
)
"""The variables that a resident process or its engines read."""
_MAX_BASE_BYTES = 56  # a socket's whole path has at most 103 bytes
_FIRST_PART_MARK = "-00001-of-"  # in the name of a GGUF that is split into several files
_LOCK_SECONDS = 15


# Deals with what a resident process inherits from the command that starts it.
#
# Priorities and limits can be lowered but never raised again, so they are part of the process's
# address: a command that has other ones gets another process. Signal handling is simply reset.


def conditions() -> dict[str, object]:
    """Return the priorities, limits and file mode mask that a child of this process would get."""
    import resource  # Windows has none

    found: dict[str, object] = {"nice": os.getpriority(os.PRIO_PROCESS, 0), "umask": _umask()}
    for name, number in vars(resource).items():
        if name.startswith("RLIMIT_"):
            found[name] = resource.getrlimit(number)
    if sys.platform == "linux":
        found["affinity"] = sorted(os.sched_getaffinity(0))
        found["scheduler"] = (os.sched_getscheduler(0), os.sched_getparam(0).sched_priority)
        found["I/O priority"] = _io_priority()
    return found


def has_cpu_time_limit() -> bool:
    """Say whether `ulimit -t` is set. A shared process would add up every command's time."""
    if sys.platform == "win32":
        return False
    import resource

    soft_limit, _ = resource.getrlimit(resource.RLIMIT_CPU)
    return soft_limit != resource.RLIM_INFINITY


def reset_signals() -> None:
    """Stop ignoring or blocking signals, as `nohup` or a background job would have us do."""
    signal.pthread_sigmask(signal.SIG_SETMASK, [])
    for number in signal.valid_signals():
        if number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python turns these into exceptions
            continue
        if signal.getsignal(number) is signal.SIG_IGN:
            signal.signal(number, signal.SIG_DFL)


def _umask() -> int:
    if sys.platform == "linux":
        for line in Path("/proc/self/status").read_text(errors="replace").splitlines():
            if line.startswith("Umask:"):
                return int(line.split()[1], 8)
    mask = os.umask(0o077)  # elsewhere it can only be read by setting it
    os.umask(mask)
    return mask


def _io_priority() -> int | None:
    call = _IOPRIO_GET.get(platform.machine())
    if call is None:
        return None
    return int(ctypes.CDLL(None).syscall(call, _IOPRIO_WHO_PROCESS, 0))


def private_folder() -> Path:
    """Return the folder, and make it if need be. Raises OSError if there can be no private one."""
    if sys.platform == "win32":
        raise OSError("there are no Unix sockets here")
    folder = _base_folder() / f"streamgen-{os.getuid()}"
    folder.mkdir(0o700, exist_ok=True)
    found = folder.lstat()
    others_may_enter = found.st_mode & (stat.S_IRWXG | stat.S_IRWXO)
    if not stat.S_ISDIR(found.st_mode) or found.st_uid != os.getuid() or others_may_enter:
        raise OSError(f"{folder} is not this user's alone")
    return folder


def address_of(spec: ModelSpec) -> Path:
    """Return the socket of the process that would run this model as this command would."""
    folder = private_folder()
    identity = {
        "model": [_version_of(str(file)) for file in model_files(Path(spec.path))],
        "settings": sorted(spec.settings.items()),
        "code": [_version_of(file) for file in _own_sources()],
        "python": sys.executable,
        "engines": Path(sysconfig.get_path("platlib")).stat().st_mtime_ns,
        "variables": _variables(),
        "conditions": conditions(),
    }
    return folder / f"{_prefix()}{_digest(identity)[:16]}.sock"


def any_exists() -> bool:
    """Say whether this cache folder has a socket. It is a quick way to rule out any process."""
    try:
        return any(private_folder().glob(f"{_prefix()}*.sock"))
    except OSError:
        return False


def is_ours(address: Path) -> bool:
    """Say whether a socket's path is that of a process of this cache folder."""
    return address.parent == private_folder() and address.name.startswith(_prefix())


def lock() -> AbstractContextManager[object]:
    """Return the lock that is held while a socket is made or removed. It may raise OSError."""
    from filelock import FileLock  # it is slow to import, and most commands never need it

    return FileLock(private_folder() / "sockets.lock", timeout=_LOCK_SECONDS, mode=0o600)


def _base_folder() -> Path:
    for variable in ("XDG_RUNTIME_DIR", "TMPDIR"):
        base = Path(os.environ.get(variable, ""))
        if base.is_absolute() and len(os.fsencode(base)) <= _MAX_BASE_BYTES:
            return base
    return Path("/tmp")


def _prefix() -> str:
    return f"{_digest(cache_dir())[:6]}-"


def _digest(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _variables() -> dict[str, str]:
    names = sorted(name for name in os.environ if name.startswith(_VARIABLE_PREFIXES))
    return {name: os.environ[name] for name in names}


def _version_of(file: str) -> str:
    found = os.stat(file)  # noqa: PTH116 - every command does this for each source file
    return f"{file} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"


def model_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(path.resolve().glob("*"))
    files = [path.resolve()]
    if _FIRST_PART_MARK in path.name:
        stem = path.name.rpartition(_FIRST_PART_MARK)[0]
        files += sorted(part for part in path.parent.iterdir() if part.name.startswith(stem))
    return files


def _own_sources() -> Iterator[str]:
    yield from _sources_under(str(Path(streamers.__file__).parent))
    yield from _sources_under(str(Path(__file__).parents[2]))


def _sources_under(folder: str) -> Iterator[str]:
    for entry in sorted(os.scandir(folder), key=lambda each: each.name):
        if entry.name.endswith(".py"):
            yield entry.path
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources_under(entry.path)
