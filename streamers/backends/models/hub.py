"""Reading a repo on the Hugging Face hub."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import LocalEntryNotFoundError, OfflineModeIsEnabled
from tqdm import tqdm

from ...background import in_background
from ...errors import StreamersError
from .hub_cache import snapshot
from .names import not_stored
from .progress import ModelProgress
from .store import Unfinished

_ANSWER_SECONDS = 30


class Repo:
    """One revision of a repo. Its files are fetched into `folder`."""

    def __init__(self, name: str, revision: str, folder: Path, progress: ModelProgress) -> None:
        self.name = name
        self.folder = folder
        self._progress = progress
        progress.on_step(f"Looking up {name}")
        with self._explained():
            info = hub.model_info(name, revision=revision or None, timeout=_ANSWER_SECONDS)
        self._revision, self._listed = revision or None, info.sha
        self._commit: str | None = None
        self.files = [sibling.rfilename for sibling in info.siblings or []]

    def fetch(self, files: list[str], announce: bool = False) -> None:
        files = [file for file in files if not self._link_cached(file)]
        announce = announce and bool(files)
        with self._explained():
            sizes = [self._size(file) if announce else 0 for file in files]
            if announce:
                self._progress.on_download(self.name, sum(sizes))
            for index, file in enumerate(files):
                self._download(file, sum(sizes[:index]), sum(sizes))

    def deliver(self, files: list[str], out: Path, announce: bool = False) -> None:
        self.fetch(files, announce)
        for file in files:
            (self.folder / file).rename(out / Path(file).name)

    def head(self, file: str, size: int) -> bytes:
        """The first `size` bytes of a file."""
        headers = {**hub.utils.build_hf_headers(), "Range": f"bytes=0-{size - 1}"}  # type: ignore[attr-defined]
        data = bytearray()
        with (
            self._explained(),
            hub.get_session().stream("GET", self._url(file), headers=headers) as reply,
        ):
            hub.hf_raise_for_status(reply)
            for block in reply.iter_bytes():
                data += block
                self._progress.on_step(f"Downloading {self.name}", len(data), size)
                if len(data) >= size:
                    break
        return bytes(data)

    def _link_cached(self, file: str) -> bool:
        """A file that the hub's own cache has is not fetched or stored again."""
        cached, link = snapshot(self.name, self._listed or ""), self.folder / file
        if link.is_symlink():  # from an earlier try. A download must not write through it
            link.unlink()
        if cached and (cached / file).is_file() and not link.exists():
            with suppress(OSError):
                link.parent.mkdir(parents=True, exist_ok=True)
                link.symlink_to((cached / file).resolve())
        return link.is_symlink()

    def _pinned(self, file: str) -> str | None:
        """All files come from the first one's commit. A mirror may list one that it can't serve."""
        if self._commit is None:
            url = hub.hf_hub_url(self.name, file, revision=self._revision)
            self._commit = hub.get_hf_file_metadata(url, timeout=_ANSWER_SECONDS).commit_hash
        return self._commit or self._revision

    def _url(self, file: str) -> str:
        return hub.hf_hub_url(self.name, file, revision=self._pinned(file))

    def _size(self, file: str) -> int:
        return hub.get_hf_file_metadata(self._url(file), timeout=_ANSWER_SECONDS).size or 0

    def _download(self, file: str, before: int, total: int) -> None:
        label, progress = f"Downloading {self.name}", self._progress

        class Bar(tqdm):  # type: ignore[misc]
            def __init__(self, *args: Any, **options: Any) -> None:
                super().__init__(file=io.StringIO(), disable=True)
                self.done = options.get("initial", 0)

            def update(self, n: int = 1) -> None:
                self.done += n
                progress.on_step(label, before + self.done, total or None)

        in_background(
            lambda: hub.hf_hub_download(
                self.name, file, revision=self._pinned(file), local_dir=self.folder, tqdm_class=Bar
            )
        ).result()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OfflineModeIsEnabled as error:
            raise not_stored(self.name) from error
        except Exception as error:  # the HTTP client's own errors share no base with the hub's
            cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) else error
            status = getattr(getattr(cause, "response", None), "status_code", None)
            if status in (401, 403, 404):
                raise StreamersError(
                    f"the hub has no model {self.name!r} that you may read (HTTP {status}).\n"
                    "Check the name and revision. For a gated or private repo, set HF_TOKEN."
                ) from error
            if (
                isinstance(error, OSError)
                and error.errno
                and not isinstance(error, ConnectionError)
            ):
                raise  # the disk, which the store explains
            reason = str(cause or error).strip().partition("\n")[0] or type(error).__name__
            raise Unfinished(
                f"can't download {self.name}: {reason}\n"
                "Check the network, then run this again. Finished files are kept."
            ) from error
