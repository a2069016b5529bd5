"""Reads binary ids, and hands text to the reader for the form that it starts in."""

import io
import math
import re
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from streamers import StreamersError
from streamers.text_files import text_blocks

from .literals import Literals
from .logs import NamedValues, list_names, several_lists, starts_with_record
from .scanner import ChunkStarts, Item, ModelNamed, RowEnd, Scanner, names_ids
from .tables import IdColumn, has_numbered_lines, opens_with_header, take_header

if TYPE_CHECKING:
    from numpy import dtype as NumpyType

_SAMPLE_CHARACTERS = 16_384
_ONLY_NUMBERS = re.compile(r"(?:[\d\s,;\[\]()]|(?<!\d)-)*")
_OUR_OWN_JSON = re.compile(r'\{\s*"(segments":|type": "start")')
_R_PRINTOUT = re.compile(r" *\[1\] +\d")
_UNNAMED_COLUMN = re.compile(r"0\r?\n-?\d+(\.0)?(\r?\n|$)")  # pandas gives it the header 0
_CONTROL_CHARACTER = re.compile("[\x01-\x08\x0e-\x1a]")
_MASKED_LABEL = -100  # in training data, a token that is not to be learnt
_NPY_MAGIC = b"\x93NUMPY"
_UNREADABLE_FORMATS = {
    b"\x1f\x8b\x08": "compressed with gzip. Pipe it through: gzip -dc",
    b"\x28\xb5\x2f\xfd": "compressed with zstd. Pipe it through: zstd -dc",
    b"PK\x03\x04": "a zip archive, such as .npz, .pt or .xlsx. Save its ids as .npy or CSV",
    b"PAR1": "Parquet. Save its column as JSON Lines",
}

_BLOCK_IDS = 1 << 17  # small enough to stay in the processor's cache


def read_ids(
    file: io.BufferedReader, name: str, dtype: str | None, each_line: bool, key: str | None = None
) -> Iterator[Item]:
    """The ids in a file or a pipe, which errors call `name`. It is not read until they are."""
    head = file.peek(len(_NPY_MAGIC))
    if head.startswith(_NPY_MAGIC):
        if key:
            raise StreamersError(f"{name} is a NumPy array, which has no names. Drop --key.")
        yield from _read_npy(file, name)
    elif dtype:
        yield from _read_raw(file, name, dtype)
    else:
        for magic, what in _UNREADABLE_FORMATS.items():
            if head.startswith(magic):
                raise StreamersError(f"{name} is {what}.")
        yield from parse_text(_text_blocks(file, name), name, each_line, key)


def parse_text(
    blocks: Iterator[str], name: str, each_line: bool, key: str | None = None
) -> Iterator[Item]:
    """The ids in text that arrives in blocks. Nothing is read until the first item is asked for."""
    items = _choose_reader(Scanner(blocks, name), each_line, key)
    if key == "labels":
        items = map(_without_masked_labels, items)
    yield from items


def _choose_reader(scanner: Scanner, each_line: bool, key: str | None) -> Iterable[Item]:
    sample = _sample(scanner, key)
    _refuse_numbered_lines(scanner.ahead()[:_SAMPLE_CHARACTERS], scanner.name, key)
    if not opens_with_header(sample, key):
        # Our own JSON has times beside its tokens, which only the reader of literals keeps.
        if key and not (key == "tokens" and _OUR_OWN_JSON.match(sample)):
            return NamedValues(scanner, key, stated=True, each_line=each_line)
        names = list_names(sample)
        if names and not _reads_as_literal(sample[:_SAMPLE_CHARACTERS], names, each_line):
            if len(names) > 1:
                raise several_lists(names, scanner.name)
            return NamedValues(scanner, names[0], stated=False, each_line=each_line)
    if header := take_header(scanner, each_line):
        return IdColumn(scanner, header, each_line, key)
    return Literals(scanner, each_line)


def _sample(scanner: Scanner, key: str | None) -> str:
    """The text to judge the form by. Bare numbers need none, so their line's end is not awaited."""
    scanner.peek()
    if not key and _ONLY_NUMBERS.fullmatch(scanner.ahead()[:_SAMPLE_CHARACTERS]):
        return ""
    return scanner.ahead(_SAMPLE_CHARACTERS)


def _refuse_numbered_lines(start: str, name: str, key: str | None) -> None:
    if _R_PRINTOUT.match(start):
        raise StreamersError(f"{name} is R's printout, which numbers its lines. Use cat(ids).")
    if name.lower().endswith((".csv", ".tsv")) and _UNNAMED_COLUMN.match(start):
        raise StreamersError(
            f"{name}: its first line, 0, may be the header that pandas gives an unnamed column.\n"
            "If so, change that line to token_id. If it is an id, add that line above it."
        )
    if not key and has_numbered_lines(start):
        raise StreamersError(
            f"{name}: the first number of each line counts up by one, as row numbers do.\n"
            "Remove that column, or if those are ids too, put each line in [brackets]."
        )


def _reads_as_literal(sample: str, names: list[str], each_line: bool) -> bool:
    """Whether the sample is a literal or a table with ids under a usual name, and not a log."""
    if not any(map(names_ids, names)):
        return False
    scanner = Scanner(iter([sample]), "")
    try:
        if not take_header(scanner, each_line):
            for _ in Literals(scanner, each_line):
                pass
    except StreamersError:
        is_only_cut_off = not scanner.peek()
        # A fault in a record is to be reported, and not to be passed over as a log's other text.
        return is_only_cut_off or starts_with_record(sample)
    return True


def _without_masked_labels(item: Item) -> Item:
    if isinstance(item, RowEnd | ModelNamed | ChunkStarts):
        return item
    return [int(token_id) for token_id in item if token_id != _MASKED_LABEL]


def _text_blocks(file: io.BufferedReader, name: str) -> Iterator[str]:
    for text in text_blocks(file):
        if "\0" in text or _CONTROL_CHARACTER.search(text, 0, 4096):
            raise StreamersError(f"{name} is binary. For raw ids give their type: --dtype uint16")
        yield text


def _read_raw(file: io.BufferedReader, name: str, dtype: str) -> Iterator[Item]:
    """The whole file as one row of little-endian ids."""
    import numpy as np

    yield from _blocks(file, name, np.dtype(dtype).newbyteorder("<"), count=None)
    yield RowEnd()


def _read_npy(file: io.BufferedReader, name: str) -> Iterator[Item]:
    """The rows of every array in the file. Saving twice to one open file leaves two in it."""
    while file.peek(1):
        shape, dtype = _read_header(file, name)
        if 0 in shape:
            continue
        row_length = shape[-1] if shape else 1
        for _ in range(math.prod(shape[:-1])):
            yield from _blocks(file, name, dtype, row_length)
            yield RowEnd()


def _read_header(file: io.BufferedReader, name: str) -> "tuple[tuple[int, ...], NumpyType[Any]]":
    """The next array's shape and type."""
    import numpy as np

    try:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(file)
    except Exception as error:  # a damaged header fails in the Python parser, in many ways
        raise StreamersError(f"{name} is a damaged .npy file: {error}.") from None
    if dtype.kind not in "iu":
        raise StreamersError(f"{name} holds {dtype}, not integers. Save it with .astype('int32').")
    long_axes = [length for length in shape if length > 1]
    if is_fortran and len(long_axes) > 1:
        raise StreamersError(f"{name} is in Fortran order. Save numpy.ascontiguousarray of it.")
    return shape, dtype


def _blocks(
    file: io.BufferedReader, name: str, dtype: "NumpyType[Any]", count: int | None
) -> Iterator[Item]:
    """`count` ids, or all that there are, as they arrive."""
    import numpy as np

    block_bytes = _BLOCK_IDS * dtype.itemsize
    bytes_left = math.inf if count is None else count * dtype.itemsize
    part_of_an_id = b""
    while bytes_left and (data := file.read1(int(min(bytes_left, block_bytes)))):
        bytes_left -= len(data)
        data = part_of_an_id + data
        whole_ids = len(data) // dtype.itemsize
        part_of_an_id = data[whole_ids * dtype.itemsize :]
        yield np.frombuffer(data, dtype, whole_ids)
    if count is not None and bytes_left:
        raise StreamersError(f"{name} is cut off: it has fewer ids than its header says.")
    if part_of_an_id:
        raise StreamersError(f"{name} ends in the middle of a {dtype.name} id. Check --dtype.")
