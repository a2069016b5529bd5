"""The file that says which job an output belongs to, and which records are in it.

Its first line is JSON, with the format's version and the `JobIdentity`. Then comes a line for each
piece of the output, in order: its kind, a hash of its input, and its size and CRC-32. Lines are
only ever added, each after its piece, so a job that is killed leaves at most one cut short.
"""

import hashlib
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields
from pathlib import Path
from typing import Any, NamedTuple

from streamers import GenerationRequest
from streamers.errors import OutputError

from ..hosting.local import ChatSpec

VERSION = 1
HEAD, DONE, FAILED, TAIL = "head", "done", "failed", "tail"
_VERSION_KEY = "streamgen_progress"
_OPENING = f'{{"{_VERSION_KEY}":'.encode()
_ENTRY = re.compile(rb"(head|done|failed|tail) ([0-9a-f]{16}) (0|[1-9]\d*) ([0-9a-f]{8})\n")
_MAX_FIRST_LINE_BYTES = 1 << 16

# These settings are hashed and stored, so a change in them needs a new version.
_PROMPT = ("prompt", "system", "raw", "tools", "tool_choice")
_FORM = ("choices", "json_schema", "grammar", "stop", "special", "show_prompt", "logprobs")
_SAMPLING = (
    "max_tokens",
    "thinking",
    "thinking_budget",
    "temperature",
    "top_k",
    "top_p",
    "min_p",
    "repeat_penalty",
    "seed",
)
_FIELDS_WERE_REQUIRED = "listed fields all needed a value then, so put ! after each name"
_SAMPLES = 64
_SAMPLE_BYTES = 1 << 16


def hashed(text: str) -> str:
    """A short hash, so that a text can be recognised without being stored."""
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


@dataclass(frozen=True)
class JobIdentity:
    """What decides the answers. Its texts are hashes, but for `model` and `encoding`.

    Where and how fast a job runs is no part of it: --parallel, --cluster, -c and the device may
    change.
    """

    model: str
    weights: str
    """Empty if the model is not on this machine."""
    prompt: str
    form: str
    sampling: str
    encoding: str
    input: str
    """Of the whole file, or empty for a pipe. Each record is also checked on its own."""
    asked_to_think: bool | None = None
    """It is None if the file does not say. `sampling` only tells whether thinking was forbidden."""

    def difference(self, earlier: "JobIdentity", retrying: bool = False) -> str:
        """What the earlier job had otherwise. A retry may change what lets a record succeed."""
        if self.weights and earlier.weights:
            is_same_model = self.weights == earlier.weights
        else:
            is_same_model = self.model == earlier.model
        if not is_same_model:
            is_same_name = self.model == earlier.model
            return "another version of the model" if is_same_name else f"the model {earlier.model}"
        if self.prompt != earlier.prompt:
            return "another prompt"
        if self.form != earlier.form and earlier.asked_to_think is None:  # an earlier version's
            return f"other options for the form of the answers ({_FIELDS_WERE_REQUIRED})"
        if self.form != earlier.form:
            return "other options for the form of the answers"
        is_same_thinking = earlier.asked_to_think in (None, self.asked_to_think)
        if (self.sampling != earlier.sampling or not is_same_thinking) and not retrying:
            return "another -n, or other options for sampling or thinking"
        if self.encoding != earlier.encoding and not retrying:
            return f"the encoding {earlier.encoding}"
        return ""

    def line(self) -> bytes:
        return json.dumps({_VERSION_KEY: VERSION, **asdict(self)}).encode() + b"\n"


def identity_of(
    request: GenerationRequest, layout: list[Any], model: ChatSpec, encoding: str, input_digest: str
) -> JobIdentity:
    """`layout` has the options that shape the output, and are no part of the request."""
    settings = json.loads(request.to_json())
    settings["thinking"] = request.thinking is not False
    return JobIdentity(
        model=model.name,
        weights=_sampled(Path(model.path)),
        prompt=hashed(json.dumps([settings[name] for name in _PROMPT])),
        form=hashed(json.dumps([*layout, *(settings[name] for name in _FORM)])),
        sampling=hashed(json.dumps([settings[name] for name in _SAMPLING])),
        encoding=encoding,
        input=input_digest,
        asked_to_think=request.thinking is True,
    )


def _sampled(weights: Path) -> str:
    """A hash of evenly spread parts of a file, since reading gigabytes would delay each start."""
    if not weights.is_file():
        return ""
    size = weights.stat().st_size
    digest = hashlib.sha256(str(size).encode())
    with weights.open("rb") as file:
        for position in range(0, size, max(_SAMPLE_BYTES, size // _SAMPLES)):
            file.seek(position)
            digest.update(file.read(_SAMPLE_BYTES))
    return digest.hexdigest()[:16]


class JournalEntry(NamedTuple):
    """One piece of the output."""

    kind: str
    source: str
    size: int
    checksum: int

    @classmethod
    def of(cls, kind: str, source: str, piece: bytes) -> "JournalEntry":
        return cls(kind, source, len(piece), zlib.crc32(piece))

    def describes(self, piece: bytes) -> bool:
        return len(piece) == self.size and zlib.crc32(piece) == self.checksum

    def line(self) -> bytes:
        return f"{self.kind} {self.source} {self.size} {self.checksum:08x}\n".encode()


def refuse_foreign(path: Path) -> None:
    """Raise if a file of this name is there, and is not one of ours."""
    start = _first_line(path)[: len(_OPENING)]
    if not _OPENING.startswith(start):
        raise OutputError(f"{path} is in the way, and is not streamgen's. Name another output.")


def read_job(path: Path) -> JobIdentity | None:
    """None if the file is not there, or its first line is damaged."""
    try:
        found = json.loads(_first_line(path))
        if found[_VERSION_KEY] != VERSION:
            raise OutputError(
                f"{path} has format {found[_VERSION_KEY]}, and this streamgen reads {VERSION}. "
                "Upgrade it."
            )
        names = [field.name for field in fields(JobIdentity) if field.name in found]
        return JobIdentity(**{name: found[name] for name in names})
    except (ValueError, KeyError, TypeError):
        return None


def read_pieces(progress: Path, output: Path) -> Iterator[tuple[JournalEntry, bytes, int]]:
    """Each whole entry, the bytes that the output has in its place, and where its line ends."""
    with progress.open("rb") as entries, output.open("rb") as pieces:
        position = len(entries.readline())
        for line in entries:
            found = _ENTRY.fullmatch(line)
            if not found:
                return
            entry = JournalEntry(
                found[1].decode(), found[2].decode(), int(found[3]), int(found[4], 16)
            )
            position += len(line)
            yield entry, pieces.read(entry.size), position


def _first_line(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.readline(_MAX_FIRST_LINE_BYTES)
    except FileNotFoundError:
        return b""
