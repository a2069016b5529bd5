"""Gives a tokenizer's tokens, and the rule by which they join: mostly a row of stages."""

import operator
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from os.path import commonprefix
from typing import Any, NamedTuple

from ..errors import UnknownTokenError
from . import stages
from .stages import Fragment, Stage

State = tuple[Any, ...]
"""The state of each stage, in order."""

MAX_HELD_IDS = 64

_ID_LIMIT = 2**31  # a larger number would overflow in the tokenizer's own look-up


class Chain:
    """Runs tokens through a row of stages. It keeps no state, so all streams can share it."""

    def __init__(self, row: list[Stage]) -> None:
        self.row = row
        self.start = tuple(stage.start for stage in row)

    @property
    def takes_bytes(self) -> bool:
        """Whether tokens are plain runs of bytes, so that `step_bytes` can be used."""
        return isinstance(self.row[0], stages.Utf8)

    def step(self, state: State, token_id: int, token: str) -> tuple[str, State]:
        """The text that one token releases, and the next state."""
        return self._pass_on([], state, [(token, False)])

    def step_bytes(self, state: State, data: bytearray) -> tuple[str, State]:
        """As `step`, for the bytes of many tokens at once."""
        assert isinstance(self.row[0], stages.Utf8)
        first_state, fragments = self.row[0].feed_bytes(state[0], data)
        return self._pass_on([first_state], state, fragments)

    def finish(self, state: State) -> str:
        """The text that is held. What one stage gives up still passes through the later ones."""
        text = ""
        for stage, own in zip(self.row, state, strict=True):
            if text:
                own, fragments = stage.feed(own, text, True)
                text = "".join(fragment for fragment, _ in fragments)
            text += stage.finish(own)
        return text

    def pending_bytes(self, state: State) -> int:
        return sum(stage.pending_bytes(own) for stage, own in zip(self.row, state, strict=True))

    def bytes_of(self, token: str) -> bytes:
        """What a token stands for away from the start of a text."""
        if isinstance(self.row[0], stages.Utf8):
            return self.row[0].to_bytes(token)
        falls_back = any(isinstance(stage, stages.ByteFallback) for stage in self.row)
        if falls_back and (byte := stages.fallback_byte(token)):
            return byte
        _, mid_text = self.step(self.start, 0, "\0")  # any token will do to leave the start
        text, _ = self.step(mid_text, 0, token)
        return text.encode()

    def _pass_on(
        self, new_states: list[Any], state: State, fragments: list[Fragment]
    ) -> tuple[str, State]:
        """Run `fragments` through the stages that have no state in `new_states` yet."""
        for index in range(len(new_states), len(self.row)):
            own = state[index]
            passed = []
            for text, joined in fragments:
                own, more = self.row[index].feed(own, text, joined)
                passed += more
            new_states.append(own)
            fragments = passed
        return "".join([text for text, _ in fragments]), tuple(new_states)


def chain_of(decoder: dict[str, Any] | None, clean_up: bool = False) -> Chain | None:
    """The chain for tokenizer.json's `decoder`, or None if stages can't follow it exactly."""
    row: list[Stage] = []
    for spec in _flatten(decoder or {"type": None}):
        merged = any(stage.merges for stage in row)
        stage = _stage_of(spec, merged)
        if stage is None or (merged and not stage.takes_fragments):
            return None
        row.append(stage)
    if clean_up:
        row.append(stages.Fuse())
        for old, new in stages.CLEAN_UP:
            if old != " do not":  # only `tokenizers` has this rule, and this is transformers' step
                row.append(stages.Replace(old, new, among_fragments=True))
    return Chain(row or [stages.Fuse()])


def _flatten(spec: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if spec["type"] == "Sequence":
        for inner in spec["decoders"]:
            yield from _flatten(inner)
    else:
        yield spec


def _stage_of(spec: dict[str, Any], merged: bool) -> Stage | None:
    match spec["type"]:
        case None:
            return stages.JoinWithSpaces()
        case "ByteLevel":
            return stages.Utf8(stages.unmap_byte_level)
        case "ByteFallback":
            return stages.ByteFallback()
        case "Fuse":
            return stages.Fuse()
        case "Replace" if spec["pattern"].get("String"):
            return stages.Replace(spec["pattern"]["String"], spec["content"], merged)
        case "Strip":
            return stages.Strip(spec["content"], spec["start"], spec["stop"])
        case "Metaspace":
            return stages.Metaspace(spec["replacement"], spec["prepend_scheme"] != "never")
        case "WordPiece":
            return stages.WordPiece(spec["prefix"], spec["cleanup"])
        case "BPEDecoder" if spec["suffix"]:
            return stages.Suffix(spec["suffix"])
        case "CTC":
            return stages.Ctc(spec["pad_token"], spec["word_delimiter_token"], spec["cleanup"])
    return None


class Window(NamedTuple):
    """The ids that are decoded again: those whose text went out last, and those held since."""

    context: tuple[int, ...] = ()
    held: tuple[int, ...] = ()


class Redecoder:
    """A rule with the methods of a `Chain`, which needs only a function from ids to text."""

    start = Window()

    def __init__(self, decode: Callable[[list[int]], str]) -> None:
        self._decode = decode

    def step(self, state: Window, token_id: int, token: str) -> tuple[str, Window]:
        longer = Window(state.context, (*state.held, token_id))
        text = self.finish(longer)
        if not text and longer.held[-2:] == (token_id, token_id):
            return "", state  # a run of padding adds nothing to the context
        is_unfinished = not text or text.endswith("\ufffd")
        if is_unfinished and len(longer.held) < MAX_HELD_IDS:
            return "", longer
        return text, Window(context=longer.held)

    def finish(self, state: Window) -> str:
        """The text that the held ids add to their context."""
        if not state.held:
            return ""
        after = self._decode([*state.context, *state.held])
        before = self._decode(list(state.context)) if state.context else ""
        return after[len(commonprefix([before, after])) :]  # noqa: RUF071 (these are no paths)

    def pending_bytes(self, state: Window) -> int:
        """1 if a character is unfinished. How many of its bytes are held can't be seen."""
        return 1 if self.finish(state).endswith("\ufffd") else 0

    def bytes_of(self, token: str) -> bytes:
        return token.encode()


class Lexicon:
    """Looks tokens up on demand.

    `lookup` gives None for an id that the tokenizer lacks. `measure` gives the size, which can be
    slow to find, and is asked for only when it is needed.
    """

    def __init__(
        self,
        lookup: Callable[[int], str | None],
        is_special: Callable[[int], bool],
        measure: Callable[[], int],
        rule: Chain | Redecoder,
    ) -> None:
        self._lookup = lookup
        self.is_special = lru_cache(maxsize=None)(is_special)
        self._measure = measure
        self.rule = rule

    @cached_property
    def size(self) -> int:
        """One more than the highest id."""
        return self._measure()

    def has(self, token_id: int) -> bool:
        return 0 <= token_id < _ID_LIMIT and self._lookup(token_id) is not None

    def token(self, token_id: Any) -> str:
        """The token as the rule reads it. Anything but a known id is an `UnknownTokenError`."""
        number = operator.index(token_id) if hasattr(token_id, "__index__") else -1
        token = self._lookup(number) if 0 <= number < _ID_LIMIT else None
        if token is None:
            raise UnknownTokenError(token_id, self.size)
        return token

    def bytes_of(self, token_id: int) -> bytes:
        return self.rule.bytes_of(self.token(token_id))
