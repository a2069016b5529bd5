"""Recognises command lines that people bring from other tools, and tells them ours.

They are refused before parsing, because the parser would read whisper-cli's `-osrt` as `-o srt`,
and the `False` of `--word-timestamps False` as a file.
"""

import os
import shlex
from collections.abc import Collection
from itertools import pairwise, takewhile

from streamers.errors import UsageError

# The commands of ollama and llm.
_OTHER_COMMANDS = {
    "pull": "models pull",
    "list": "models list",
    "ls": "models list",
    "ps": "models list",
    "stop": "models stop",
    "rm": "models remove",
    "remove": "models remove",
    "prompt": "generate",
    "ask": "generate",
    "logs": "history",
    "help": "--help",
    "version": "--version",
}
_ROOT_OPTIONS = ("-h", "--help", "--version", "--")
_TEXT_OPTIONS = ("--system", "--stop", "--choice", "--into")  # whose value may look like a flag
_MAX_QUOTED_CHARACTERS = 200

# The flags of whisper and whisper-cli.
_SAME_WITH_DASHES = "initial_prompt output_dir beam_size compute_type max_line_width max_line_count"
_WHISPER_FLAGS = {
    f"--{name}": f"--{name.replace('_', '-')}" for name in _SAME_WITH_DASHES.split()
} | {
    "--output_format": "--format",
    "--output-format": "--format",
    "--word_timestamps": "--word-timestamps, with no True or False",
    "--vad_filter": "nothing, since voice detection is on, or --no-vad",
    "--fp16": "--compute-type",
    "--model_dir": "the variable STREAMGEN_CACHE_DIR",
    "--model_directory": "--model",
    "--local_files_only": "--offline",
    "--live_transcribe": "--mic",
    "--prompt": "--initial-prompt",
    "--translate": "--task translate",
    "-tr": "--task translate",
    "-of": "--output-file",
    "-ot": "--start, in seconds",
    "--offset-t": "--start, in seconds",
    "--duration": "--end, in seconds",
    "--clip_timestamps": "--start and --end",
    "--diarize": "--speakers, or --channels",
    "-di": "--channels",
    "-tdrz": "--speakers",
    "-on": "--start, in seconds",
    "-owts": "--format srt --beside",
    "-ml": "--max-line-width",
    "-otxt": "--format text --beside",
    "-osrt": "--format srt --beside",
    "-ovtt": "--format vtt --beside",
    "-ocsv": "--format tsv --beside",
    "-olrc": "--format srt --beside",
    "-oj": "--format json --beside",
    "-ojf": "--format json --word-timestamps --beside",
}
_WHISPER_SWITCHES = (
    "--word-timestamps",
    "--timestamps",
    "--verbose",
    "--no-vad",
    "--overwrite",
    "--live",
)


def refuse_habits(arguments: list[str], commands: Collection[str]) -> None:
    """Raise a `UsageError` that gives our command, if these arguments are another tool's."""
    if not arguments or arguments[0] in _ROOT_OPTIONS:
        return
    first, *rest = arguments
    if first == "transcribe":
        _refuse_whisper_flags(arguments)
    elif first in ("generate", "chat") and (ours := _with_our_flags(rest)) != rest:
        cause = "there is no -s here" if "-s" in rest else "-c is the context size here"
        raise _use_instead(cause, [first, *ours])
    elif first not in commands and (meant := _command_meant(first, rest, commands)):
        is_a_word = first.isalpha()
        cause = f"there is no command {first}" if is_a_word else "name the command first"
        raise _use_instead(cause, meant)


def _command_meant(first: str, rest: list[str], commands: Collection[str]) -> list[str] | None:
    """None for a mistyped command, for which Typer names the nearest."""
    from difflib import get_close_matches

    if first in _OTHER_COMMANDS:
        return [*_OTHER_COMMANDS[first].split(), *_with_our_flags(rest)]
    if first == "run":  # ollama run MODEL [PROMPT]
        if not rest:
            return ["chat"]
        model, *words = rest
        return ["generate", "-m", model, " ".join(words)] if words else ["chat", "-m", model]
    if get_close_matches(first, commands):
        return None
    if os.path.exists(first):  # noqa: PTH110  Path's version raises on a long question
        return ["transcribe", first, *rest]
    words = [first, *rest]
    if not any(word.startswith("-") for word in words):  # a question, perhaps without its quotes
        return ["generate", " ".join(words)]
    return ["generate", *_with_our_flags(words)]


def _with_our_flags(arguments: list[str]) -> list[str]:
    """In llm, -c continues the conversation and -s gives the system prompt."""
    ours = list(arguments)
    for at, argument in enumerate(_before_separator(arguments)):
        is_a_value = at > 0 and arguments[at - 1] in _TEXT_OPTIONS
        following = arguments[at + 1] if at + 1 < len(arguments) else ""
        if argument == "-c" and not is_a_value and not _looks_like_a_size(following):
            ours[at] = "--continue"
        elif argument == "-s" and not is_a_value:
            ours[at] = "--system"
    return ours


def _looks_like_a_size(text: str) -> bool:
    """A mistyped size such as 8k is left for the parser to explain."""
    return text.strip().lstrip("+-")[:1].isdigit() and " " not in text.strip()


def _refuse_whisper_flags(arguments: list[str]) -> None:
    for before, argument in pairwise(_before_separator(arguments)):
        flag = argument.partition("=")[0]
        if flag in _WHISPER_FLAGS and before != "--initial-prompt":
            raise UsageError(f"there is no {flag} here. Use {_WHISPER_FLAGS[flag]}.")
        if before in _WHISPER_SWITCHES and argument.lower() in ("true", "false"):
            raise UsageError(f"{before} takes no {argument}. Give it alone, or leave it out.")


def _before_separator(arguments: list[str]) -> list[str]:
    return list(takewhile(lambda argument: argument != "--", arguments))


def _use_instead(cause: str, arguments: list[str]) -> UsageError:
    shown = ["..." if _is_unwieldy(argument) else argument for argument in arguments]
    return UsageError(f"{cause}. You may want:\nstreamgen {shlex.join(shown)}")


def _is_unwieldy(argument: str) -> bool:
    return "\n" in argument or len(argument) > _MAX_QUOTED_CHARACTERS
