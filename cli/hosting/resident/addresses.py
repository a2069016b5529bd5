"""Names the sockets at which resident processes listen, in a folder that only this user can open.

A socket's name is a digest of the cache folder, and a digest of all that could make one process
behave unlike another. So a command never uses a process that is wrong for it.
"""

import ctypes
import hashlib
import os
import site
import stat
import sys
from contextlib import AbstractContextManager, suppress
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
        "model": [_version_of(file) for file in model_files(Path(spec.path))],
        "settings": sorted(spec.settings.items()),
        "python": sys.executable,
        "code": _code_versions(),
        "variables": sorted(
            item for item in os.environ.items() if item[0].startswith(_VARIABLE_PREFIXES)
        ),
        "conditions": conditions(),
    }
    return folder / f"{_prefix()}{_digest(identity)[:16]}.sock"


def any_exists() -> bool:
    """Say whether this cache folder has a socket. It is a quick way to rule out any process."""
    try:
        prefix = _prefix()
        return any(file.name.startswith(prefix) for file in private_folder().iterdir())
    except OSError:
        return False


def is_ours(address: Path) -> bool:
    """Say whether a socket's path is that of a process of this cache folder."""
    return address.parent == private_folder() and address.name.startswith(_prefix())


def lock() -> AbstractContextManager[object]:
    """Return the lock that is held while a socket is made or removed. It may raise OSError."""
    from filelock import FileLock  # it is slow to import, and most commands never need it

    return FileLock(private_folder() / "sockets.lock", timeout=_LOCK_SECONDS, mode=0o600)


def log_file() -> Path | None:
    """Return where resident processes log, unless the user has turned that off."""
    return None if os.environ.get("STREAMGEN_NO_LOG") else private_folder() / "resident.log"


def pointing_to_log(message: str) -> str:
    """Add a line to an error message that says where the log is, if there is one."""
    with suppress(OSError):
        if (file := log_file()) and file.exists():
            return f"{message}\nIts log is {file}"
    return message


def model_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(path.resolve().glob("*"))
    files = [path.resolve()]
    if _FIRST_PART_MARK in path.name:
        stem = path.name.rpartition(_FIRST_PART_MARK)[0]
        files += sorted(part for part in path.parent.iterdir() if part.name.startswith(stem))
    return files


def conditions() -> dict[str, object]:
    """Return the priorities, limits and file mode mask that a child of this process would get.

    They can be lowered but never raised again, so a command with other ones needs another process.
    """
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


def _umask() -> int:
    if sys.platform == "linux":
        for line in Path("/proc/self/status").read_text(errors="replace").splitlines():
            if line.startswith("Umask:"):
                return int(line.split()[1], 8)
    mask = os.umask(0o077)  # elsewhere it can only be read by setting it
    os.umask(mask)
    return mask


def _io_priority() -> int | None:
    call = _IOPRIO_GET.get(os.uname().machine)
    if call is None:
        return None
    return int(ctypes.CDLL(None).syscall(call, _IOPRIO_WHO_PROCESS, 0))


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


def _version_of(file: Path) -> tuple[str, int, int, int]:
    found = file.stat()
    return str(file), found.st_size, found.st_mtime_ns, found.st_ctime_ns


def _code_versions() -> dict[str, int]:
    """When the installed packages last changed, which any install shows in their folder's time.

    Only a checkout, which can change without an install, is looked at file by file.
    """
    versions = {}
    for folder in site.getsitepackages():
        with suppress(FileNotFoundError):
            versions[folder] = Path(folder).stat().st_mtime_ns
    for package in (Path(streamers.__file__).parent, Path(__file__).parents[2]):
        if str(package.parent) not in versions:
            versions[str(package)] = _sum_of_change_times(str(package))
    return versions


def _sum_of_change_times(folder: str) -> int:
    total = 0
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            total += entry.stat().st_ctime_ns
        elif entry.is_dir() and entry.name != "__pycache__":
            total += _sum_of_change_times(entry.path)
    return total
