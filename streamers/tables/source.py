"""What every format shares: the file that is read, its records, and the prompt that they fill."""

import codecs
import hashlib
import json
import os
import re
import stat
import unicodedata
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from ..errors import StreamersError, UsageError
from ..text_files import MAX_CHARACTERS, checked, encoding_of, lines_of, open_stdin, text_blocks

BYTE_ORDER_MARK = "\ufeff"
# These would add a mark of their own to each record that is written.
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}

_FIELD = re.compile(r"\{\{|\}\}|\{([^{}]+)\}")
_MAX_LISTED = 40  # names in a message, and characters of each


@dataclass(frozen=True)
class Record:
    """One part of the input that gets an answer."""

    source: str
    """As it was written."""
    fields: Mapping[str, Any]
    """A row's cells, an object's values, or the `text` of a line or a cue."""
    prompts: list[str | StreamersError]
    """What to ask about it, or why that can't be asked. A blank record has one empty prompt.

    Only a cue in which several people speak has more than one.
    """


class TableInput:
    """A file, or stdin if `path` is None. A byte order mark overrules the `encoding` given.

    Errors say that an encoding is named with `option`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] | None,
        encoding: str | None = None,
        option: str = "TableInput's encoding",
    ) -> None:
        self._option = option
        self.name = str(path) if path else "stdin"
        codec = codecs.lookup(encoding or "utf-8").name
        self.encoding = _WITHOUT_MARK.get(codec, codec)
        self.mark = ""
        """The byte order mark, if the text has one. It is known once `blocks` has been called."""
        self._file = Path(path).open("rb") if path else open_stdin()  # noqa: SIM115 (see `close`)
        self.is_file = stat.S_ISREG(os.fstat(self._file.fileno()).st_mode)
        """Whether it can be read more than once."""
        self._start = self._file.tell() if self.is_file else 0

    def blocks(self) -> Iterator[str]:
        """The text from its start, with its line ends as they are, and without the mark."""
        if self.is_file:
            self._file.seek(self._start)
        found = encoding_of(self._file)
        if found not in _WITHOUT_MARK:
            return text_blocks(self._file, exact=True, encoding=self.encoding)
        self.encoding, self.mark = _WITHOUT_MARK[found], BYTE_ORDER_MARK
        if not self._file.peek(2).startswith(codecs.BOM_LE):  # it is written back in this order
            self.encoding = self.encoding.replace("-le", "-be")
        return text_blocks(self._file, exact=True)

    def whole_lines(self, blocks: Iterable[str]) -> Iterator[str]:
        """The lines of a text that is to be written again, which a line past the limit can't be."""
        for line in lines_of(blocks):
            if len(line) > MAX_CHARACTERS:
                start = line[:20].encode(errors="replace").decode()
                self.check(line, f"the line {start!r} of {self.name}")
            yield line

    def check(self, text: str, name: str) -> None:
        """Raise if a part of the text is too long, or has a byte that its encoding does not."""
        if self.encoding == "utf-8":
            advice = f"Name its encoding with {self._option}, such as windows-1252."
        else:
            advice = f"Name another with {self._option}."
        checked(text, name, self.encoding.upper(), advice)

    def problem(self, text: str, name: str = "it") -> str:
        """What `check` would raise, or nothing."""
        try:
            self.check(text, name)
        except StreamersError as error:
            return str(error)
        return ""

    def digest(self) -> str:
        """A hash of a file's bytes. A pipe has none."""
        if not self.is_file:
            return ""
        self._file.seek(self._start)
        return hashlib.file_digest(self._file, "sha256").hexdigest()

    def close(self) -> None:
        if self.is_file:  # a thread may be waiting on a pipe, and closing it would wait too
            self._file.close()


def line_end_of(line: str) -> str:
    """How this line ends, or LF if it does not."""
    return next((end for end in ("\r\n", "\r") if line.endswith(end)), "\n")


class PromptTemplate:
    """Fills the prompt from each record. Records that are only to be read have no prompt."""

    def __init__(self, prompt: str | None) -> None:
        self._is_given = prompt is not None
        prompt = prompt or ""
        fields = [found for found in _FIELD.finditer(prompt) if found[1]]
        self._prompt = prompt
        self.wanted = [found[1].strip() for found in fields]
        self.lead = _filled(prompt[: fields[0].start()], {}) if fields else ""
        """The text ahead of the first field, which all records share."""

    def found_in(self, names: Collection[str]) -> int:
        """How many of the prompt's fields are among these."""
        return sum(bool(_matches(wanted, names)) for wanted in self.wanted)

    def check(self, names: Collection[str]) -> None:
        """Raise unless the prompt names a field, and each that it names is one of these."""
        shown = [" ".join(name.split())[:_MAX_LISTED] for name in names if name][:_MAX_LISTED]
        listed = ", ".join(f"{{{name}}}" for name in shown)
        if self._is_given and not self.wanted:
            raise UsageError(f"the prompt names no field. The records have: {listed or 'none'}")
        if not names:  # there are no records, or only broken ones
            return
        for wanted in self.wanted:
            found = _matches(wanted, names)
            if len(found) != 1:
                what = "is there twice" if found else "is unknown (for a brace, write {{)"
                raise UsageError(f"the field {{{wanted}}} {what}.\nThe records have: {listed}")

    def texts_of(self, fields: Mapping[str, Any]) -> list[str]:
        """What a record's own fields put into the prompt."""
        names = [name for wanted in self.wanted for name in _matches(wanted, fields)]
        return [_as_text(fields[name]) for name in names]

    def fill(self, fields: Mapping[str, Any]) -> str | StreamersError:
        """The prompt for a record. It is empty if every field that it names is."""
        texts = {}
        for wanted in self.wanted:
            found = _matches(wanted, fields)
            if not found:
                return StreamersError(f"it has no field {wanted!r}")
            if len(found) > 1:
                return StreamersError(f"both {found[0]!r} and {found[1]!r} could be {wanted!r}")
            texts[wanted] = _as_text(fields[found[0]])
        if not any(text.strip() for text in texts.values()):
            return ""
        return _filled(self._prompt, texts)


def _matches(wanted: str, names: Collection[str]) -> list[str]:
    """The names that are spelled just so or, if none is, those that read the same."""
    exact = [name for name in names if name == wanted]
    return exact or [name for name in names if _folded(name) == _folded(wanted)]


@lru_cache(maxsize=1024)
def _folded(name: str) -> str:
    """Without what tells letter cases, composed accents or kinds of white space apart."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _filled(prompt: str, texts: dict[str, str]) -> str:
    def replacement(found: re.Match[str]) -> str:
        if found[1] is None:  # a doubled brace
            return found[0][0]
        return texts[found[1].strip()]

    return _FIELD.sub(replacement, prompt)


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    return "" if value is None else json.dumps(value, ensure_ascii=False)
