"""Keeps a copy of a Whisper's weights in int8, in the form that the engine in use wants.

CTranslate2 loads its copy five times as fast as it converts the float16 original, and ONNX Runtime
needs graphs. A copy is only a cache: if it is damaged it is made again, and if it can't be stored
the transcript is the same.
"""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from ...errors import StreamersError
from . import store
from .names import MANIFEST
from .store import Entry
from .whisper_weights import is_float16, write_int8

Model = TypeVar("Model")
_GRAPHS_VERSION = 1  # raise it when the graphs' inputs, outputs or numbers change
_GRAPHS = "graphs"  # the `quant` that marks such an entry


def load_as_int8(folder: Path, load: Callable[[Path], Model]) -> Model:
    """Call `load` with CTranslate2's int8 copy of the model in `folder`, or else with `folder`.

    Any error that this raises comes from loading `folder`. A user's own model gets no copy.
    """

    def build(workspace: store.Workspace) -> store.Built:
        write_int8(folder / "model.bin", workspace.out / "model.bin")
        for file in (folder / "config.json", *folder.glob("vocabulary.*")):
            shutil.copyfile(file, workspace.out / file.name)
        return store.Built()

    name = _stored_name(folder)
    if name is None or not is_float16(folder / "model.bin"):
        return load(folder)
    return _load_copy(name, _version(folder), build, load) or load(folder)


def load_as_graphs(folder: Path, load: Callable[[Path], Model]) -> Model:
    """Call `load` with a folder that has the ONNX graphs of the model in `folder`.

    If they can't be stored, they are made for this once. With no room for that, it raises OSError.
    """
    name = _stored_name(folder) or str(folder.absolute())

    def build(workspace: store.Workspace) -> store.Built:
        _remove_outdated_graphs(name)
        _write_graphs(folder, workspace.out)
        return store.Built(quant=_GRAPHS)

    if model := _load_copy(name, f"{_version(folder)} graphs {_GRAPHS_VERSION}", build, load):
        return model
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
        _write_graphs(folder, Path(temporary))
        return load(Path(temporary))


def _write_graphs(folder: Path, out: Path) -> None:
    from .convert.whisper_graphs import convert_to_graphs  # onnx is slow to import

    convert_to_graphs(folder / "model.bin", out)


def _remove_outdated_graphs(name: str) -> None:
    """Those of an earlier state of this model, and those of a user's model that is gone."""
    for entry in store.entries():
        if entry.kind == "int8" and entry.quant == _GRAPHS:
            is_orphan = Path(entry.name).is_absolute() and not Path(entry.name).exists()
            if entry.name == name or is_orphan:
                with suppress(OSError):
                    store.remove(entry)


def _stored_name(folder: Path) -> str | None:
    """What the store calls the model in `folder`, or None if it is a user's own."""
    for entry in store.entries():
        if entry.kind == "whisper" and entry.folder.resolve() == folder.resolve():
            return entry.name
    return None


def _version(folder: Path) -> str:
    return f"{folder.name} {(folder / 'model.bin').stat().st_mtime_ns}"


def _load_copy(
    name: str,
    version: str,
    build: Callable[[store.Workspace], store.Built],
    load: Callable[[Path], Model],
) -> Model | None:
    """Load the copy, which is made now if need be. None if it has no room, or will not load."""
    for _ in range(2):  # the copy that is there, and then a new one
        try:
            copy = store.find(name, "int8", version) or store.obtain(name, "int8", build, version)
        except StreamersError:
            return None
        if not _was_changed(copy):
            with suppress(Exception):  # the engines' errors share no narrower class
                return load(copy.folder)
        with suppress(OSError):
            store.remove(copy)
    return None


def _was_changed(copy: Entry) -> bool:
    """Whether a file was written after the manifest. Changed weights could load, and be wrong."""
    try:
        finished = (copy.folder / MANIFEST).stat().st_mtime_ns
        return any((copy.folder / file).stat().st_mtime_ns > finished for file in copy.files)
    except OSError:
        return True
