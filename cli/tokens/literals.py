"""Reads ids from the literals of JSON, Python, NumPy, torch and JavaScript.

A number is an id unless it stands under a key, and then the key's name decides. Each innermost
list is a row. Ids are given as soon as they are whole, so that neither a long list nor an open
pipe is waited for. That rules out `json` and `ast`, which need a whole value in memory, and which
refuse printouts such as `[ 15 2048]` and `[ 15n ]`.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from streamers import StreamersError

from . import scanner as items
from .scanner import MAX_FIELD_CHARACTERS, Ids, Item, RowEnd, Scanner, may_name_ids, names_ids

FENCE = "```"  # around text that was pasted from a chat
_MAX_DEPTH = 200
_MAX_KEYS_LISTED = 8
_CLOSERS = {"[": "]", "(": ")", "{": "}"}
# A no-break space before three digits is a thousands separator, and so is part of the word.
_WORD = re.compile(r"""(?:[^\s,;:=\[\]{}()"']|(?<=\d)(?<!\d{4})[\xa0\u2009\u202f](?=\d{3}\b))+""")
_OPEN_STRING = {quote: re.compile(rf"(?s){quote}(?:[^{quote}\\\n]++|\\.?)*+") for quote in "\"'"}
_BLANKS = re.compile(r"[^\S\n]{1,4096}")
_OTHER_NUMBERS = re.compile(r"[-0-9.,\s]*[,\s]")  # a run of those that are not ids
_STARTS_NUMBERS = re.compile(r"\s{0,7}[\[(]?\d")
_ARRAY_CALL = re.compile(r"(?i)([\w.]+\.)?(\w*tensor|\w*array|u?int\d*|long|list|\w*encoding)")
_ARRAY_LENGTH = re.compile(r"\(\d+\) ?(?=\[)")  # the `(2)` in JavaScript's `Uint32Array(2) [`
# llama.cpp logs each id after its piece, unescaped: [ 'Hello':19556, ''':23 ]
_LOGGED_PIECE = re.compile(r"'(?:(?!', '|'\]).){0,200}?':(?=\d+(?:, '| ?\]))", re.DOTALL)
_LABEL_OPENINGS = ("token", "input", "output")  # the first word of a label such as `Token IDs:`


@dataclass
class _Frame:
    """What is known of one open bracket, or of the top level."""

    closer: str
    """It is empty for the top level."""
    wanted: bool
    """Whether the numbers in it are ids, when no key of its own says otherwise."""
    is_list: bool = False
    """True for a list or a tuple, and false for a record or a call's arguments."""
    found_before: int = 0
    """The reader's count of what it had found when this opened."""
    key: str | None = None
    """The name of the value that is being read."""
    ids_key: str | None = None
    """The name under which its ids were found."""
    is_row: bool = True
    """A list stops being a row once it holds a list, a record or the tokens' spellings."""
    fields: dict[str, str] = field(default_factory=dict)
    """Of a record: the values that our own events need, as they are written."""

    @property
    def is_top(self) -> bool:
        return not self.closer

    @property
    def is_record(self) -> bool:
        return self.closer == "}"

    @property
    def takes_ids(self) -> bool:
        """Whether a number here is an id."""
        return self.wanted if self.key is None else names_ids(self.key)


class Literals:
    """Gives the ids and the rows' ends, up to the scanner's end or else just for `one_value`."""

    def __init__(self, scanner: Scanner, each_line: bool = False, one_value: bool = False) -> None:
        self._scanner = scanner
        self._each_line = each_line
        self._one_value = one_value
        self._frames = [_Frame(closer="", wanted=True)]  # from the top level to the innermost
        self._position = 0  # of the next id in its row
        self._row_open = False
        self._row_closed = False  # its list has ended, but its record may prove to be an event
        self._line_has_row = False
        self._found = 0  # it grows with each run of ids, row and event
        self._has_unnamed_ids = False
        self._doubtful_label = ""  # a name at the top level whose numbers could be the ids
        self._other_keys: list[str] = []

    def __iter__(self) -> Iterator[Item]:
        scanner = self._scanner
        while character := scanner.peek():
            frame = self._frames[-1]
            if character in "-0123456789" and (run := self._take_run(frame)):
                if frame.takes_ids:
                    yield self._accept(items.parse_run(run))
            elif character == "#" and frame.is_top:
                scanner.take_line()
                self._line_has_row = True  # so that a comment makes no empty row
            elif character == "(" and self._skip_array_length():
                continue
            elif character in _CLOSERS:
                yield from self._open(character, is_call=False)
            elif character in ")]}":
                yield from self._close(character)
                if self._one_value and self._frames[-1].is_top:
                    break
            elif character in ",;" or character.isspace():
                yield from self._separator(character, frame)
            elif character in ":=":
                raise scanner.error(f"{character!r} follows no name")
            elif character == "'" and frame.is_list and self._skip_logged_piece():
                continue
            else:
                yield from self._word(frame)
        if closer := self._frames[-1].closer:
            raise scanner.error(f"the input is cut off: {closer!r} is missing")
        if self._other_keys and not self._found:
            raise self._no_ids()
        if self._row_open:
            yield RowEnd()

    def _in_record(self) -> bool:
        return any(frame.is_record for frame in self._frames)

    def _is_under(self, key: str) -> bool:
        return any(frame.key == key for frame in self._frames)

    def _take_run(self, frame: _Frame) -> str:
        """Take many numbers at once where that is safe. This is what makes long inputs fast."""
        if frame.is_list:
            return self._scanner.take_held(items.RUN if frame.takes_ids else _OTHER_NUMBERS)
        if frame.is_top and frame.takes_ids:
            line_end_matters = self._each_line or frame.key
            return self._scanner.take_held(items.RUN_IN_LINE if line_end_matters else items.RUN)
        return ""

    def _skip_array_length(self) -> bool:
        self._scanner.wait(16)
        return bool(self._scanner.take_held(_ARRAY_LENGTH))

    def _skip_logged_piece(self) -> bool:
        self._scanner.wait(256)
        return bool(self._scanner.take_held(_LOGGED_PIECE))

    def _accept(self, ids: Ids) -> Ids:
        """Count ids into the row, unless others have been found under another name."""
        self._row_open = self._line_has_row = True
        self._position += len(ids)
        self._found += 1
        owner = next((frame for frame in reversed(self._frames) if frame.key), None)
        if owner is None:
            self._has_unnamed_ids = True
        elif owner.is_top or owner.ids_key in (None, owner.key):
            owner.ids_key = owner.key
        else:
            raise self._scanner.error(
                f"both {owner.ids_key!r} and {owner.key!r} hold ids. Choose with --key"
            )
        self._refuse_to_guess()
        return ids

    def _end_row(self) -> RowEnd:
        self._row_open = self._row_closed = False
        self._line_has_row = True
        self._position = 0
        self._found += 1
        return RowEnd()

    def _separator(self, character: str, frame: _Frame) -> Iterator[Item]:
        self._scanner.skip()
        if character == "," and not frame.is_top:
            frame.key = None
        elif character == "\n" and frame.is_top:
            if self._each_line and (self._row_open or not self._line_has_row):
                yield self._end_row()
            frame.key = None
            self._line_has_row = False

    def _open(self, bracket: str, is_call: bool) -> Iterator[Item]:
        if len(self._frames) > _MAX_DEPTH:
            raise self._scanner.error(f"brackets nest deeper than the limit of {_MAX_DEPTH}")
        self._scanner.skip()
        outer = self._frames[-1]
        is_list = bracket != "{" and not is_call
        wanted = bracket != "{" and outer.takes_ids
        if is_list and wanted:
            for each in self._frames:
                each.is_row = False
            if self._row_closed or (self._row_open and not self._in_record()):
                yield self._end_row()
        if is_list and outer.key == "tokens" and (start := items.segment_start(outer.fields)):
            yield start
        self._frames.append(_Frame(_CLOSERS[bracket], wanted, is_list, self._found))

    def _close(self, bracket: str) -> Iterator[Item]:
        if bracket != self._frames[-1].closer:
            raise self._scanner.error(f"{bracket!r} closes no bracket. The input may be cut off")
        self._scanner.skip()
        frame = self._frames.pop()
        if frame.is_record:
            for outer in self._frames:
                outer.is_row = False
        elif frame.is_list and frame.wanted and frame.is_row:
            self._row_closed = True
        if frame.is_record and self._is_event(frame):
            yield from self._event(frame)
        elif self._row_closed and not self._in_record():
            yield self._end_row()
        elif frame.is_record and self._lacks_ids(frame):
            raise self._no_ids()

    def _lacks_ids(self, record: _Frame) -> bool:
        """Whether it is one of a series of records and has no ids, which would shift later rows."""
        if self._found > record.found_before:
            return False
        outer = self._frames[-1]
        if outer.is_list:
            return outer.wanted or self._found > outer.found_before
        return outer.is_top

    def _is_event(self, record: _Frame) -> bool:
        if not items.is_event(record.fields):
            return False
        return record.ids_key in (None, "tokens") and not self._in_record()

    def _event(self, record: _Frame) -> Iterator[Item]:
        """The ids of our own events make one row, from `start` to `end`."""
        self._row_closed = False
        self._line_has_row = True
        self._found += 1
        try:
            item = items.event_item(record.fields)
        except ValueError as error:
            raise self._scanner.error(f"this event is damaged: {error}") from None
        if isinstance(item, list):
            yield self._accept(item)
        elif isinstance(item, RowEnd):
            yield self._end_row()
        elif item is not None:
            yield item

    def _word(self, frame: _Frame) -> Iterator[Item]:
        """Read a string or a bare word. It may be a function's name, a key, a value or an id."""
        scanner = self._scanner
        is_quoted = scanner.peek() in "\"'"
        written = self._take_string() if is_quoted else scanner.take(_WORD)
        text = written[1:-1] if is_quoted else written
        is_name = is_quoted or written[0].isalpha() or written[0] == "_"
        if is_name and not is_quoted and scanner.peek() == "(":
            yield from self._call(text, frame)
            return
        blanks = scanner.take(_BLANKS) if is_name else ""
        opens_label = frame.is_top and blanks and written.lower() in _LABEL_OPENINGS
        if (is_name or frame.is_record) and scanner.peek() in (":", "="):
            self._take_key(text, frame)
        elif frame.is_record:  # a lone number under `tokens` is a count, so no value here is an id
            if frame.key in items.FIELDS:
                frame.fields[frame.key] = written
        elif not frame.takes_ids or opens_label or written.startswith(FENCE):
            return
        elif is_quoted and frame.is_list and self._is_under("tokens"):
            frame.is_row = False  # strings under `tokens` are the tokens' spellings
        else:
            yield self._accept([self._parse(text, back=len(written) + len(blanks))])

    def _take_string(self) -> str:
        """Take a string as it is written, quotes included."""
        quote = self._scanner.peek()
        written = self._scanner.take(_OPEN_STRING[quote], MAX_FIELD_CHARACTERS)
        if self._scanner.peek() != quote:
            raise self._scanner.error("a quote is not closed. The input may be cut off")
        self._scanner.skip()
        return written + quote

    def _call(self, function: str, frame: _Frame) -> Iterator[Item]:
        if frame.takes_ids and not _ARRAY_CALL.fullmatch(function):
            raise self._scanner.error(f"{function}(...) does not hold token ids", len(function))
        if not self._skip_array_length():
            yield from self._open("(", is_call=True)

    def _take_key(self, key: str, frame: _Frame) -> None:
        if key == "dtype" and frame.is_top and self._row_open:
            raise self._scanner.error(
                "a pandas printout mixes its index with the ids. Use .tolist()"
            )
        self._scanner.skip()
        if frame.is_top:
            if self._makes_doubt(key, frame):
                self._doubtful_label = key
            self._refuse_to_guess()
        frame.key = key
        has_room = len(self._other_keys) < _MAX_KEYS_LISTED
        if has_room and not names_ids(key) and key[:40] not in self._other_keys:
            self._other_keys.append(key[:40])

    def _makes_doubt(self, label: str, top: _Frame) -> bool:
        """Whether this label means that numbers with no name might not be the ids."""
        if self._has_unnamed_ids and top.key is None and self._line_has_row:
            return True  # the numbers before it on this line may be a time, or the line's number
        if names_ids(label) or not may_name_ids(label):
            return False
        self._scanner.wait(9)
        return bool(self._scanner.match(_STARTS_NUMBERS))

    def _refuse_to_guess(self) -> None:
        if self._has_unnamed_ids and self._doubtful_label:
            raise self._scanner.error(
                f"some numbers follow {self._doubtful_label!r} and some no name. Choose with --key"
            )

    def _parse(self, text: str, back: int) -> int:
        try:
            return items.parse_id(text.strip())
        except ValueError as error:
            what = f"{text[:40]!r} at position {self._position} {error}"
            raise self._scanner.error(what, back) from None

    def _no_ids(self) -> StreamersError:
        seen = ", ".join(self._other_keys) or "no other keys"
        return self._scanner.error(
            f"no list of ids under {', '.join(items.USUAL_KEYS)}. Found: {seen}. Choose with --key"
        )


def ids_in(text: str, place: str) -> Literals:
    """The rows in a cell or a value that was found at `place`."""
    return Literals(Scanner(iter([text]), place, is_part=True))
