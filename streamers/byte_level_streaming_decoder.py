from typing import Any

from .streaming_decoder import StreamingDecoder


class ByteLevelStreamingDecoder(StreamingDecoder):
    """The decoder for GPT-2 style vocabularies. Special tokens come out as written.

    It follows the tokenizer's own rules, so another kind of tokenizer decodes correctly too.
    """

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer, skip_special_tokens=False)
