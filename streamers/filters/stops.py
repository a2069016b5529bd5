"""Moved to `markers.py`."""

from .markers import StopStrings

__all__ = ["StopStrings"]
