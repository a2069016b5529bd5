"""Writes events in the command's formats: a transcript in any of them, or anything as JSON Lines.

A format is a function that takes each event and writes what it can at once, so all of them stream
but docx.
"""

from typing import TYPE_CHECKING

from ..lazy import names_from
from .json_formats import JsonLines

if TYPE_CHECKING:
    from .layout import EXTENSIONS, Layout
    from .plain import as_text_cell

__all__ = ["EXTENSIONS", "JsonLines", "Layout", "as_text_cell"]
__getattr__ = names_from(__name__, {".layout": "EXTENSIONS Layout", ".plain": "as_text_cell"})
