"""NVIDIA's Parakeet TDT as a recognizer, on ONNX Runtime. Start with `recognizer.py`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..trial import Trial


def self_check() -> "list[Trial]":
    """Run a model of random weights in int8, and compare with float32."""
    from .trials import trials

    return trials()
