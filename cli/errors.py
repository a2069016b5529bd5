"""The ways in which a command fails, which `app.py` turns into messages and exit codes."""

REMEDIES = {
    "prompt_too_long": ".\nUse --search for a question, or --merge for a summary.",
    "unknown_token": ".\nName the right tokenizer with -m, or carry on with --unknown skip.",
}
"""What the command line adds to an error of the library, by its code."""


class Failed(Exception):
    """Something failed and has been reported: exit code 1."""


def explain(error: BaseException) -> str:
    """An error's message, without the number that Python puts in that of an `OSError`."""
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)
