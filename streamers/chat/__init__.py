"""Messages, conversations, lists of fields, long texts and answers with sources.

A job turns a `Question` into requests for any `ChatBackend`, such as a `Generator`.
"""

from typing import TYPE_CHECKING

from ..lazy import names_from

if TYPE_CHECKING:
    from .conversation import Conversation
    from .fields import schema_of_fields
    from .long_text import ask_about
    from .message_files import read_messages
    from .sources import SourcedAnswer, ask_with_sources
else:
    __getattr__ = names_from(
        __name__,
        {
            ".conversation": "Conversation",
            ".fields": "schema_of_fields",
            ".long_text": "ask_about",
            ".message_files": "read_messages",
            ".sources": "SourcedAnswer ask_with_sources",
        },
    )

__all__ = [
    "Conversation",
    "SourcedAnswer",
    "ask_about",
    "ask_with_sources",
    "read_messages",
    "schema_of_fields",
]
