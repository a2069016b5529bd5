"""Keeps the model's state after long prompts on disk, so that a later run need not read them again.

An entry is `prompts/v1/KEY-CRC-TAG.state`: llama.cpp's own state file, which starts with its
tokens. KEY stands for the model and settings, and CRC is the file's checksum. TAG, which may be
missing, stands for the conversation. Entries appear by rename and never change. Whatever goes wrong
here costs time only.

What a chat template puts before any question, its opening, has an entry of its own. A template may
write today's date there, and then nothing that was stored on an earlier day is of use.
"""

import hashlib
import logging
import os
import time
import zlib
from collections.abc import Iterable, Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from pathlib import Path

from ...atomic import replacing
from ...interrupt import in_background
from ..models.store import prompts_dir
from ..models.stored_prompts import Origin, make_prompts_dir, prompt_files
from . import native

MIN_TOKENS = 256
"""Fewer new tokens than this are read again about as fast as they are stored and restored."""
MAX_BYTES = 4 << 30
OPENING_TAG = "0000"
_MIN_OPENING_TOKENS = 32
_MIN_SPARED_TOKENS = 16  # by a conversation or an opening, which are sure to be asked for again
_LOADED_PER_READ = 30  # tokens that load in the time that one is read
_ABANDONED_SECONDS = 3600
_BLOCK_BYTES = 1 << 18
_KEY_DIGITS = 24

log = logging.getLogger(__name__)


def shared_length(first: list[int], second: list[int]) -> int:
    """Return the length of the two lists' common prefix."""
    low, high = 0, min(len(first), len(second))
    while low < high:  # comparing slices is far faster than a loop over tokens
        middle = (low + high + 1) // 2
        if first[low:middle] == second[low:middle]:
            low = middle
        else:
            high = middle - 1
    return low


def is_worth_storing(opening: int, at_hand: int) -> bool:
    """Say whether an opening of this length should get an entry, if only `at_hand` was cached."""
    return opening >= max(_MIN_OPENING_TOKENS, at_hand + _MIN_SPARED_TOKENS)


@dataclass(frozen=True)
class StoredPrefix:
    """Describes an entry of `length` tokens, whose first `shared` are a certain prompt's."""

    path: Path
    length: int
    shared: int
    cost: int
    """The tokens that it must spare from being read, to be worth loading."""

    def beats(self, computed: int) -> bool:
        return self.shared >= computed + self.cost


class PrefixCache:
    """Finds, reads, checks and writes one model's entries, never on the engine's thread."""

    def __init__(self, model: native.LlamaModel, settings: object, is_dated: bool = False) -> None:
        file = model.path.stat()
        identity = (model.path.resolve(), file.st_size, file.st_mtime_ns, file.st_ctime_ns)
        key = repr((identity, native.VERSION, settings)).encode(errors="replace")
        self._key = hashlib.sha256(key).hexdigest()[:_KEY_DIGITS]
        self._folder = prompts_dir()
        self._is_dated = is_dated
        self._writing: Future[None] | None = None
        self._checks: dict[tuple[Path, ...], Future[Path | None]] = {}

    def matches(self, prompt: list[int], is_conversation: bool) -> list[StoredPrefix]:
        """List the entries that could spare reading a part of `prompt`, the best first."""
        least = _MIN_SPARED_TOKENS if is_conversation else MIN_TOKENS // 2
        usable = prompt[:-1]  # the last token is always computed, for its logits
        found = []
        for path, tokens in self._entries(OPENING_TAG if len(usable) < least else ""):
            shared = shared_length(tokens, usable)
            if not _is_opening(path):
                cost = max(least, len(tokens) // _LOADED_PER_READ)
                found.append(StoredPrefix(path, len(tokens), shared, cost))
            elif shared == len(tokens):  # or using its start would keep an old date's entry alive
                found.append(StoredPrefix(path, len(tokens), shared, _MIN_SPARED_TOKENS))
        found.sort(key=lambda entry: entry.length / _LOADED_PER_READ - entry.shared)
        return [entry for entry in found if entry.beats(0)]

    def check(self, entries: list[StoredPrefix]) -> "Future[Path | None]":
        """Start looking for the first entry that is undamaged. Answers that ask alike share it.

        Checking reads the whole file, so that loading it afterwards need not wait for the disk.
        """
        self._checks = {paths: each for paths, each in self._checks.items() if not each.done()}
        paths = tuple(entry.path for entry in entries)
        if paths not in self._checks:
            self._checks[paths] = in_background(lambda: self._first_undamaged(paths))
        return self._checks[paths]

    def store(
        self,
        context: native.Context,
        sequence: int,
        tokens: list[int],
        origin: Origin,
        replaces: bool = False,
    ) -> None:
        """Copy the state now, and write it on a thread. It `replaces` entries that it extends."""
        self.finish_writing()  # so that one copy is held at a time
        with suppress(OSError):
            parts = context.snapshot(sequence, tokens)
            if sum(map(len, parts)) <= _max_bytes():
                self._writing = in_background(lambda: self._add(parts, tokens, origin, replaces))

    def finish_writing(self) -> None:
        if self._writing:
            self._writing.result()

    def _first_undamaged(self, paths: Iterable[Path]) -> Path | None:
        for path in paths:
            with suppress(OSError):
                with path.open("rb", buffering=0) as file:
                    expected = self._name_for(iter(partial(file.read, _BLOCK_BYTES), b""))
                if path.name.startswith(expected):
                    _mark_used(path)
                    return path
                log.debug("dropping the damaged %s", path)
                path.unlink()
        return None

    def _add(
        self, parts: list[bytes | memoryview], tokens: list[int], origin: Origin, replaces: bool
    ) -> None:
        try:
            self._write(parts, origin)
            if replaces:
                self._remove_prefixes_of(tokens)
            if self._is_dated:
                self._remove_earlier_days(origin.tag)
            _trim()
        except OSError as error:
            log.debug("the prompt was not cached: %s", error)

    def _write(self, parts: list[bytes | memoryview], origin: Origin) -> None:
        make_prompts_dir()
        path = self._folder / f"{self._name_for(parts)}-{origin.tag}.state"
        with replacing(path, f"-{origin.tag}.part") as file:
            # Only now that the file is there: whoever forgets it after this will delete it.
            if origin.is_forgotten():
                raise OSError("its conversation was deleted")
            file.writelines(parts)
        _mark_used(path)

    def _remove_prefixes_of(self, tokens: list[int]) -> None:
        for path, held in self._entries():
            is_prefix = len(held) < len(tokens) and held == tokens[: len(held)]
            if is_prefix and not _is_opening(path):
                path.unlink(missing_ok=True)

    def _remove_earlier_days(self, tag: str) -> None:
        """Today's entry for an opening, a document or a conversation takes the place of these."""
        midnight = datetime.now().replace(hour=0, minute=0, second=0, microsecond=0).timestamp()
        for path, _ in self._entries(tag):
            if path.stat().st_mtime < midnight:
                path.unlink(missing_ok=True)

    def _entries(self, tag: str = "") -> Iterator[tuple[Path, list[int]]]:
        """Yield the path and the tokens of each of this model's entries, or of those with `tag`."""
        with suppress(OSError):
            for path in self._folder.glob(f"{self._key}-*{tag}.state"):
                with suppress(OSError, ValueError):  # it is gone, or cut short
                    yield path, native.saved_tokens(path)

    def _name_for(self, contents: Iterable[bytes | memoryview]) -> str:
        """Return the KEY-CRC with which the name of such an entry starts."""
        checksum = 0
        for block in contents:
            checksum = zlib.crc32(block, checksum)
        return f"{self._key}-{checksum:08x}"


def _is_opening(path: Path) -> bool:
    return path.stem.endswith(f"-{OPENING_TAG}")


def _trim() -> None:
    """Remove the entries used longest ago, of any model, and what killed runs left."""
    stats = {}
    for path in prompt_files():
        with suppress(OSError):
            stats[path] = path.stat()
    bytes_left = _max_bytes()
    for path in sorted(stats, key=lambda path: stats[path].st_mtime_ns, reverse=True):
        if path.suffix == ".state":
            bytes_left -= stats[path].st_size
            expired = bytes_left < 0
        else:  # a write that never finished
            expired = stats[path].st_mtime < time.time() - _ABANDONED_SECONDS
        if expired:
            path.unlink(missing_ok=True)


def _mark_used(path: Path) -> None:
    """Set the time exactly. The kernel would give one time to all uses within milliseconds."""
    now = time.time_ns()
    with suppress(OSError):
        os.utime(path, ns=(now, now))


def _max_bytes() -> int:
    megabytes = os.environ.get("STREAMGEN_PROMPT_CACHE_MB", "")
    return int(megabytes) << 20 if megabytes.isdecimal() else MAX_BYTES
