"""Chooses the files that a folder or a pattern stands for."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from ..errors import StreamersError
from ..text_files import MAX_CHARACTERS, Warn, text_blocks
from .reading import READERS, is_recording, kind_of, text_of, transcribed

_SECRET_NAME = re.compile(
    r".*\.(env|tfstate|tfstate\.backup)"
    r"|(credentials|secrets?|client_secret.*)\.(json|ya?ml|toml|ini)|credentials|_netrc"
)
_PRIVATE_KEYS = [
    # PEM, OpenSSH and PGP: on lines of its own, or in a string. Code that only names it is no key.
    re.compile(rb"PRIVATE KEY( BLOCK)?(-----| ----)([ \t]*\r|[ \t]*\n|(\\[rn]|\W){0,200}\w{16})"),
    re.compile(rb"PuTTY-User-Key-File-\d: \w"),
    re.compile(rb"AGE-SECRET-KEY-1[0-9A-Z]{58}"),
    re.compile(rb"client-key-data: *[\"']?LS0t"),  # PEM in Base64, as Kubernetes keeps it
]
_GENERATED_NAME = re.compile(
    r".*\.(svg|lock|lockfile|min\.(m?js|css)|(m?js|css|ts)\.map)"
    r"|.*[-.]lock\.(json|ya?ml)|pylock(\..*)?\.toml|npm-shrinkwrap\.json|go\.sum"
)
_GENERATED_FOLDERS = {"node_modules", "site-packages", "__pycache__"}
_MINIFIED_SUFFIXES = {".js", ".mjs", ".cjs", ".css"}
_MINIFIED_LINE_BYTES = 500  # on average

MAX_FILES = 5_000
MAX_NAMES = 100_000
_MAX_CHARACTER_BYTES = 4
_MAX_TEXT_BYTES = _MAX_CHARACTER_BYTES * MAX_CHARACTERS
_WILDCARD = re.compile(r"[*?[]")
_ANY_DEPTH = "**"
_LISTED_NAMES = 3
_JUNCTION_TAG = 0xA0000003  # a link to a folder on Windows, which `is_symlink` does not report


@dataclass(frozen=True)
class _IgnoreRules:
    """The rules that hold in one folder. All paths are absolute."""

    specs: tuple[tuple[Path, GitIgnoreSpec], ...] = ()
    """Each .gitignore with its folder, the deepest first."""

    @classmethod
    def above(cls, folder: Path) -> "_IgnoreRules":
        """The rules that a repository around `folder` passes down to it."""
        ancestors = []
        for each in [folder, *folder.parents]:
            ancestors.append(each)
            if (each / ".git").exists():
                break
        else:
            return cls()
        rules = cls()
        for each in reversed(ancestors[1:]):
            rules = rules.within(each)
        if rules.ignores(folder, is_folder=True):  # it was named, so it is wanted all the same
            return cls()
        return rules

    def within(self, folder: Path) -> "_IgnoreRules":
        """These rules, and those of the folder's own .gitignore."""
        file = folder / ".gitignore"
        if not file.is_file():
            return self
        with file.open("rb") as opened:
            lines = "".join(text_blocks(opened)).splitlines()
        spec = GitIgnoreSpec.from_lines(line for line in lines if _is_pattern(line))
        return _IgnoreRules(((folder, spec), *self.specs))

    def ignores(self, path: Path, is_folder: bool) -> bool:
        for folder, spec in self.specs:
            name = path.relative_to(folder).as_posix()
            verdict = spec.check_file(f"{name}/" if is_folder else name).include
            if verdict is not None:
                return verdict
        return False


def _is_pattern(line: str) -> bool:
    """Git passes over a line that it can't read, such as a Windows path that ends in `\\`."""
    try:
        GitIgnoreSpec.from_lines([line])
    except ValueError:
        return False
    return True


def _is_secret(name: str, content: bytes) -> bool:
    if _SECRET_NAME.fullmatch(name.lower()):
        return True
    content = content.replace(b"\0", b"")  # which makes ASCII of UTF-16
    return any(key.search(content) for key in _PRIVATE_KEYS)


def _is_generated(name: str, content: bytes) -> bool:
    if _GENERATED_NAME.fullmatch(name.lower()):
        return True
    has_long_lines = len(content) > _MINIFIED_LINE_BYTES * (content.count(b"\n") + 1)
    return has_long_lines and Path(name).suffix.lower() in _MINIFIED_SUFFIXES


def _is_generated_folder(folder: Path) -> bool:
    return folder.name in _GENERATED_FOLDERS or (folder / "pyvenv.cfg").exists()


class _FolderEntry(NamedTuple):
    names: tuple[str, ...]
    """The path below the top."""
    path: Path
    absolute: Path
    rules: _IgnoreRules
    """Those of the folder that it is in."""
    is_folder: bool


class Selection:
    """The readable files under a folder, or that match a pattern, sorted by name."""

    def __init__(self, given: Path, max_text_bytes: int | None = None) -> None:
        self.files: list[Path] = []
        self.pictures: list[Path] = []
        """These are left out, as not text."""
        self._max_text_bytes = max_text_bytes or _MAX_TEXT_BYTES
        self._given = given
        self._left_out: dict[str, list[str]] = defaultdict(list)  # names, by the reason
        self._names_seen = 0
        self._text_bytes = 0
        self._top, self._pattern = _split(given)
        if self._top.is_dir():
            self._real_top = self._top.resolve()
            self._rules_above = _IgnoreRules.above(self._real_top)
            self._walk()

    def checked_files(self, warn: Warn) -> list[Path]:
        """The files, of which there must be some. `warn` is told of those that are left out."""
        left_out = self.left_out()
        if not self.files:
            found = f"Left out: {left_out}" if left_out else "Check the name."
            verb = "has" if self._given.is_dir() else "matches"
            raise StreamersError(f"{self._given} {verb} no text, PDF or Word files. {found}")
        if left_out:
            warn(f"left out of {self._given}: {left_out}")
        return self.files

    def documents(self, warn: Warn) -> Iterator[tuple[Path, str]]:
        """Each file with its text. One that can't be read is left out, and `warn` is told."""
        read_any = False
        for file in self.checked_files(warn):
            try:
                content = text_of(file, warn)
            except StreamersError as error:
                warn(f"left out: {error}")
                continue
            read_any = True
            yield file, content
        if not read_any:
            raise StreamersError(f"none of the files in {self._given} could be read.")

    def take_pictures(self) -> None:
        """Have the pictures among the `files` after all."""
        self.files += self.pictures
        taken = set(self.pictures)
        for name in self._left_out.pop("not text", []):
            if self._top / name not in taken:
                self._left_out["not text"].append(name)

    def excuse_recordings(self) -> None:
        """A recording is not left out if a file has its name, as its transcript does."""
        names = {self._top / name: name for name in self._left_out.pop("not text", [])}
        recordings = set(filter(is_recording, names))
        excused = transcribed(recordings, self.files)
        for path, name in names.items():
            if path not in excused:
                reason = "not yet transcribed" if path in recordings else "not text"
                self._left_out[reason].append(name)

    def left_out(self) -> str:
        """Such as `2 hidden (.env, .git/); 1 binary (logo.png)`."""
        groups = []
        for reason, names in self._left_out.items():
            listed = ", ".join(names[:_LISTED_NAMES])
            more = ", …" if len(names) > _LISTED_NAMES else ""
            groups.append(f"{len(names):,} {reason} ({listed}{more})")
        return "; ".join(groups)

    def _walk(self) -> None:
        """Go through the tree without recursion, since it may be of any depth."""
        waiting = self._inside(_FolderEntry((), self._top, self._real_top, self._rules_above, True))
        while waiting:
            found = waiting.pop()
            is_wanted = _may_hold_matches if found.is_folder else _matches
            if not is_wanted(found.names, self._pattern):
                continue
            try:
                reason = self._reason_to_pass(found)
                if not reason and found.is_folder:
                    waiting += self._inside(found)
                elif not reason:
                    reason = self._add(found.path)
            except OSError:
                reason = "unreadable"
            if reason:
                shown = "/".join(found.names) + ("/" if found.is_folder else "")
                self._left_out[reason].append(shown)

    def _inside(self, folder: _FolderEntry) -> list[_FolderEntry]:
        """What a folder holds, with the first name last."""
        rules = folder.rules.within(folder.absolute)
        entries = sorted(os.scandir(folder.path), key=lambda each: each.name, reverse=True)
        self._names_seen += len(entries)
        if self._names_seen > MAX_NAMES:
            raise self._too_large(f"{MAX_NAMES:,} names to look through")
        return [
            _FolderEntry(
                (*folder.names, entry.name),
                folder.path / entry.name,
                folder.absolute / entry.name,
                rules,
                entry.is_dir(follow_symlinks=False),
            )
            for entry in entries
        ]

    def _reason_to_pass(self, found: _FolderEntry) -> str | None:
        if self._is_hidden(found.names[-1]):
            return "hidden"
        if found.rules.ignores(found.absolute, found.is_folder):
            return "in .gitignore"
        if _is_link(found.path) and not self._may_follow(found.path):
            return "linked or special"
        if found.is_folder and _is_generated_folder(found.path):
            return "generated"
        return None

    def _may_follow(self, link: Path) -> bool:
        """A link may lead only to a file below the top that is neither hidden nor ignored."""
        if not link.is_file():
            return False
        target = link.resolve()
        if not target.is_relative_to(self._real_top):
            return False
        path, rules = self._real_top, self._rules_above
        for name in target.relative_to(self._real_top).parts:
            rules = rules.within(path)
            path /= name
            if name.startswith(".") or rules.ignores(path, is_folder=path != target):
                return False
        return True

    def _is_hidden(self, name: str) -> bool:
        """As in a shell, a pattern that spells the dot out finds a hidden name."""
        is_asked_for = any(part.startswith(".") and fnmatch(name, part) for part in self._pattern)
        return name.startswith(".") and not is_asked_for

    def _add(self, path: Path) -> str | None:
        """Take the file, or give the reason not to."""
        if not path.is_file():
            return "linked or special"
        kind = kind_of(path)
        if kind == "picture":
            self.pictures.append(path)
        if kind != "text" and kind not in READERS:
            return "not text"
        if kind == "text":
            with path.open("rb") as file:
                content = file.read(min(path.stat().st_size, _MAX_TEXT_BYTES + 1))
            name = path.resolve().name if path.is_symlink() else path.name
            if _is_generated(name, content):
                return "generated"
            if _is_secret(name, content) or _is_secret(path.name, b""):
                return "secret"
            self._text_bytes += len(content)
        self.files.append(path)
        if len(self.files) > MAX_FILES:
            raise self._too_large(f"{MAX_FILES:,} files")
        if self._text_bytes > self._max_text_bytes:
            raise self._too_large(f"{self._max_text_bytes // _MAX_CHARACTER_BYTES:,} characters")
        return None

    def _too_large(self, limit: str) -> StreamersError:
        return StreamersError(
            f"{self._given} is over the limit of {limit}. "
            "Name a smaller folder, or a pattern such as 'src/*.py'."
        )


def _split(given: Path) -> tuple[Path, tuple[str, ...]]:
    """The folder to start from, and the pattern for the names below it."""
    if given.is_dir():
        return given, (_ANY_DEPTH, "*")
    plain = list(takewhile(lambda part: not _WILDCARD.search(part), given.parts))
    pattern = given.parts[len(plain) :]
    if pattern[-1] == _ANY_DEPTH:
        pattern += ("*",)
    # The quotes that kept the pattern from the shell also kept its `~`.
    return Path(os.path.expanduser(Path(*plain))), pattern  # noqa: PTH111 (Path's may raise)


def _is_link(path: Path) -> bool:
    return path.is_symlink() or getattr(path.lstat(), "st_reparse_tag", 0) == _JUNCTION_TAG


def _matches(names: Sequence[str], pattern: Sequence[str]) -> bool:
    counts = [0]  # how many of the names the pattern's parts so far can stand for
    for part in pattern:
        if part == _ANY_DEPTH:
            counts = list(range(counts[0], len(names) + 1))
        else:
            counts = [at + 1 for at in counts if at < len(names) and fnmatch(names[at], part)]
        if not counts:
            return False
    return len(names) in counts


def _may_hold_matches(folder: Sequence[str], pattern: Sequence[str]) -> bool:
    for name, part in zip(folder, pattern, strict=False):
        if part == _ANY_DEPTH:
            return True
        if not fnmatch(name, part):
            return False
    return len(folder) < len(pattern)
