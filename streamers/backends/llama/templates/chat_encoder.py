"""Turns a conversation into the ids that a model reads, for generating and for counting alike."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from typing import Any, Protocol

from ....chat.messages import Message, Picture, Tool
from ....errors import StreamersError
from ....filters.call_formats import DEFAULT_FORMAT, CallFormat
from ....filters.thinking import HARMONY_REASONING, Dialect, ThinkingSplitter, closing
from .chat_template import ChatTemplate
from .tool_turns import OWN_TAGS
from .turn_forms import Turn, tidied

_REMEMBERED_TEXTS = 256  # since a conversation repeats its turns
_GAP_CODE_POINTS = range(0x10FFFD, 0xE000, -1)  # private-use characters come first


class ChatTokenizer(Protocol):
    """Says what a `ChatEncoder` needs from a GGUF file's tokenizer or a tokenizer.json."""

    @property
    def chat_template(self) -> str: ...
    @property
    def tool_use_template(self) -> str: ...
    @property
    def bos_token(self) -> str: ...
    @property
    def eos_token(self) -> str: ...
    def encode(self, text: str, parse_special: bool = True) -> list[int]: ...
    def encode_continuation(self, text: str) -> list[int]: ...
    def with_bos(self, ids: list[int]) -> list[int]: ...
    def id_to_token(self, token_id: int) -> str | None: ...
    def is_control(self, token_id: int) -> bool: ...
    def is_user_defined(self, token_id: int) -> bool: ...


class ChatEncoder:
    """Encodes conversations in one model's template.

    A marker that a message quotes, such as `<|im_end|>`, stays text. To keep it so, a character
    that no message has is put inside it, and the rendered prompt is encoded in parts, cut there.
    A picture goes through the template as another such character, so no text can pass for one.
    """

    def __init__(
        self, tokenizer: ChatTokenizer, picture_ids: Callable[[Picture], list[int]] | None = None
    ) -> None:
        self._tokenizer = tokenizer
        self._picture_ids = picture_ids
        self._sources = tokenizer.chat_template + tokenizer.tool_use_template
        self._template = self._compile(tokenizer.chat_template or tokenizer.tool_use_template)
        self._markers_in = lru_cache(_REMEMBERED_TEXTS)(self._find_markers)

    @property
    def call_format(self) -> CallFormat:
        """The format in which the prompts ask the model to call tools."""
        return self._tool_template.call_format or DEFAULT_FORMAT

    @property
    def tool_source(self) -> str:
        """The source of the template that is used when there are tools."""
        return self._tool_template.source

    @property
    def has_unknown_call_format(self) -> bool:
        """Whether the model is to call tools in another way than it was trained to."""
        template = self._tool_template
        has_unused_template = self._tokenizer.tool_use_template not in ("", template.source)
        return not template.call_format and (template.has_unknown_format or has_unused_template)

    def encode(
        self,
        messages: Sequence[Turn],
        thinking: bool,
        tools: Sequence[Tool] = (),
        variables: Mapping[str, Any] | None = None,
        effort: str | None = None,
    ) -> list[int]:
        """Return the ids up to where the answer starts, or goes on if the last message began it."""
        is_begun = ends_with_begun_answer(messages)
        unused = _unused_characters([*messages, *tools, variables or {}])
        gap = next(unused)
        messages, pictures = _with_pictures_as_characters(messages, unused)
        messages = tidied(messages)
        own_tags = OWN_TAGS if tools else ()
        guard = partial(self._break_markers, gap=gap, own_tags=own_tags)
        messages, tools, variables = _map_strings([messages, tools, variables or {}], guard)
        template = (self._tool_template if tools else self._template).with_variables(variables)
        if effort is not None:
            template = template.with_effort(effort)
        if is_begun:
            render = partial(template.render, messages[:-1], tools=tools)
            text = without_reasoning(render, Dialect(template.source)) + messages[-1]["content"]
        else:
            text = self._render(template, messages, thinking, tools)
        return self._tokenizer.with_bos(self._encode_parts(text, gap, pictures))

    def _encode_parts(self, text: str, gap: str, pictures: dict[str, Picture]) -> list[int]:
        if not all(character in text for character in pictures):
            raise StreamersError(
                "the model's chat template leaves out a picture. Put it in a user's message."
            )
        first, *rest = re.split(f"([{gap}{''.join(pictures)}])", text)
        ids = self._tokenizer.encode(first)
        for character, part in zip(rest[::2], rest[1::2], strict=True):
            if character in pictures:
                assert self._picture_ids, "only a loaded model is given pictures"
                ids += self._picture_ids(pictures[character])
            ids += self._tokenizer.encode_continuation(part)
        return ids

    @cached_property
    def _tool_template(self) -> ChatTemplate:
        """The model's separate template for tools, if it has one whose calls we can read."""
        if source := self._tokenizer.tool_use_template:
            with suppress(StreamersError):
                template = self._compile(source)
                if template.call_format:
                    return template
        return self._template

    def _compile(self, source: str) -> ChatTemplate:
        tokenizer = self._tokenizer
        return ChatTemplate(source, tokenizer.bos_token, tokenizer.eos_token, self._has_token)

    def _has_token(self, marker: str) -> bool:
        return len(self._tokenizer.encode_continuation(marker)) == 1

    def _render(
        self,
        template: ChatTemplate,
        messages: Sequence[Turn],
        thinking: bool,
        tools: Sequence[Tool],
    ) -> str:
        dialect = Dialect(template.source)
        render = partial(template.render, messages, tools=tools)
        if thinking:
            return render(True)
        if tools and self.call_format.replaces_answer and dialect.headers:
            # The next header is left to the model, since it tells a call from an answer.
            return render(False) + HARMONY_REASONING + dialect.headers.between
        return without_reasoning(render, dialect)

    def _break_markers(self, text: str, gap: str, own_tags: tuple[str, ...]) -> str:
        for marker in self._markers_in(text).union(own_tags):
            if len(marker) > 1:
                text = text.replace(marker, marker[0] + gap + marker[1:])
        return text

    def _find_markers(self, text: str) -> set[str]:
        tokenizer = self._tokenizer
        markers = set()
        for token_id in set(tokenizer.encode(text)):
            if tokenizer.is_control(token_id):
                markers.add(tokenizer.id_to_token(token_id) or "")
            elif tokenizer.is_user_defined(token_id):  # these can also be runs of spaces, or HTML
                name = tokenizer.id_to_token(token_id) or ""
                if name.startswith(("<", "[", "｜")) and name in self._sources:
                    markers.add(name)
        return markers


def ends_with_begun_answer(messages: Sequence[Turn]) -> bool:
    """Say whether the last message is the start of an answer, which is to be continued."""
    if len(messages) < 2 or messages[-1].get("tool_calls"):
        return False
    return messages[-1].get("role") == "assistant" and isinstance(messages[-1].get("content"), str)


def without_reasoning(render: Callable[[bool], str], dialect: Dialect) -> str:
    """Render a prompt with reasoning turned off, by whatever means the template offers.

    `render` takes the template's own switch. If that does nothing, an empty reasoning is added.
    """
    text = render(False)
    if way_out := ThinkingSplitter(text, dialect).way_out():  # the template opened the reasoning
        return text + way_out.removeprefix("\n")
    is_closed = text.rstrip().endswith(tuple(dialect.spans.values()))
    if is_closed or text != render(True):
        return text
    if dialect.span:
        opener, closer = dialect.span
        return text + opener + closing(closer)
    if dialect.headers:
        if text.endswith(dialect.headers.message_end):
            text += dialect.headers.message_start
        return text + dialect.headers.answer
    return text


def _unused_characters(messages: Sequence[Turn]) -> Iterator[str]:
    text = json.dumps(list(messages), ensure_ascii=False, default=repr)
    return (character for character in map(chr, _GAP_CODE_POINTS) if character not in text)


def _with_pictures_as_characters(
    messages: Sequence[Turn], unused: Iterator[str]
) -> tuple[list[Turn], dict[str, Picture]]:
    """Return the messages with text alone, and the picture that each new character stands for."""
    pictures: dict[str, Picture] = {}
    turns = []
    for turn in messages:
        message = Message.from_dict(turn)
        text = ""
        for part in message.parts:
            if isinstance(part, Picture):
                character = next(unused)
                pictures[character] = part
                text += character
            else:
                text += part
        turns.append({**turn, "content": text} if message.pictures else turn)
    return turns, pictures


def _map_strings(value: Any, change: Callable[[str], str]) -> Any:
    """Copy a JSON-like value, changing each string in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, Mapping):
        return {
            _map_strings(key, change): _map_strings(item, change) for key, item in value.items()
        }
    if isinstance(value, Sequence):
        return [_map_strings(item, change) for item in value]
    return value
