"""`decode-tokens --inspect` in a pipe: a row for each token."""

from dataclasses import dataclass

from streamers.events import Event, Start, Token

from ..events import Write


def cells(token: Token) -> list[str]:
    """Its position, id, piece, bytes, text and a note."""
    number = "" if token.id is None else str(token.id)
    piece, note = _visible(token.piece or ""), "(split character)" * token.split
    return [str(token.position), number, piece, token.bytes, _visible(token.text), note]


def _visible(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


@dataclass
class TokenRows:
    write: Write
    as_json: bool

    def __call__(self, event: Event) -> None:
        if isinstance(event, Token):
            self.write((event.to_json() if self.as_json else "\t".join(cells(event))) + "\n")
        elif isinstance(event, Start) and event.index and not self.as_json:
            self.write("\n")
