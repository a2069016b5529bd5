"""The options that offer the model tools to call."""

import json
from dataclasses import dataclass, replace
from pathlib import Path

from streamers import GenerationRequest, StreamersError
from streamers.errors import UsageError
from streamers.text_files import read_file

from ..options.declaring import OptionConflict, option, refuse_together
from ..records.options import BatchOptions
from .answer import AnswerOptions
from .prompt import PromptOptions


@dataclass(frozen=True)
class ToolOptions:
    """`--tools` and `--tool-choice`."""

    tools: Path | None = option(
        "--tools",
        metavar="FILE",
        help="Let the model call these tools, listed in OpenAI's JSON. "
        "Each call is written as a line of JSON, and is never run.",
    )
    tool_choice: str = option(
        "--tool-choice",
        metavar="auto|none|required|NAME",
        default="auto",
        help="Whether the model may, must not or must call a tool, or which one. Default: auto.",
    )

    def __post_init__(self) -> None:
        if self.tool_choice not in ("auto", "none") and not self.tools:
            raise OptionConflict("--tool-choice goes with --tools FILE.", "--tool-choice")

    def check_against(
        self, prompt: PromptOptions, batch: BatchOptions, answering: AnswerOptions
    ) -> None:
        refuse_together(
            "--tools",
            self.tools,
            raw=prompt.raw,
            split=prompt.split,
            merge=prompt.merge,
            records=batch.records,
            choice=answering.choice,
            grammar_file=answering.grammar_file,
        )

    def added_to(self, settings: GenerationRequest) -> GenerationRequest:
        if not self.tools:
            return settings
        try:
            listed = json.loads(read_file(self.tools))
        except (ValueError, RecursionError) as error:
            raise StreamersError(f"{self.tools} is not valid JSON: {error}.") from None
        if isinstance(listed, dict):  # a whole request, or one tool
            listed = listed.get("tools", [listed])
        try:
            settings = replace(settings, tools=listed)
        except ValueError as error:
            raise StreamersError(f"can't use {self.tools}: {error}.") from None
        try:
            return replace(settings, tool_choice=self.tool_choice)
        except ValueError as error:
            raise UsageError(f"{error}.") from None
