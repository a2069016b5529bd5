"""NVIDIA's Parakeet TDT as a recognizer, on ONNX Runtime. Start with `recognizer.py`."""

from ...lazy import names_from

__getattr__ = names_from(__name__, {".trials": "self_check"})
