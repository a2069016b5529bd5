"""Finds the fenced code in Markdown, a line at a time.

It allows what models often write and CommonMark does not: code in a list that is indented less
than its fence, a fence that opens at the end of a line of prose, and a block within a block.
"""

import re
from dataclasses import dataclass, field

_MARGIN = re.compile(r"(?:[ \t>]|[-*+][ \t]|[0-9]{1,9}[.)][ \t])*+")
_OPENING = re.compile(_MARGIN.pattern + r"(?P<marker>`{3,}+(?!.*`)|~{3,}+)(?P<info>.*)")
# After prose, only a language's name may follow the marker. A colon before it leaves less doubt.
_LATE_OPENINGS = (
    re.compile(r"(?P<marker>(?<!`)`{3,}+)(?P<info>(?:[A-Za-z][\w+#-]*+)?)\s*+$"),
    re.compile(r":[ \t]*+(?P<marker>`{3,}+|~{3,}+)(?P<info>[^`]*+)$"),
)
_INLINE_CODE = re.compile(r"(?<!`)(`{3,}+)[^`]++\1")
_QUOTE_MARK = re.compile(r"[ \t]*> ?")
_MAX_CLOSING_INDENT = 3  # more than the opening fence's


@dataclass
class Fence:
    """An open block of code."""

    marker: str
    """Such as three backticks."""
    info: str
    """What follows the marker, which is usually the name of a language."""
    quotes: int
    """How many block quotes it is in."""
    indent: int
    """How much of its lines' indentation belongs to the Markdown, and not to the code."""
    _closing_indent: int = field(init=False)

    def __post_init__(self) -> None:
        self._closing_indent = self.indent + _MAX_CLOSING_INDENT

    @classmethod
    def opened_by(cls, line: str) -> "Fence | None":
        found = _OPENING.match(line)
        return cls._found_in(line, found) if found else None

    @classmethod
    def opened_late_by(cls, line: str) -> "Fence | None":
        """The fence that ends a line of prose, as in "Run this: ```sh"."""
        prose = _INLINE_CODE.sub("code", line)
        for opening in _LATE_OPENINGS:
            if found := opening.search(prose):
                return cls._found_in(line, found)
        return None

    @classmethod
    def _found_in(cls, line: str, found: re.Match[str]) -> "Fence":
        margin = _MARGIN.match(line)[0]  # type: ignore[index]  # it may be empty, so it matches
        after_quotes = re.split("> ?", margin)[-1]
        return cls(found["marker"], found["info"].strip(), margin.count(">"), len(after_quotes))

    def is_closed_by(self, line: str) -> bool:
        text = self._unquoted(line)
        if text is None or len(_indentation(text)) > self._closing_indent:
            return False
        text = text.strip()
        return text.startswith(self.marker) and not text.strip(self.marker[0])

    def is_nested_by(self, line: str) -> bool:
        """Whether the line opens a block with a language, whose end would look like this one's."""
        text = self._unquoted(line) or ""
        inner = Fence.opened_by(text)
        if inner is None or inner.indent > self._closing_indent:
            return False
        language = text.lstrip().removeprefix(self.marker).lstrip(self.marker[0])
        return text.lstrip().startswith(self.marker) and language[:1].isalpha()

    def holds(self, line: str) -> bool:
        """False for a line that ends a quote which the code is in, and so the code too."""
        return self._unquoted(line) is not None

    def is_surely_code(self, start: str) -> bool:
        """Whether a line that starts so is code, however it goes on."""
        text = self._unquoted(start) or ""
        return bool(text.strip().strip(self.marker[0]))

    def code_of(self, line: str) -> str:
        """The block's next line, without its margin."""
        text = self._unquoted(line) or ""
        if text.strip():
            self.indent = min(self.indent, len(_indentation(text)))
        return text[self.indent :]

    def _unquoted(self, line: str) -> str | None:
        for _ in range(self.quotes):
            mark = _QUOTE_MARK.match(line)
            if not mark:
                return None
            line = line[mark.end() :]
        return line


class FirstBlock:
    """Takes an answer as it comes, and gives the code of its first fenced block.

    A fence at the end of a line of prose may be a mere mention. So the lines after it are held
    until it is closed, and dropped if another block opens first.
    """

    def __init__(self) -> None:
        self.fence: Fence | None = None
        self.is_over = False
        self.length = 0
        """How many characters of the answer it has read. It reads none after the block."""
        self._line = ""
        self._is_in_code = False  # whether this line is being passed on as it comes
        self._inner_blocks = 0  # that are open in the code, as they may be in a README
        self._late_fence: Fence | None = None
        self._late_code = ""

    def feed(self, text: str) -> str:
        code = ""
        for part in re.findall(r"[^\n]*\n|[^\n]+", text):
            if not self.is_over:
                self.length += len(part)
                code += self._take(part)
        return code

    def finish(self) -> str:
        """The code that was held when the answer ended."""
        code = self._end_line() if self._line else ""
        late = self._late_fence
        if not self.fence and late and late.info and self._late_code:
            self.fence = late
            return self._late_code
        return code

    def _take(self, part: str) -> str:
        self._line += part
        code = ""
        if self._is_in_code:
            code = part
        elif self.fence and not part.endswith("\n") and self.fence.is_surely_code(self._line):
            self._is_in_code = True
            code = self.fence.code_of(self._line)
        if part.endswith("\n"):
            code += self._end_line()
        return code

    def _end_line(self) -> str:
        """The line's code, unless that has been passed on."""
        line, self._line = self._line, ""
        was_passed_on, self._is_in_code = self._is_in_code, False
        if not self.fence:
            return self._look_for_block(line)
        if self.fence.is_nested_by(line):
            self._inner_blocks += 1
        elif self._inner_blocks and self.fence.is_closed_by(line):
            self._inner_blocks -= 1
        elif self.fence.is_closed_by(line) or not self.fence.holds(line):
            self.is_over = True
            return ""
        return "" if was_passed_on else _code_line(self.fence, line)

    def _look_for_block(self, line: str) -> str:
        """The code of a block that was opened late, once this line has closed it."""
        late = self._late_fence
        if late is None:
            self.fence = Fence.opened_by(line)
            self._late_fence = Fence.opened_late_by(line)
            return ""
        if late.is_nested_by(line):
            self.fence = Fence.opened_by(line)
            return ""
        if not late.holds(line):  # its quote has ended
            self.fence, self.is_over = late, True
            return self._late_code
        # A model that opens a fence in mid-line may close it there too.
        before, marker, after = line.partition(late.marker)
        last_code = late.code_of(before)
        stands_first = not last_code.strip() and not after.lstrip("`")[:1].strip()
        stands_last = not after.strip() and not before[-1:].isspace()
        if marker and (stands_first or stands_last):
            self.fence, self.is_over = late, True
            return self._late_code + (f"{last_code}\n" if last_code.strip() else "")
        self._late_code += _code_line(late, line)
        return ""


def _code_line(fence: Fence, line: str) -> str:
    text = line.rstrip("\r\n")
    return fence.code_of(text) + line[len(text) :]


def _indentation(line: str) -> str:
    return line[: len(line) - len(line.lstrip(" \t"))]
