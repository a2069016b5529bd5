"""Makes a `Vocabulary` of any kind of tokenizer, which remembers the steps of its decoding."""

import json
import operator
from collections.abc import Mapping
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any

from .chain import Chain, Lexicon, Redecoder, chain_of

if TYPE_CHECKING:
    from .byte_table import ByteTable


Node = dict[Any, Any]
STATE = object()
"""The key under which a node keeps the rule's state."""
Step = tuple[str | None, Node]
"""The text that an id releases, if any, and the node that it leads to."""
MAX_STEPS = 400_000  # about 60 MB; past this the steps are forgotten and learnt again

_CLEAN_UP = "clean_up_tokenization_spaces"


class Automaton:
    """Remembers a rule's steps, so that an id seen before in the same state costs one look-up.

    A node is a dict from an id to `(text, next node)`. Nodes fill as ids arrive, so there is no
    table to build before the first word, and all of a tokenizer's decoders share them.
    """

    def __init__(self, lexicon: Lexicon, skip_special: bool) -> None:
        self.rule = lexicon.rule
        self.start: Node = {STATE: self.rule.start}
        self._lexicon = lexicon
        self._skip_special = skip_special
        self._nodes: dict[object, Node] = {self.rule.start: self.start}
        self._steps = 0
        self._table: ByteTable | None = None

    def learn(self, node: Node, token_id: Any) -> Step:
        """Work out a step that `node` lacks, and remember it."""
        token = self._lexicon.token(token_id)
        token_id = operator.index(token_id)
        if self._steps >= MAX_STEPS:
            self._forget()
        if self._skip_special and self._lexicon.is_special(token_id):
            text = ""
            state = node[STATE]
        else:
            text, state = self.rule.step(node[STATE], token_id, token)
        self._steps += 1
        step = (text or None, self._node(state))
        node[token_id] = step
        return step

    def jump(self, node: Node, ids: Any) -> Step | None:
        """Take a whole array in one step. None unless its tokens are plain runs of bytes."""
        if not (isinstance(self.rule, Chain) and self.rule.takes_bytes):
            return None
        if self._table is None:
            from .byte_table import ByteTable

            self._table = ByteTable(self._lexicon, self._skip_special)
        data = self._table.join(ids)
        if not data:
            return None
        text, state = self.rule.step_bytes(node[STATE], data)
        return text or None, self._node(state)

    def _node(self, state: object) -> Node:
        """The one node of a state. `setdefault` keeps two threads from making one each."""
        return self._nodes.get(state) or self._nodes.setdefault(state, {STATE: state})

    def _forget(self) -> None:
        # Decoders that stand on an old node still work: their next new step leads to a new one.
        self.start = {STATE: self.rule.start}
        self._nodes = {self.rule.start: self.start}
        self._steps = 0


class Vocabulary(Lexicon):
    """A lexicon, together with the steps that its decoders have learnt."""

    @cached_property
    def automata(self) -> dict[bool, Automaton]:
        """One for decoders that skip special tokens (True), and one for those that keep them."""
        return {skip: Automaton(self, skip) for skip in (False, True)}


def vocabulary_of(tokenizer: Any, decode_kwargs: Mapping[str, Any] | None = None) -> Vocabulary:
    """The shared vocabulary of a `tokenizers`, transformers or backend tokenizer."""
    own = getattr(tokenizer, "vocabulary", tokenizer)
    options = {_CLEAN_UP: False, **(decode_kwargs or {})}
    if isinstance(own, Vocabulary):
        if options != {_CLEAN_UP: False}:
            raise ValueError(f"this tokenizer takes no decode_kwargs, but got {decode_kwargs}")
        return own
    fast = getattr(tokenizer, "backend_tokenizer", tokenizer)
    has_other_options = any(name != _CLEAN_UP for name in options)
    if hasattr(fast, "id_to_token") and not has_other_options:
        # A tokenizer can be changed after its first use, so what could change is in the key
        # of the cache.
        added = fast.get_added_tokens_decoder().values()
        specials = frozenset(token.content for token in added if token.special)
        return _from_fast(fast, _decoder_json(fast), specials, len(added), bool(options[_CLEAN_UP]))
    if hasattr(tokenizer, "convert_ids_to_tokens"):
        return _from_transformers(tokenizer, options)
    if hasattr(fast, "id_to_token"):
        raise ValueError(f"of decode_kwargs, a Tokenizer knows only {_CLEAN_UP}: {decode_kwargs}")
    raise TypeError(f"expected a tokenizer, not {type(tokenizer).__name__}")


def _decoder_json(tokenizer: Any) -> bytes:
    try:
        return bytes(tokenizer.decoder.__getstate__()) if tokenizer.decoder else b"null"
    except Exception:  # a decoder written in Python has no JSON, and says so with a bare Exception
        return b'{"type": "Custom"}'


@lru_cache(maxsize=8)
def _from_fast(
    tokenizer: Any, decoder: bytes, specials: frozenset[str], added: int, clean_up: bool
) -> Vocabulary:
    """The vocabulary of a `tokenizers.Tokenizer`. `added` is only a part of the cache's key."""
    chain = chain_of(json.loads(decoder), clean_up)
    return Vocabulary(
        lookup=tokenizer.id_to_token,
        is_special=lambda token_id: tokenizer.id_to_token(token_id) in specials,
        measure=lambda: max(tokenizer.get_vocab().values(), default=-1) + 1,
        rule=chain or Redecoder(lambda ids: tokenizer.decode(ids, skip_special_tokens=False)),
    )


def _from_transformers(tokenizer: Any, options: dict[str, Any]) -> Vocabulary:
    tokens = {token_id: token for token, token_id in tokenizer.get_vocab().items()}
    special_ids = frozenset(tokenizer.all_special_ids)
    return Vocabulary(
        lookup=tokens.get,
        is_special=special_ids.__contains__,
        measure=lambda: max(tokens) + 1,
        rule=Redecoder(lambda ids: tokenizer.decode(ids, **options)),
    )
