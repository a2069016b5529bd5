"""Asks a model for the code that is missing between two texts."""

from collections.abc import Sequence
from dataclasses import dataclass

from .generation import GenerationRequest


@dataclass(frozen=True, kw_only=True)
class InfillRequest(GenerationRequest):
    """Its `prompt` is the text before the gap. Only a model in this process takes one."""

    raw: bool = True
    suffix: str = ""
    """The text after the gap."""
    snippets: Sequence[tuple[str, str]] = ()
    """Code from elsewhere that may help, each with its file's name first."""
