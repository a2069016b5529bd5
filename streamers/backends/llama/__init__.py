"""Text generation with llama.cpp."""

from .generator import Generation, Generator

__all__ = ["Generation", "Generator"]
