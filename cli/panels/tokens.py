"""`decode-tokens --inspect` on a terminal: a table, then the text with each token coloured."""

from dataclasses import dataclass, field

from rich.cells import cell_len

from streamers.events import End, Event, Start, Token

from ..events import Write
from ..outputs.inspection import cells
from .styles import paint

_RECAP_TOKENS = 2000


@dataclass
class TokenTable:
    write: Write
    _recap: list[str] = field(default_factory=list)

    def __call__(self, event: Event) -> None:
        if isinstance(event, Start):
            heading = f"{'position':>8} {'id':>7}  {'piece':<18} {'bytes':<24} text"
            self.write("\n" * bool(event.index) + paint(heading, "bold") + "\n")
            self._recap = []
        elif isinstance(event, Token):
            position, number, piece, data, text, note = cells(event)
            text = paint(text, ("even", "odd")[event.position % 2])
            self._recap += [text] * (len(self._recap) <= _RECAP_TOKENS)
            left = f"{position:>8} {number:>7}  {piece}{' ' * (18 - cell_len(piece))}"
            self.write(f"{left} {paint(data.ljust(24), 'dim')} {text} {paint(note, 'dim')}\n")
        elif isinstance(event, End) and 0 < len(self._recap) <= _RECAP_TOKENS:
            self.write("\n" + "".join(self._recap) + "\n")
