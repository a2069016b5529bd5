"""Describes a model that another app has stored."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....errors import StreamersError
from ..names import GGUF_SETTINGS_BYTES, POOLING_KEY

_METADATA_BYTES = 1 << 24  # a GGUF file's vocabulary and chat template follow its settings

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class AppModel:
    """It has either the `path` of a GGUF file, or a `problem` that says why it can't be used."""

    app: str
    names: Sequence[str]
    """Each name that it answers to, best first."""
    path: Path | None = None
    quant: str = ""
    projector: Path | None = None
    instructions: Sequence[Path] = ()
    """Files with what the app puts before each conversation."""
    problem: str = ""

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def kind(self) -> str:
        is_embedding = self.path and POOLING_KEY in _start_of(self.path, GGUF_SETTINGS_BYTES)
        return "embedding" if is_embedding else "chat"

    def answers_to(self, name: str) -> bool:
        return name.lower() in map(str.lower, self.names)

    def path_for_use(self) -> Path:
        """Raise if it can't be used, and warn if it would answer otherwise than in its app."""
        if self.path is None:
            raise StreamersError(f"{self.app}'s {self.name} {self.problem}")
        for file in self.instructions:
            # Many only repeat the system prompt that the model's own template has.
            if _start_of(file, _METADATA_BYTES).strip() not in _start_of(
                self.path, _METADATA_BYTES
            ):
                log.warning(
                    "only the weights of %s are used, without the instructions that %s gives it",
                    self.name,
                    self.app,
                )
                break
        return self.path


def _start_of(path: Path, size: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(size)
    except OSError:  # loading it says why
        return b""
