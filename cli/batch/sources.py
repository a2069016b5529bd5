"""Keeps `--output-file`, and the files beside it, from replacing any file that the run reads."""

import os
from collections.abc import Iterator
from pathlib import Path

from ..inputs.documents.selection import Selection
from ..options.answer import AnswerOptions
from ..options.batch import BatchOptions
from ..options.chat_model import ChatModelOptions
from ..options.config_file import config_path
from ..options.prompt import PromptOptions
from ..options.tools import ToolOptions
from ..outputs.clashes import refuse_writing_inputs
from ..outputs.records.job_file import SIDE_SUFFIXES

_MODEL_SUFFIXES = (".gguf", ".safetensors", ".bin", ".json", ".jinja", ".model")


def protect_sources(
    prompt: PromptOptions,
    batch: BatchOptions,
    model: ChatModelOptions,
    answering: AnswerOptions,
    tools: ToolOptions,
) -> None:
    """Raise if the output is a file that these options name, or is stdout and the input."""
    records = batch.input_path or "-"
    if batch.output_path is None:  # the other files have been read by now, and may be added to
        refuse_writing_inputs([], [records])
        return
    sources = [
        records,
        prompt.messages,
        *_attached_files(prompt.file or []),
        answering.json_schema,
        answering.grammar_file,
        tools.tools,
        config_path(),
        *_model_files(model.model),
    ]
    refuse_writing_inputs([batch.output_path], sources, SIDE_SUFFIXES)


def _attached_files(given: list[Path]) -> Iterator[Path]:
    for path in given:
        if path.is_dir() or not os.path.lexists(path):  # a folder or a pattern
            yield from Selection(path).files
        else:
            yield path


def _model_files(name: str) -> Iterator[Path]:
    """A model may be a file or a folder, and either may be followed by `:QUANT`."""
    for path in filter(None, (name, name.rpartition(":")[0])):
        yield Path(path)
        if os.path.isdir(path):  # noqa: PTH112 (Path's raises on a long name)
            yield from (file for file in Path(path).iterdir() if file.suffix in _MODEL_SUFFIXES)
