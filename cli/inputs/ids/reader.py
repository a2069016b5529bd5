"""Chooses the reader for an input."""

import io
import re
from collections.abc import Iterator

from streamers import StreamersError

from ..text import text_blocks
from .items import Item
from .literals import Literals
from .scanner import Scanner
from .tables import read_table, take_header

_CONTROL = re.compile("[\x01-\x08\x0e-\x1a]")


def read_ids(
    file: io.BufferedReader, name: str, dtype: str | None, each_line: bool
) -> Iterator[Item]:
    if file.peek(6).startswith(b"\x93NUMPY"):
        from .binary import read_npy

        return read_npy(file, name)
    if dtype:
        from .binary import read_raw

        return read_raw(file, name, dtype)
    return parse_text(_text_blocks(file, name), name, each_line)


def parse_text(blocks: Iterator[str], name: str, each_line: bool) -> Iterator[Item]:
    scanner = Scanner(blocks, name)
    if header := take_header(scanner, each_line):
        yield from read_table(scanner, header, each_line)
    else:
        yield from Literals(scanner, each_line)


def _text_blocks(file: io.BufferedReader, name: str) -> Iterator[str]:
    for text in text_blocks(file, guess=True):
        if "\0" in text or _CONTROL.search(text, 0, 4096):
            raise StreamersError(f"{name} is binary. For raw ids give their type: --dtype uint16")
        yield text
