"""Ids, in forms that `decode-tokens` reads."""

import struct
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Literal

from streamers import StreamersError

from ..errors import explain
from .streams import inert, write_stdout

DType = Literal["uint8", "uint16", "uint32", "uint64", "int16", "int32", "int64"]
_CODES = {"8": "b", "16": "h", "32": "i", "64": "q"}


def write_ids(blocks: Iterator[list[int]], format: str, dtype: DType | None) -> None:
    """One text's ids, on one line. A list that an error cuts off is left open, so that it shows."""
    opening, gap, closing = ("[", ", ", "]\n") if format == "json" else ("", " ", "\n")
    lead = opening
    for ids in filter(None, blocks):
        write_stdout(_packed(ids, dtype) if dtype else lead + gap.join(map(str, ids)))
        lead = gap
    if not dtype:
        write_stdout(opening * (lead != gap) + closing)


def write_counts(
    sources: list[tuple[Path | None, Iterator[list[int]]]], on_error: Callable[[str], None]
) -> None:
    total = 0
    for path, blocks in sources:
        try:
            count = sum(map(len, blocks))
        except (StreamersError, OSError) as error:
            on_error(explain(error))
            continue
        total += count
        write_stdout(f"{count} {inert(str(path))}\n" if path else f"{count}\n")
    if len(sources) > 1:
        write_stdout(f"{total} total\n")


def _packed(ids: list[int], dtype: str) -> bytes:
    code = _CODES[dtype.partition("int")[2]]
    try:
        return struct.pack(f"<{len(ids)}{code.upper() if dtype[0] == 'u' else code}", *ids)
    except struct.error:
        raise StreamersError(
            f"the id {max(ids)} does not fit {dtype}. Use --dtype uint32."
        ) from None
