"""The folder of downloaded and converted models.

An entry is built in a work folder under a lock and then renamed into place, so it is there whole
or not at all. Its manifest carries the format version and marks it as ours.
"""

import hashlib
import json
import os
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...errors import StreamersError

FORMAT = 1
MANIFEST = "streamgen.json"
Kind = Literal["chat", "whisper", "tokenizer"]


@dataclass(frozen=True)
class Entry:
    name: str
    kind: Kind
    folder: Path
    file: str = ""
    """The model within the folder. Empty if the folder is the model."""
    quant: str = ""

    @property
    def path(self) -> Path:
        return self.folder / self.file


def cache_dir() -> Path:
    if chosen := os.environ.get("STREAMGEN_CACHE_DIR"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_cache_path("streamgen", appauthor=False)


def prompts_dir() -> Path:
    return cache_dir() / "prompts"


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def find(name: str, kind: Kind, version: str = "") -> Entry | None:
    """The stored entry. `version` tells apart the states of a local checkpoint."""
    return _read(_folder(name, kind, version))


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
    work = folder.with_name(f".work-{folder.name}")
    try:
        with _locked(folder, on_wait):
            if entry := _read(folder):
                return entry
            # The scratch folder outlives an interruption, so that finished downloads count.
            scratch, out = work / "scratch", work / "out"
            shutil.rmtree(out, ignore_errors=True)
            out.mkdir(parents=True)
            scratch.mkdir(exist_ok=True)
            try:
                file, quant = build(scratch, out)
                fields = {"name": name, "kind": kind, "file": file, "quant": quant}
                (out / MANIFEST).write_text(json.dumps({"format": FORMAT, **fields}))
                _sync(out)
                shutil.rmtree(folder, ignore_errors=True)  # what is left of a damaged entry
                out.rename(folder)
            except Exception:
                shutil.rmtree(work, ignore_errors=True)
                raise
            shutil.rmtree(work, ignore_errors=True)
            return Entry(name, kind, folder, file, quant)
    except OSError as error:
        raise StreamersError(
            f"can't store {name} in {folder.parent}: {error.strerror or error}.\n"
            "Free some space, or set STREAMGEN_CACHE_DIR to another folder."
        ) from error


def remove(folder: Path) -> None:
    """Delete an entry or a work folder, once no run is building it."""
    with _locked(folder.with_name(folder.name.removeprefix(".work-")), lambda: None):
        (folder / MANIFEST).unlink(missing_ok=True)  # first, so that half an entry is none
        if folder.exists():
            shutil.rmtree(folder)


def _folder(name: str, kind: Kind, version: str) -> Path:
    digest = hashlib.sha256(os.fsencode(f"{name}\0{version}")).hexdigest()[:12]
    label = re.sub(r"[^A-Za-z0-9.]+", "-", name)[-60:].strip("-.")
    return cache_dir() / "models" / f"{kind}-{label}-{digest}"


def _read(folder: Path) -> Entry | None:
    try:
        fields = json.loads((folder / MANIFEST).read_bytes())
        if fields["format"] > FORMAT:
            raise StreamersError(
                f"{folder} has format {fields['format']}, and this version reads up to {FORMAT}.\n"
                "Upgrade streamgen, or set STREAMGEN_CACHE_DIR to another folder."
            )
        entry = Entry(fields["name"], fields["kind"], folder, fields["file"], fields["quant"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
    return entry if entry.path.exists() else None


@contextmanager
def _locked(folder: Path, on_wait: Callable[[], None]) -> Iterator[None]:
    from filelock import FileLock, Timeout

    folder.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(folder.with_name(f".lock-{folder.name}"))
    try:
        lock.acquire(timeout=0)
    except Timeout:
        on_wait()
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _sync(folder: Path) -> None:
    for file in folder.rglob("*"):
        if file.is_file():
            with file.open("r+b") as opened:
                os.fsync(opened.fileno())
