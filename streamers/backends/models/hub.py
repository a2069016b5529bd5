"""Gives a model's files from a repo on the Hugging Face hub, or from a folder that has them."""

import math
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path, PureWindowsPath
from typing import Any, Literal, NamedTuple

from huggingface_hub import hf_hub_url
from huggingface_hub.errors import OfflineModeIsEnabled

from ...errors import StreamersError
from . import downloads
from .checkpoint import MODULES, read_json
from .hub_cache import cached_checkpoint, cached_with, snapshot
from .names import (
    GGUF_SETTINGS_BYTES,
    POOLING_KEY,
    WHISPER_REPOS,
    ModelName,
    models_among,
    not_stored,
    pick_gguf,
)
from .store import ModelProgress

_KEPT = "The parts that have arrived are kept."
_LOG_IN = "set HF_TOKEN to a token from https://huggingface.co/settings/tokens"

_COMMIT_FILE = ".commit"
"""In the work folder, it says which commit the files there come from."""
_REPORT_SECONDS = 0.05


class RefusedError(StreamersError):
    """The hub does not have what was asked for, or will not give it."""


def _explain(error: Exception, repo: str, revision: str) -> StreamersError:
    if isinstance(error, downloads.WrongHash):
        return StreamersError(
            f"can't download {repo}: {error}.\n"
            "That copy was deleted. Run this again, and check any proxy or mirror if it recurs."
        )
    status = downloads.status_of(error)
    if status in (401, 403, 404):
        return RefusedError(_refusal(downloads.reply_of(error), repo, revision))
    if status == 429:
        seconds = downloads.wait_asked_by(error)
        when = f"in {math.ceil(seconds / 60)} min" if seconds else "later"
        return StreamersError(
            f"can't download {repo}: the hub has had too many requests from you (HTTP 429).\n"
            f"Run this again {when}. With HF_TOKEN set, it allows more. {_KEPT}"
        )
    reason = str(error).strip().partition("\n")[0] or type(error).__name__
    return StreamersError(
        f"can't download {repo}: {reason}\nCheck the network, then run this again. {_KEPT}"
    )


def _refusal(reply: Any, repo: str, revision: str) -> str:
    """The status alone says little: with no token, a gated repo and a missing one both give 401."""
    status = reply.status_code
    code = reply.headers.get("X-Error-Code")
    has_token = "Authorization" in reply.request.headers
    if status == 401 and has_token and code != "RepoNotFound":
        return (
            f"the hub does not accept your token, so {repo} can't be fetched (HTTP 401).\n"
            f"It may have expired. Unset it or run `hf auth logout`, or {_LOG_IN}"
        )
    if code == "GatedRepo":
        then = "check that your token may read gated repos." if has_token else _LOG_IN
        return f"{repo} is gated.\nAsk for access at https://huggingface.co/{repo}, then {then}"
    if code == "RevisionNotFound":
        return f"{repo} has no branch, tag or commit {revision!r}. Check the revision."
    is_about_repo = "/api/models/" in reply.request.url.path
    if code == "RepoNotFound" or (is_about_repo and status != 403):
        private = "your token must be allowed to read it." if has_token else _LOG_IN
        return f"the hub has no model {repo!r}.\nCheck the name. If the repo is private, {private}"
    message = reply.headers.get("X-Error-Message") or reply.reason_phrase
    return (
        f"can't download {repo}: {reply.request.url.host} says {message!r} (HTTP {status}).\n"
        f"Check your access to the repo, then run this again. {_KEPT}"
    )


class DownloadSize(NamedTuple):
    """The bytes of some files, and those of them that have yet to be downloaded."""

    whole: int
    missing: int


class Repo:
    """One revision of a repo. `files` lists what it has, and they are fetched into `folder`."""

    def __init__(self, name: str, revision: str, folder: Path, progress: ModelProgress) -> None:
        self.name = name
        self.folder = folder
        self._revision = revision or "main"
        self._progress = progress
        self._commit: str | None = None
        self._infos: dict[str, downloads.FileInfo] = {}
        progress.on_step(f"Looking up {name}")
        with self._explained():
            info = downloads.repo_info(name, revision)
            self._listed_commit: str = info.get("sha") or ""
            self.files: list[str] = [each["rfilename"] for each in info.get("siblings") or []]

    def pin(self, file: str, sha256: str) -> None:
        """Accept `file` only with this hash, whatever the hub says of it."""
        with self._explained():
            self._infos[file] = replace(self._info(file), hash=sha256)

    def measure(self, files: list[str]) -> DownloadSize:
        with self._explained():
            infos = self._to_download(files)
        linked = sum((self.folder / file).stat().st_size for file in files if file not in infos)
        sizes = {self.folder / file: info.size or 0 for file, info in infos.items()}
        missing = sum(max(0, size - _bytes_so_far(path)) for path, size in sizes.items())
        return DownloadSize(linked + sum(sizes.values()), missing)

    def fetch(self, files: list[str], announce: bool = False) -> None:
        """Put `files` in the folder. With `announce`, say first how much is to be downloaded."""
        with self._explained():
            infos = self._to_download(files)
            total = sum(info.size or 0 for info in infos.values())
            if announce and infos:
                self._progress.on_download(self.name, total)
            meter = _Meter(self._progress, self.name, total if announce else None)
            for file, info in infos.items():
                downloads.download(self._url(file), info, self.folder / file, meter.on_bytes)
                meter.finish_file(info.size or 0)

    def deliver(self, files: list[str], out: Path, announce: bool = False) -> None:
        """Fetch `files`, and move them into `out`."""
        self.fetch(files, announce)
        for file in files:
            (self.folder / file).rename(out / Path(file).name)

    def head(self, file: str, size: int) -> bytes:
        """The first `size` bytes of a file."""
        meter = _Meter(self._progress, self.name, size)
        with self._explained():
            return downloads.read_start(self._url(file), size, meter.on_bytes)

    def _to_download(self, files: list[str]) -> dict[str, downloads.FileInfo]:
        for file in files:
            _check_stays_inside(file, self.name)
        return {file: self._info(file) for file in files if not self._link_from_hub_cache(file)}

    def _info(self, file: str) -> downloads.FileInfo:
        if file not in self._infos:
            self._infos[file] = downloads.file_info(self._url(file))
        return self._infos[file]

    def _link_from_hub_cache(self, file: str) -> bool:
        """Link to the file if Hugging Face's own cache has it, so that it is not stored twice."""
        link = self.folder / file
        if link.is_symlink():  # from an earlier try, perhaps to another commit's file
            link.unlink()
        cached = snapshot(self.name, self._listed_commit)
        if cached and (cached / file).is_file() and not link.exists():
            with suppress(OSError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to((cached / file).resolve())
        return link.is_symlink()

    def _url(self, file: str) -> str:
        """All files come from the first one's commit. A mirror may list one that it can't serve."""
        if self._commit is None:
            first = downloads.file_info(hf_hub_url(self.name, file, revision=self._revision))
            self._commit = first.commit or self._revision
            self._drop_other_commits(first.commit or self._listed_commit)
        return hf_hub_url(self.name, file, revision=self._commit)

    def _drop_other_commits(self, commit: str) -> None:
        """What an earlier run downloaded from another commit is kept only if a hash can check it.

        Most commits change a repo's README, and leave its weights as they were.
        """
        record = self.folder / _COMMIT_FILE
        if record.exists() and record.read_text() == commit:
            return
        for path in list(self.folder.rglob("*")):
            if path.is_file() and not path.is_symlink():
                file = path.relative_to(self.folder).as_posix().removesuffix(".part")
                if not (file in self.files and self._info(file).hash):
                    path.unlink()
        record.write_text(commit)

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turn a failed request into an error that says what to do."""
        try:
            yield
        except OfflineModeIsEnabled as error:
            raise not_stored(self.name) from error
        except Exception as error:  # the HTTP client's own errors share no base with the hub's
            if isinstance(error, StreamersError) or downloads.is_disk_error(error):
                raise  # the store explains a disk's error
            raise _explain(error, self.name, self._revision) from error


class _Meter:
    """Reports the bytes of several files as one count, at most 20 times a second."""

    def __init__(self, progress: ModelProgress, repo: str, total: int | None) -> None:
        self._progress = progress
        self._label = f"Downloading {repo}"
        self._total = total or None
        self._finished = 0
        self._next_report = 0.0

    def on_bytes(self, of_this_file: int) -> None:
        if time.monotonic() >= self._next_report:
            self._next_report = time.monotonic() + _REPORT_SECONDS
            self._progress.on_step(self._label, self._finished + of_this_file, self._total)

    def finish_file(self, size: int) -> None:
        self._finished += size
        self._progress.on_step(self._label, self._finished, self._total)


def _bytes_so_far(target: Path) -> int:
    return sum(file.stat().st_size for file in (target, downloads.part_of(target)) if file.exists())


def _check_stays_inside(file: str, repo: str) -> None:
    path = PureWindowsPath(file)  # which takes both kinds of slash
    if path.anchor or ".." in path.parts:
        raise StreamersError(f"{repo} names the file {file!r}, which is outside the repo.")


class _LocalFolder:
    """A checkpoint that is on disk already: the user's, or one in Hugging Face's cache."""

    def __init__(self, path: Path) -> None:
        self.folder = path.parent if path.suffix == ".safetensors" else path
        self.files = [file.name for file in self.folder.glob("*")] if self.folder.is_dir() else []

    def fetch(self, files: list[str]) -> None:
        """There is nothing to do."""


ModelFiles = Repo | _LocalFolder
"""It lists its `files`, and `fetch` makes some of them readable in `folder`.

Only a `Repo`'s files may be moved, since only those are our own downloads.
"""


def open_source(name: ModelName, scratch: Path, progress: ModelProgress) -> ModelFiles:
    """The source of the files that `name` stands for. Any downloads go into `scratch`."""
    if isinstance(name.place, Path):
        return _LocalFolder(name.place)
    if not name.file and (cached := cached_checkpoint(name)):
        return _LocalFolder(cached)
    return Repo(name.place, name.revision, scratch, progress)


def read_config(source: ModelFiles) -> dict[str, Any]:
    """The source's config.json, or an empty one if it has none."""
    if "config.json" not in source.files:
        return {}
    source.fetch(["config.json"])
    return read_json(source.folder / "config.json")


def kind_of(name: ModelName) -> Literal["whisper", "embedding", "chat"]:
    """What sort of model `name` is. This fetches config.json or a GGUF's settings at most."""
    if name.place in WHISPER_REPOS.values() or cached_with(name, "model.bin"):
        return "whisper"
    with tempfile.TemporaryDirectory() as scratch:
        source = open_source(name, Path(scratch), ModelProgress())
        if "model.bin" in source.files:
            return "whisper"
        if isinstance(source, Repo) and (name.file or models_among(source.files)):
            settings = source.head(pick_gguf(name, source.files).first_part, GGUF_SETTINGS_BYTES)
            return "embedding" if POOLING_KEY in settings else "chat"
        architecture = read_config(source).get("model_type")
        if architecture == "whisper":
            return "whisper"
        return "embedding" if architecture == "bert" or MODULES in source.files else "chat"
