"""The folder of downloaded and converted models.

An entry is built in a work folder under a lock, then moved into place with its manifest last, so it
is there whole or not at all. The manifest lists the files that we made, and no others are deleted.
"""

import errno
import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from ...errors import StreamersError

FORMAT = 1
MANIFEST = "streamgen.json"
Kind = Literal["chat", "whisper", "int8", "tokenizer", "template", "speakers", "unknown", "damaged"]
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)
"""How a file system says that it has none."""
_OUR_FILE = re.compile(r"model\.(gguf|bin|onnx)|(\w+_)?config\.json|(tokenizer|vocabulary)\.\w+")
_PROMPT_FILE = re.compile(r"[0-9a-f]{24}-[0-9a-f]{8}\.state|tmp\w{8}\.part")


class Unfinished(StreamersError):
    """A build failed in a way that the next one can go on from."""


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Kind
    folder: Path
    file: str = ""
    """The model within the folder. Empty if the folder is the model."""
    quant: str = ""
    files: list[str] | None = None
    """What we put in the folder. The first release did not say."""
    format: int = FORMAT

    @property
    def path(self) -> Path:
        return self.folder / self.file


def cache_dir() -> Path:
    if chosen := os.environ.get("STREAMGEN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("streamgen", appauthor=False)


def prompts_dir() -> Path:
    return cache_dir() / "prompts/v1"


def prompt_files() -> list[Path]:
    return [file for file in prompts_dir().glob("*") if _PROMPT_FILE.fullmatch(file.name)]


def progress_dir() -> Path:
    return cache_dir() / "progress/v1"


def progress_files() -> list[Path]:
    return [
        file
        for file in progress_dir().glob("*")
        if re.fullmatch(r"[0-9a-f]{24}\.(heard|said)", file.name)
    ]


def find(name: str, kind: Kind, version: str = "") -> Entry | None:
    """The stored entry. `version` tells apart the states of a local checkpoint."""
    return _readable(_read(_folder(name, kind, version)))


def entries() -> list[Entry]:
    folders = sorted((cache_dir() / "models").glob("[!.]*"))
    return [entry for folder in folders if (entry := _read(folder))]


def unfinished() -> list[Path]:
    """The work folders of downloads and conversions that were stopped, or are under way."""
    return sorted((cache_dir() / "models").glob(".work-*"))


def obtain(
    name: str,
    kind: Kind,
    build: Callable[[Path, Path], tuple[str, str]],
    on_wait: Callable[[], None],
    version: str = "",
) -> Entry:
    """The entry, built if need be by `build(scratch, out)`, which returns its file and quant."""
    folder = _folder(name, kind, version)
    try:
        with _locked(folder, on_wait) as alone:
            if entry := _readable(_read(folder)):
                return entry
            # The scratch folder outlives an interruption, so that finished downloads count.
            work = folder.with_name(
                f".work-{folder.name}" + f"-{os.urandom(4).hex()}" * (not alone)
            )
            scratch, out = work / "scratch", work / "out"
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir(parents=True)
            scratch.mkdir(exist_ok=True)
            try:
                file, quant = build(scratch, out)
                files = sorted(each.name for each in out.iterdir())
                fields = {"name": name, "kind": kind, "file": file, "quant": quant, "files": files}
                sizes = {each: _size(out / each) for each in files}
                (out / MANIFEST).write_text(
                    json.dumps({"format": FORMAT, **fields, "sizes": sizes})
                )
                folder.mkdir(exist_ok=True)
                for each in (*files, MANIFEST):
                    if not (out / each).is_symlink():
                        with (out / each).open("r+b") as opened:
                            os.fsync(opened.fileno())
                    (out / each).replace(folder / each)
            except Exception as error:
                if not (isinstance(error, Unfinished) and any(scratch.iterdir())):
                    shutil.rmtree(work, ignore_errors=True)
                raise
            shutil.rmtree(work, ignore_errors=True)
            return Entry(name, kind, folder, file, quant, files)
    except OSError as error:
        raise StreamersError(
            f"can't store {name} in {folder.parent}: {error.strerror or error}.\n"
            "Free some space, or set STREAMGEN_CACHE_DIR to another folder."
        ) from error


def remove(entry: Entry) -> None:
    _readable(entry)
    if entry.files is None and entry.name.partition(".safetensors")[1]:
        raise StreamersError(
            f"{entry.folder} may hold your only copy of files from beside {entry.name}.\n"
            "An earlier version moved them. Take back what you need, then delete that folder."
        )
    with _locked(entry.folder):
        found = [file.name for file in entry.folder.iterdir()]
        # Without a list, only files with the names that we give are taken for ours.
        unlisted = filter(_OUR_FILE.fullmatch, found) if entry.kind == "damaged" else found
        names = entry.files or list(unlisted)
        for name in (MANIFEST, *names):  # the manifest first, so that half an entry is none
            (entry.folder / Path(name).name).unlink(missing_ok=True)
        with suppress(OSError):  # the user has put something there
            entry.folder.rmdir()


def remove_unfinished() -> None:
    for work in unfinished():
        with _locked(work.with_name(work.name.removeprefix(".work-"))):
            shutil.rmtree(work, ignore_errors=True)


def _folder(name: str, kind: Kind, version: str) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{name}\0{version}")).hexdigest()[:12]
    label = re.sub(r"[^A-Za-z0-9.]+", "-", name)[-60:].strip("-.")
    return cache_dir() / "models" / f"{kind}-{label}-{digest}"


def _read(folder: Path) -> Entry | None:
    """None for a folder that is not ours. One of ours that is not whole is `damaged`."""
    if not (folder / MANIFEST).exists():
        return None
    name = folder.name
    with suppress(OSError, ValueError, KeyError, TypeError):
        fields = json.loads((folder / MANIFEST).read_bytes())
        name = str(fields["name"]) if "name" in fields else name
        if fields["format"] > FORMAT:
            return Entry(name, "unknown", folder, format=fields["format"])
        known = {key: fields[key] for key in ("name", "kind", "file", "quant")}
        entry = Entry(folder=folder, files=fields.get("files"), **known)
        sizes = fields.get("sizes", {}).items()
        whole = entry.path.exists() and all(_size(folder / file) == size for file, size in sizes)
        return entry if whole else replace(entry, kind="damaged")
    return Entry(name, "damaged", folder)


def _size(file: Path) -> int | None:
    return file.stat().st_size if file.exists() else None


def _readable(entry: Entry | None) -> Entry | None:
    if entry and entry.format > FORMAT:
        raise StreamersError(
            f"{entry.folder} has format {entry.format}, and this version reads up to {FORMAT}.\n"
            "Upgrade streamgen, or set STREAMGEN_CACHE_DIR to another folder."
        )
    return entry if entry and entry.kind != "damaged" else None


@contextmanager
def _locked(folder: Path, on_wait: Callable[[], None] = lambda: None) -> Iterator[bool]:
    """Gives False where the file system has no locks."""
    from filelock import FileLock, Timeout

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".lock-{folder.name}"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        on_wait()
        lock.acquire()
    except (OSError, NotImplementedError) as error:
        if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
            raise
    try:
        yield lock.is_locked
    finally:
        lock.release()
