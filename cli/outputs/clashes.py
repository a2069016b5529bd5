"""Refuses a run that would write over a file which it also reads."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from itertools import takewhile
from pathlib import Path

from ..errors import UsageError
from .partial import beside, partial_names
from .streams import STDOUT

_STDIN = 0


def refuse_writing_inputs(
    outputs: Sequence[Path],
    inputs: Iterable[str | Path | None],
    side_suffixes: Sequence[str] = (),
    advice: str = "Name another output.",
) -> None:
    """Raise if an output is one of the inputs, by whatever name, link or redirection.

    An output's partial files count, and those that `side_suffixes` name. With no outputs, stdout
    is checked. Among the inputs, "-" is stdin, and whatever is no regular file is passed over.
    """
    read = {}
    for name in filter(None, inputs):
        if identity := _identity(_STDIN if name == "-" else name):
            read[identity] = "the file on stdin" if name == "-" else str(name)
    if not outputs and (identity := _identity(STDOUT)) in read:
        raise UsageError(f"{read[identity]} is both an input and stdout. Write to another file.")
    for output in outputs:
        for path in _written_for(output, side_suffixes):
            if (identity := _identity(path)) not in read:
                continue
            if read[identity] == str(output):
                raise UsageError(f"{output} is an input, and would replace itself. {advice}")
            raise UsageError(
                f"{read[identity]} is an input, and writing {output} would replace it. {advice}"
            )


def _written_for(output: Path, side_suffixes: Sequence[str]) -> Iterator[Path]:
    yield output
    if output.name:  # a path such as . has no files beside it
        yield from takewhile(os.path.lexists, partial_names(output))
        yield from (beside(output, suffix) for suffix in side_suffixes)


def _identity(file: str | Path | int) -> tuple[int, int] | None:
    """The same pair for all the names of one regular file. None for anything else."""
    try:
        status = os.stat(file)  # noqa: PTH116  it may be a descriptor
    except (OSError, ValueError):
        return None
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
