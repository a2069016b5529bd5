from collections.abc import Callable
from typing import Any

from streamers import TranscriptionListener

Write = Callable[[str], None]


class Output(TranscriptionListener):
    """Writes one request, recording or row in one format. `on_end` always comes, and last."""

    def __init__(self, write: Write | None = None) -> None:
        self._write: Write = write or (lambda text: None)

    def on_start(self, fields: dict[str, Any]) -> None:
        """The fields of the `start` event."""

    def on_prompt(self, text: str, ids: list[int]) -> None: ...

    def on_tokens(self, ids: list[int]) -> None:
        """Ids, before their text."""

    def on_chunk_start(self, seconds: float) -> None: ...

    def on_error(self, message: str) -> None: ...

    def on_end(self, fields: dict[str, Any]) -> None:
        """The fields of the `end` event, but for `tokens`."""
