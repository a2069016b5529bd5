"""Ids among the literals of JSON, Python, NumPy and torch.

Numbers are ids unless a key says otherwise: under a key that names ids they are, under any other
they are not. Each innermost list is a row. Ids are given as soon as they are whole, so that
neither a long list nor an open pipe is waited for.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from .items import (
    ID_KEYS,
    MAX_DEPTH,
    ChunkStarts,
    Item,
    ModelNamed,
    RowEnd,
    may_name_ids,
    names_ids,
)
from .numbers import RUN, RUN_IN_LINE, parse_id, parse_run
from .scanner import Scanner

# A no-break space before three digits is a thousands separator, and so within the word.
_WORD = re.compile(r"""(?:[^\s,;:=\[\]{}()"']|(?<=\d)(?<!\d{4})[\xa0\u2009\u202f](?=\d{3}\b))+""")
_PIECE = re.compile(
    r"'(?:(?!', '|'\]).){0,200}?':(?=\d+(?:, '| ?\]))", re.DOTALL
)  # as llama.cpp logs
_LENGTH = re.compile(r"\(\d+\) ?(?=\[)")  # as JavaScript prints it, before an array
_BLANKS = re.compile(r"[^\S\n]+")
_NUMBERS = re.compile(r"[-0-9.,\s]*[,\s]")
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
_ARRAY_CALL = re.compile(r"(?i)([\w.]+\.)?(\w*tensor|\w*array|u?int\d*|long|list|\w*encoding)")
_EVENTS = {"start", "text", "thinking", "prompt", "chunk_start", "chunk_end", "partial"}
_EVENTS |= {"error", "end", "token"}


@dataclass
class _Frame:
    """An open bracket, or the top level."""

    closer: str
    wanted: bool
    """Whether numbers in it are ids, when no key of its own says otherwise."""
    is_list: bool = False
    key: str | None = None
    has_lists: bool = False
    ids_key: str | None = None
    """The key under which its ids were found."""
    found_before: int = 0
    """How many ids and rows there had been when it opened."""
    scalars: dict[str, str] = field(default_factory=dict)

    @property
    def takes_ids(self) -> bool:
        return self.wanted if self.key is None else names_ids(self.key)


class Literals:
    def __init__(self, scanner: Scanner, each_line: bool) -> None:
        self._scanner = scanner
        self._each_line = each_line
        self._frames = [_Frame("", wanted=True)]
        self._position = 0  # of the next id in its row
        self._row_open = False
        self._row_closed = False  # its list has ended, but the record may prove to be an event
        self._line_has_row = False
        self._found = 0  # rows and ids, to tell whether a record had any
        self._has_bare_ids = False
        self._label = ""  # at the top level, of something that was passed over
        self._other_keys: dict[str, None] = {}

    def __iter__(self) -> Iterator[Item]:
        scanner = self._scanner
        while character := scanner.peek():
            frame = self._frames[-1]
            if character in "-0123456789" and (run := self._take_run(frame)):
                if frame.takes_ids:
                    yield from self._ids(parse_run(run))
            elif character == "#" and not frame.closer:
                scanner.take_line()
                self._line_has_row = True
            elif character in "('" and self._skips_label(character, frame):
                pass
            elif character in _CLOSERS:
                yield from self._open(character, is_call=False)
            elif character in ")]}":
                yield from self._close(character)
            elif character in ",;" or character.isspace():
                yield from self._separator(character, frame)
            elif character in ":=":
                raise scanner.error(f"{character!r} follows no name")
            else:
                yield from self._value(frame)
        if len(self._frames) > 1:
            raise scanner.error(f"the input is cut off: {self._frames[-1].closer!r} is missing")
        if self._other_keys and not self._found:
            raise self._no_ids()
        if self._row_open:
            yield RowEnd()

    def _skips_label(self, character: str, frame: _Frame) -> bool:
        """Pass over an array's length, or the piece before an id."""
        if character == "'" and not frame.is_list:
            return False
        self._scanner.wait(16 if character == "(" else 256)
        return bool(self._scanner.take_held(_LENGTH if character == "(" else _PIECE))

    def _take_run(self, frame: _Frame) -> str:
        if frame.is_list:
            return self._scanner.take_held(RUN if frame.takes_ids else _NUMBERS)
        if frame.closer or not frame.takes_ids:
            return ""
        return self._scanner.take_held(RUN_IN_LINE if self._each_line or frame.key else RUN)

    def _ids(self, ids: Item) -> Iterator[Item]:
        self._row_open = self._line_has_row = True
        self._position += len(ids)  # type: ignore[arg-type]
        self._found += 1
        self._note_key()
        yield ids

    def _note_key(self) -> None:
        frame = next((each for each in reversed(self._frames) if each.key), None)
        if frame and frame.closer and frame.ids_key not in (None, frame.key):
            raise self._scanner.error(
                f"both {frame.ids_key!r} and {frame.key!r} hold ids. Choose with --key"
            )
        self._has_bare_ids = self._has_bare_ids or not frame
        self._refuse_guess()
        if frame:
            frame.ids_key = frame.key

    def _refuse_guess(self) -> None:
        if self._has_bare_ids and self._label:
            raise self._scanner.error(
                f"some numbers follow {self._label!r} and some no name. Choose with --key"
            )

    def _end_row(self) -> Iterator[Item]:
        self._row_open = self._row_closed = False
        self._line_has_row = True
        self._position = 0
        self._found += 1
        yield RowEnd()

    def _separator(self, character: str, frame: _Frame) -> Iterator[Item]:
        self._scanner.skip()
        if character == "," and frame.closer:
            frame.key = None
        elif character == "\n" and not frame.closer:
            if self._each_line and (self._row_open or not self._line_has_row):
                yield from self._end_row()
            frame.key, self._line_has_row = None, False

    def _open(self, bracket: str, is_call: bool) -> Iterator[Item]:
        if len(self._frames) > MAX_DEPTH:
            raise self._scanner.error(f"brackets nest deeper than the limit of {MAX_DEPTH}")
        self._scanner.skip()
        outer = self._frames[-1]
        is_list = bracket != "{" and not is_call
        wanted = outer.takes_ids and bracket != "{"
        if is_list and wanted:
            owner = next((each for each in reversed(self._frames) if each.is_list), None)
            if owner:
                owner.has_lists = True
            if self._row_closed or (self._row_open and not self._in_record()):
                yield from self._end_row()
        if is_list and outer.key == "tokens" and {"seek", "start"} <= outer.scalars.keys():
            with suppress(ValueError):  # a segment of a `json` transcript
                yield ChunkStarts(float(outer.scalars["start"]))
        self._frames.append(_Frame(_CLOSERS[bracket], wanted, is_list, found_before=self._found))

    def _close(self, bracket: str) -> Iterator[Item]:
        frame = self._frames[-1]
        if bracket != frame.closer:
            raise self._scanner.error(f"{bracket!r} closes no bracket. The input may be cut off")
        self._scanner.skip()
        self._frames.pop()
        if bracket == "}":
            for outer in self._frames:
                outer.has_lists = True
        if frame.is_list and frame.wanted and not frame.has_lists and not frame.scalars:
            self._row_closed = True
        if (
            bracket == "}"
            and frame.scalars.get("type", "")[1:-1] in _EVENTS
            and self._is_event(frame)
        ):
            yield from self._event(frame.scalars)
        elif self._row_closed and not self._in_record():
            yield from self._end_row()
        elif bracket == "}" and self._lacks_ids(frame):
            raise self._no_ids()

    def _lacks_ids(self, record: _Frame) -> bool:
        """Passing over one record of several would shift the rows after it."""
        outer = self._frames[-1]
        among_others = outer.is_list and (outer.wanted or self._found > outer.found_before)
        return self._found == record.found_before and (among_others or not outer.closer)

    def _in_record(self) -> bool:
        return any(frame.closer == "}" for frame in self._frames)

    def _is_event(self, frame: _Frame) -> bool:
        return frame.ids_key in (None, "tokens") and not self._in_record()

    def _event(self, scalars: dict[str, str]) -> Iterator[Item]:
        """Our own events are one row from `start` to `end`."""
        self._row_closed, self._line_has_row = False, True
        self._found += 1
        try:
            match scalars["type"][1:-1]:
                case "start" if "model" in scalars:
                    yield ModelNamed(str(json.loads(scalars["model"])))
                case "chunk_start" if "start" in scalars:
                    yield ChunkStarts(float(scalars["start"]))
                case "token" if scalars.get("id", "null") != "null":
                    yield from self._ids([parse_id(scalars["id"])])
                case "end":
                    yield from self._end_row()
        except ValueError as error:
            raise self._scanner.error(f"this event is damaged: {error}") from None

    def _value(self, frame: _Frame) -> Iterator[Item]:
        scanner = self._scanner
        quoted = scanner.peek() in "\"'"
        text = scanner.take_string() if quoted else scanner.take(_WORD)
        bare = text[1:-1] if quoted else text
        is_name = quoted or text[0].isalpha() or text[0] == "_"
        if is_name and not quoted and scanner.peek() == "(":
            yield from self._call(text, frame)
            return
        blanks = scanner.take(_BLANKS, strict=False) if is_name else ""
        if (is_name or frame.closer == "}") and scanner.peek() in (":", "="):
            if bare == "dtype" and not frame.closer and self._row_open:
                raise scanner.error("a pandas printout mixes its index with the ids. Use .tolist()")
            scanner.skip()
            if not frame.closer:
                self._take_label(bare, frame)
            frame.key = bare
            if not names_ids(bare) and len(self._other_keys) < 8:
                self._other_keys[bare[:40]] = None
        elif frame.closer == "}":  # a lone number under `tokens` is a count
            if frame.key in ("type", "model", "start", "id", "seek"):
                frame.scalars[frame.key] = text
        elif (
            is_name and not frame.closer and blanks and text.lower() in ("token", "input", "output")
        ):
            pass  # the first word of a label such as `Token IDs:`
        elif frame.takes_ids and not text.startswith("```"):  # a fence, pasted from a chat
            yield from self._lone_id(bare, quoted, frame, len(text) + len(blanks))

    def _take_label(self, label: str, frame: _Frame) -> None:
        """Beside a name, a bare number may be a time or a line's number."""
        if self._has_bare_ids and frame.key is None and self._line_has_row:
            self._label = label
        elif not names_ids(label) and may_name_ids(label):
            self._label = (
                label if re.match(r"\s*[\[(]?\d", self._scanner.ahead(8)[:8]) else self._label
            )
        self._refuse_guess()

    def _call(self, name: str, frame: _Frame) -> Iterator[Item]:
        if frame.takes_ids and not _ARRAY_CALL.fullmatch(name):
            raise self._scanner.error(f"{name}(...) does not hold token ids", len(name))
        if not self._skips_label("(", frame):
            yield from self._open("(", is_call=True)

    def _lone_id(self, text: str, quoted: bool, frame: _Frame, back: int) -> Iterator[Item]:
        if quoted and frame.is_list and any(each.key == "tokens" for each in self._frames):
            frame.scalars["pieces"] = text  # a list of strings under `tokens` is the pieces
            return
        try:
            token_id = parse_id(text.strip())
        except ValueError as error:
            what = f"{text[:40]!r} at position {self._position} {error}"
            raise self._scanner.error(what, back) from None
        yield from self._ids([token_id])

    def _no_ids(self) -> Exception:
        seen = ", ".join(self._other_keys) or "no other keys"
        return self._scanner.error(
            f"no list of ids under {', '.join(ID_KEYS)}. Found: {seen}. Choose with --key"
        )
