"""A tokenizer's decoder as a row of stages."""

from collections.abc import Iterator
from typing import Any

from . import stages
from .stages import Fragment, Stage


class Chain:
    """Runs tokens through stages. Its state is the tuple of theirs."""

    def __init__(self, row: list[Stage]) -> None:
        self.row = row
        self.start = tuple(stage.start for stage in row)

    def step(self, state: Any, token_id: int, token: str) -> tuple[str, Any]:
        return self._pass_on([], state, [(token, False)])

    def step_bytes(self, state: Any, data: bytearray) -> tuple[str, Any]:
        """`step` for many tokens' bytes at once. Only for a chain that starts with `Utf8`."""
        assert isinstance(self.row[0], stages.Utf8)
        first, fragments = self.row[0].feed_bytes(state[0], data)
        return self._pass_on([first], state, fragments)

    def finish(self, state: Any) -> str:
        text = ""
        for stage, own in zip(self.row, state, strict=True):
            if text:
                own, fragments = stage.feed(own, text, True)
                text = "".join(fragment for fragment, _ in fragments)
            text += stage.finish(own)
        return text

    def pending_bytes(self, state: Any) -> int:
        return sum(stage.pending_bytes(own) for stage, own in zip(self.row, state, strict=True))

    def bytes_of(self, token: str) -> bytes:
        """What a token stands for away from the start of a text."""
        if isinstance(self.row[0], stages.Utf8):
            return self.row[0].to_bytes(token)
        falls_back = any(isinstance(stage, stages.ByteFallback) for stage in self.row)
        if falls_back and (byte := stages.fallback_byte(token)):
            return byte
        return self.step(self.step(self.start, 0, "\0")[1], 0, token)[0].encode()

    def _pass_on(self, done: list[Any], state: Any, fragments: list[Fragment]) -> tuple[str, Any]:
        for index in range(len(done), len(self.row)):
            own, passed = state[index], []
            for text, joined in fragments:
                own, more = self.row[index].feed(own, text, joined)
                passed += more
            done.append(own)
            fragments = passed
        return "".join([text for text, _ in fragments]), tuple(done)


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
        pairs = [pair for pair in stages.CLEAN_UP if pair[0] != " do not"]
        row += [stages.Fuse(), *(stages.Replace(old, new, True) for old, new in pairs)]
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
