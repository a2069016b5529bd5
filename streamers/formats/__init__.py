"""Writes events in the command's formats: a transcript in any of them, or anything as JSON Lines.

A format is a function that takes each event and writes what it can at once, so all of them stream
but docx.
"""

from .json_formats import JsonLines
from .layout import EXTENSIONS, Layout
from .plain import as_text_cell

__all__ = ["EXTENSIONS", "JsonLines", "Layout", "as_text_cell"]
