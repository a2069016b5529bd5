"""Text generation with llama.cpp."""

from ..libllama.native import gpus
from .generator import Generation, Generator, check_constraint

__all__ = ["Generation", "Generator", "check_constraint", "gpus"]
