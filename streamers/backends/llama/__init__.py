"""Text generation with llama.cpp."""

from typing import TYPE_CHECKING

from ..libllama.native import features, gpus
from .generator import Generation, Generator, check_constraint

__all__ = ["Generation", "Generator", "check_constraint", "features", "gpus", "self_check"]

if TYPE_CHECKING:
    from ..trial import Trial


def self_check() -> "list[Trial]":
    """Run a model of random weights on each device, and compare with the CPU."""
    from .trials import trials

    return trials()
