"""Flags that people bring from `whisper` and `whisper-cli`, and how they are spelled here.

They are refused before parsing, because the parser would read `-osrt` as `-o srt`, and the
`False` of `--word-timestamps False` as a file.
"""

from itertools import pairwise, takewhile

from ..errors import UsageError

_SAME = "initial_prompt output_dir beam_size compute_type max_line_width max_line_count"
_OURS = {f"--{name}": f"--{name.replace('_', '-')}" for name in _SAME.split()} | {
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
_SWITCHES = ("--word-timestamps", "--timestamps", "--verbose", "--no-vad", "--overwrite", "--live")


def refuse_other_spellings(arguments: list[str]) -> None:
    for before, argument in pairwise(takewhile(lambda each: each != "--", arguments)):
        flag = argument.partition("=")[0]
        if flag in _OURS and before != "--initial-prompt":
            raise UsageError(f"there is no {flag} here. Use {_OURS[flag]}.")
        if before in _SWITCHES and argument.lower() in ("true", "false"):
            raise UsageError(f"{before} takes no {argument}. Give it alone, or leave it out.")
