from streamers import PromptTooLongError, UnknownTokenError


class UsageError(Exception):
    """The command line is wrong: exit code 2."""


class Failed(Exception):
    """Something failed and has been reported: exit code 1."""


def explain(error: BaseException) -> str:
    """An error's message, with the command line's remedy where the library can't know it."""
    if isinstance(error, PromptTooLongError):
        return f"{error}.\nUse --split to answer it in pieces, or a larger context (-c) or model."
    if isinstance(error, UnknownTokenError):
        return f"{error}.\nName the right tokenizer with -m, or carry on with --unknown skip."
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
