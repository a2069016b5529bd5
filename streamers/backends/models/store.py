"""Keeps downloaded and converted models in the cache folder, and says where the other caches are.

An entry is built in a work folder under a lock, then moved into place with its manifest last, so it
is there whole or not at all. The manifest lists the files that we made, and no others are deleted.
"""

import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ...errors import StreamersError
from .migration import with_files_listed
from .names import MANIFEST

FORMAT = 1

Kind = Literal[
    "chat", "embedding", "whisper", "parakeet", "int8", "tokenizer", "template", "speakers",
    "unknown", "damaged",
]  # fmt: skip
"""What an entry holds. One of a later format is `unknown`, and one that isn't whole `damaged`."""
SPEECH_KINDS: tuple[Kind, ...] = ("whisper", "parakeet")
MODEL_KINDS: tuple[Kind, ...] = ("chat", "embedding", *SPEECH_KINDS)

_WORK_PREFIX = ".work-"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
"""The ways in which a file system says that it has no locks."""
_WEIGHTS_ENDINGS = (".part", ".gguf", ".safetensors", ".bin", ".onnx")
_PROGRESS_FILE = re.compile(r"[0-9a-f]{24}\.(heard|said|lock)")


@dataclass(frozen=True)
class Entry:
    """One stored model or tokenizer, as its manifest describes it."""

    name: str
    kind: Kind
    folder: Path
    file: str = ""
    """The model's file within the folder. It is empty if the folder is the model."""
    quant: str = ""
    files: Sequence[str] = ()
    """The files that we put in the folder."""
    has_users_files: bool = False
    """Whether the folder may have the only copy of a file that is not ours."""
    format: int = FORMAT

    @property
    def path(self) -> Path:
        """What an engine is to load."""
        return self.folder / self.file


def write_manifest(entry: Entry, folder: Path) -> None:
    """Describe `entry`, whose files are in `folder` for now."""
    fields = {
        "format": FORMAT,
        "name": entry.name,
        "kind": entry.kind,
        "file": entry.file,
        "quant": entry.quant,
        "files": entry.files,
        "sizes": {file: _size(folder / file) for file in entry.files},
    }
    (folder / MANIFEST).write_text(json.dumps(fields))


def _read_manifest(folder: Path) -> Entry | None:
    """The entry in `folder`, or None if the folder is not ours."""
    if not (folder / MANIFEST).exists():
        return None
    name = folder.name
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if "name" in fields:
            name = str(fields["name"])
        if fields["format"] > FORMAT:
            return Entry(name, "unknown", folder, format=fields["format"])
        fields = with_files_listed(fields, folder)
        entry = Entry(
            name=fields["name"],
            kind=fields["kind"],
            folder=folder,
            file=fields["file"],
            quant=fields["quant"],
            files=fields["files"],
            has_users_files=fields.get("has_users_files", False),
        )
        sizes = fields.get("sizes", {})
        if entry.path.exists() and all(_size(folder / file) == sizes[file] for file in sizes):
            return entry
        return replace(entry, kind="damaged")
    except (OSError, ValueError, KeyError, TypeError):
        return Entry(kind="damaged", folder=folder, **with_files_listed({"name": name}, folder))


def _size(file: Path) -> int | None:
    return file.stat().st_size if file.exists() else None


@dataclass(frozen=True)
class Workspace:
    """The two folders in which an entry is built."""

    scratch: Path
    """For downloads. It outlives a build that is interrupted or fails."""
    out: Path
    """It starts empty, and whatever is put here becomes the entry."""


@dataclass(frozen=True)
class Built:
    """What a build made, for the manifest."""

    file: str = ""
    """The model's file. It is empty if the folder as a whole is the model."""
    quant: str = ""


class ModelProgress:
    """Receives reports of slow work on a model. Override the methods that you want to show."""

    def on_download(self, name: str, size: int) -> None:
        """A model's weights, of `size` bytes, are about to be fetched."""

    def on_step(self, label: str, done: int = 0, total: int | None = None) -> None:
        """Work is going on. `done` and `total` are bytes. Another thread may call this."""


def cache_dir() -> Path:
    """The folder that everything is stored under."""
    if chosen := os.environ.get("STREAMGEN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("streamgen", appauthor=False)


def prompts_dir() -> Path:
    return cache_dir() / "prompts/v1"


def progress_dir() -> Path:
    return cache_dir() / "progress/v1"


def progress_files() -> list[Path]:
    """The files of unfinished transcriptions."""
    return [file for file in progress_dir().glob("*") if _PROGRESS_FILE.fullmatch(file.name)]


def find(name: str, kind: Kind, version: str = "") -> Entry | None:
    """The entry, if it is stored whole. `version` tells apart the states of a local checkpoint."""
    return _usable_entry(_folder(name, kind, version))


def entries() -> list[Entry]:
    """Every entry, including those that are damaged or of a later format."""
    found = map(_read_manifest, sorted(_models_dir().glob("[!.]*")))
    return [entry for entry in found if entry]


def unfinished() -> list[Path]:
    """The work folders of downloads and conversions that were stopped, or are under way."""
    return sorted(_models_dir().glob(f"{_WORK_PREFIX}*"))


def obtain(
    name: str,
    kind: Kind,
    build: Callable[[Workspace], Built],
    version: str = "",
    on_wait: Callable[[], None] | None = None,
) -> Entry:
    """The entry, which is built now if need be.

    If another process is already building it, this calls `on_wait` and waits for that one.
    """
    folder = _folder(name, kind, version)
    try:
        with _locked(folder, on_wait) as has_lock:
            if entry := _usable_entry(folder):
                return entry
            with _workspace(folder, has_lock) as workspace:
                built = build(workspace)
                files = sorted(file.name for file in workspace.out.iterdir())
                entry = Entry(name, kind, folder, built.file, built.quant, files)
                write_manifest(entry, workspace.out)
                _move_into_place([*files, MANIFEST], workspace.out, folder)
                return entry
    except OSError as error:
        raise StreamersError(
            f"can't store {name} in {folder.parent}: {error.strerror or error}.\n"
            "Free some space, or set STREAMGEN_CACHE_DIR to another folder."
        ) from error


def remove(entry: Entry) -> None:
    """Delete the files that we made for `entry`, and its folder if that is then empty."""
    _check_format(entry)
    if entry.has_users_files:
        raise StreamersError(
            f"{entry.folder} may hold your only copy of files from beside {entry.name}.\n"
            "An earlier version moved them. Take back what you need, then delete that folder."
        )
    with _locked(entry.folder):
        # The manifest goes first, so that half an entry is never taken for a whole one.
        for name in (MANIFEST, *entry.files):
            (entry.folder / Path(name).name).unlink(missing_ok=True)
        with suppress(OSError):  # the user has put something there
            entry.folder.rmdir()


def remove_unfinished() -> None:
    for work in unfinished():
        entry_folder = work.with_name(work.name.removeprefix(_WORK_PREFIX))
        with _locked(entry_folder):
            shutil.rmtree(work, ignore_errors=True)


def _models_dir() -> Path:
    return cache_dir() / "models"


def _folder(name: str, kind: Kind, version: str) -> Path:
    """Where an entry belongs. The label is for people, and the digest makes it unique."""
    label = re.sub(r"[^A-Za-z0-9.]+", "-", name)[-60:].strip("-.")
    digest = hashlib.sha256(os.fsencode(f"{name}\0{version}")).hexdigest()[:12]
    return _models_dir() / f"{kind}-{label}-{digest}"


def _usable_entry(folder: Path) -> Entry | None:
    entry = _read_manifest(folder)
    if entry is None or entry.kind == "damaged":
        return None
    _check_format(entry)
    return entry


def _check_format(entry: Entry) -> None:
    if entry.format > FORMAT:
        raise StreamersError(
            f"{entry.folder} has format {entry.format}, and this version reads up to {FORMAT}.\n"
            "Upgrade streamgen, or set STREAMGEN_CACHE_DIR to another folder."
        )


@contextmanager
def _workspace(folder: Path, has_lock: bool) -> Iterator[Workspace]:
    """It is deleted afterwards, but for the downloads of a build that did not finish."""
    name = _WORK_PREFIX + folder.name
    if not has_lock:  # another process may be building the same entry
        name += f"-{os.urandom(4).hex()}"
    work = folder.with_name(name)
    workspace = Workspace(scratch=work / "scratch", out=work / "out")
    shutil.rmtree(workspace.out, ignore_errors=True)
    workspace.out.mkdir(parents=True)
    workspace.scratch.mkdir(exist_ok=True)
    try:
        yield workspace
    except Exception:
        shutil.rmtree(
            workspace.out if _has_weights(workspace.scratch) else work, ignore_errors=True
        )
        raise
    shutil.rmtree(work, ignore_errors=True)


def _has_weights(scratch: Path) -> bool:
    """Whether any were downloaded. A model's small files are not worth keeping alone."""
    files = [file for file in scratch.rglob("*") if file.suffix in _WEIGHTS_ENDINGS]
    return any(not file.is_symlink() and file.stat().st_size for file in files)


def _move_into_place(files: list[str], source: Path, target: Path) -> None:
    """Move the files in order, each once it is safely on the disk."""
    target.mkdir(exist_ok=True)
    for name in files:
        file = source / name
        if not file.is_symlink():  # a link leads to a file that is not ours to open for writing
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())
        file.replace(target / name)


@contextmanager
def _locked(folder: Path, on_wait: Callable[[], None] | None = None) -> Iterator[bool]:
    """Hold an entry's lock. This gives False, and goes on, where the file system has no locks."""
    from filelock import FileLock, Timeout

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".lock-{folder.name}"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        if on_wait:
            on_wait()
        lock.acquire()
    except NotImplementedError:
        pass
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    try:
        yield lock.is_locked
    finally:
        lock.release()
