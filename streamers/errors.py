"""Errors that bad input, models and devices raise. Each names the value and the remedy."""


class StreamersError(Exception):
    """The base of the errors that a user can put right. An `Error` event carries its `code`."""

    code = ""


class EngineError(StreamersError):
    """The engine failed at work on a request that was in order, as when memory runs out."""

    code = "internal"


class DeviceLostError(EngineError):
    """A GPU has failed, and this process can't use it again."""

    code = "device_lost"


class RequestError(ValueError):
    """A request can't have the value that was given for its `field`."""

    def __init__(self, message: str, field: str) -> None:
        super().__init__(message, field)
        self.field = field

    def __str__(self) -> str:
        return str(self.args[0])


class UnfinishedCallError(StreamersError):
    """The model began a call of a tool, and the answer ended without the whole of it."""

    code = "unfinished_call"


class NoVisionError(StreamersError, ValueError):
    """A prompt has a picture, and the model can't see."""

    code = "no_vision"


class UnknownTokenError(StreamersError, ValueError):
    """An id is not in the vocabulary. `position` counts from 0, and is None for a lone id."""

    code = "unknown_token"

    def __init__(self, token_id: object, size: int, position: int | None = None) -> None:
        super().__init__(token_id, size, position)
        self.token_id = token_id
        self.size = size
        self.position = position

    def __str__(self) -> str:
        where = "" if self.position is None else f" at position {self.position}"
        return f"id {self.token_id!r}{where} is not in the vocabulary (0 to {self.size - 1})"

    def at(self, position: int) -> "UnknownTokenError":
        return UnknownTokenError(self.token_id, self.size, position)


class PromptTooLongError(StreamersError, ValueError):
    """A prompt of `tokens` leaves no room for an answer in a context of `limit`."""

    code = "prompt_too_long"

    def __init__(self, tokens: int, limit: int, exact: bool = True) -> None:
        super().__init__(tokens, limit, exact)
        self.exact = exact
        self.tokens = tokens
        self.limit = limit

    def __str__(self) -> str:
        count = self.tokens if self.exact else f"about {self.tokens}"
        return f"the prompt has {count} tokens and the context holds {self.limit}"


class TextTooLongError(StreamersError, ValueError):
    """Text number `index`, of a `length` such as "600 tokens", is too long to be embedded."""

    code = "text_too_long"

    def __init__(self, index: int, length: str, limit: int) -> None:
        super().__init__(index, length, limit)
        self.index = index
        self.length = length
        self.limit = limit

    def __str__(self) -> str:
        return (
            f"text {self.index} has {self.length}, and the model takes {self.limit:,} tokens. "
            "Cut it into shorter texts."
        )


class UsageError(ValueError):
    """What was asked for is wrong in itself, as a list of fields with one name twice is.

    `options` has the flags of the command that are at fault, such as `--keep`, where it has any.
    """

    def __init__(self, message: str, *options: str) -> None:
        super().__init__(message)
        self.options = options


class OutputError(StreamersError):
    """A result can't be written, as when the disk is full or its file belongs to someone else."""
