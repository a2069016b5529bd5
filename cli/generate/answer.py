"""The options that shape an answer: its length, sampling, reasoning, form and tools."""

import json
import math
import os
import re
from dataclasses import replace
from pathlib import Path
from typing import Literal

from streamers import GenerationRequest, StreamersError
from streamers.errors import UsageError
from streamers.events.jobs import Output
from streamers.requests import MAX_CHOICES
from streamers.text_files import read_file

from ..options.declaring import OptionConflict, option, option_group, refuse_together, switch
from ..options.shared import keeps_history
from ..terminal.answers import MarkdownText, PlainText, Reasoning, Shading
from ..terminal.console import Console

_NONE = -1  # how llama.cpp's own commands say "no limit" and "no seed"
_PATH_SIGNS = re.compile(r"[/\\]|\.json\s*$", re.IGNORECASE)
_DRIVE = re.compile(r"[A-Za-z]:[/\\]")


@option_group
class AnswerOptions:
    """What `generate` and `chat` ask of each answer."""

    max_tokens: int | None = option(
        "-n",
        "--max-tokens",
        metavar="N",
        min=_NONE,
        help="Stop the answer after N tokens. A token is about three quarters of a word.",
    )
    temperature: float | None = option(
        "--temp",
        "--temperature",
        metavar="N",
        min=0,
        help="How varied answers are. 0 always takes the likeliest token. "
        "Default: 0 for choices, schemas and rows, and otherwise the model's own, or 0.8.",
    )
    top_k: int | None = option(
        "--top-k", metavar="N", min=0, help="Choose among the N likeliest tokens. 0 means all."
    )
    top_p: float | None = option(
        "--top-p",
        metavar="N",
        min=0,
        max=1,
        help="Choose among the likeliest tokens that add up to this probability, from 0 to 1.",
    )
    min_p: float | None = option(
        "--min-p",
        metavar="N",
        min=0,
        max=1,
        help="Skip tokens that are less than this share as likely as the best, from 0 to 1.",
    )
    repeat_penalty: float | None = option(
        "--repeat-penalty", metavar="N", min=0.01, help="Above 1, the model repeats itself less."
    )
    seed: int | None = option(
        "--seed",
        metavar="N",
        min=_NONE,
        help="Give the same answer each time. It turns the prompt cache off.",
    )
    stop: list[str] | None = option(
        "--stop", metavar="TEXT", help="End the answer before this text. Can be repeated."
    )
    thinking: Literal["show", "hide", "off"] | None = option(
        "--thinking",
        help="Have the model reason first, and show or hide that, or turn it off. "
        "Default: off for SmolLM3, and show for others.",
    )
    thinking_budget: int | None = option(
        "--thinking-budget", metavar="N", min=0, help="End the reasoning after N tokens."
    )
    json_schema: str | None = option(
        "--json-schema",
        metavar="SCHEMA",
        help="Answer with JSON that follows this schema: JSON, a file, or fields such as "
        "'product, days int, urgent bool'. A field is null if the text does not give it, unless "
        "it is written as name!. The type quote allows only the text's own words.",
    )
    grammar_file: Path | None = option(
        "--grammar-file",
        metavar="FILE",
        help="Answer with text that follows a GBNF or Lark grammar.",
    )
    choice: list[str] | None = option(
        "--choice",
        metavar="TEXT",
        help="Answer with one of these: --choice yes --choice no, or --choice yes,no.",
    )
    logprobs: int | None = option(
        "--logprobs",
        metavar="K",
        min=0,
        max=100,
        help="Report how likely each token was, with up to K alternatives.",
    )
    markdown: bool | None = switch(
        "--markdown/--no-markdown",
        default=None,
        help="In a terminal, show Markdown as formatted text. "
        "Default: on, except for raw or constrained answers and with --logprobs.",
    )
    no_draft: bool = switch(
        "--no-draft", help="Turn off guessing ahead, which speeds up answers that quote the prompt."
    )

    def __post_init__(self) -> None:
        schema, grammar = self.json_schema is not None, self.grammar_file
        refuse_together("--json-schema", schema, grammar_file=grammar, stop=self.stop)
        refuse_together("--grammar-file", grammar, stop=self.stop)
        refuse_together(
            "--choice", self.choice, json_schema=schema, grammar_file=grammar, stop=self.stop
        )
        for name, texts in (("--stop", self.stop or []), ("--choice", self.choices)):
            if "" in texts or len(texts) > MAX_CHOICES:
                raise UsageError(
                    f"{name} can't be empty, or given over {MAX_CHOICES:,} times.", name
                )
        for name, number in (
            ("--temp", self.temperature),
            ("--top-p", self.top_p),
            ("--min-p", self.min_p),
            ("--repeat-penalty", self.repeat_penalty),
        ):
            if number is not None and not math.isfinite(number):
                raise UsageError(f"{name} takes a finite number, not {number}.", name)

    @property
    def choices(self) -> list[str]:
        """One --choice alone would leave nothing to choose, so its commas make it a list."""
        if self.choice and len(self.choice) == 1:
            listed = [part.strip() for part in self.choice[0].split(",") if part.strip()]
            if len(listed) > 1:
                return listed
        return self.choice or []

    @property
    def shows_thinking(self) -> bool:
        return self.thinking in (None, "show")

    def settings(self, console: Console) -> GenerationRequest:
        """A request with all that these options say, and no prompt yet."""
        if len(set(self.choices)) == 1:
            console.warn(
                f"{self.choices[0]!r} is the only choice, so it is every answer. "
                "Give --choice once for each"
            )
        seed = None if self.seed == _NONE else self.seed
        return GenerationRequest(
            "",
            max_tokens=None if self.max_tokens == _NONE else self.max_tokens,
            temperature=self.temperature,
            top_k=self.top_k,
            top_p=self.top_p,
            min_p=self.min_p,
            repeat_penalty=self.repeat_penalty,
            seed=seed,
            exclusive=seed is not None,
            stop=self.stop or (),
            thinking=None if self.thinking is None else self.thinking != "off",
            thinking_budget=self.thinking_budget,
            json_schema=None if self.json_schema is None else schema_text(self.json_schema),
            grammar=read_file(self.grammar_file) if self.grammar_file else None,
            choices=self.choices,
            logprobs=self.logprobs,
            draft=not self.no_draft,
            store=keeps_history(),
        )

    def text_outputs(self, console: Console, raw: bool = False) -> list[Output]:
        """What writes an answer as text. A terminal also shows reasoning, and Markdown or doubt."""
        outputs: list[Output] = []
        if console.screen and self.shows_thinking:
            outputs.append(Reasoning(console.screen))
        if self._wants_markdown(raw) and console.can_show_markdown:
            return [*outputs, MarkdownText(console.write_markdown, console.write)]
        if self.logprobs is not None and console.on_terminal:
            shading = Shading(console.write)
            return [*outputs, shading, PlainText(shading.write)]
        return [*outputs, PlainText(console.write)]

    def _wants_markdown(self, raw: bool) -> bool:
        if self.markdown is not None:
            return self.markdown
        is_constrained = self.json_schema is not None or self.grammar_file or self.choice
        return not (raw or is_constrained or self.logprobs is not None)


@option_group
class ScriptAnswerOptions(AnswerOptions):
    """What `generate` can also ask of an answer, for a program to read: calls, or only code."""

    extract: bool = switch(
        "-x",
        "--extract",
        help="Write only the answer's first code block, and stop at its end. "
        "An answer with no block is written whole.",
    )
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
        super().__post_init__()
        if self.tool_choice not in ("auto", "none") and not self.tools:
            raise OptionConflict("--tool-choice goes with --tools FILE.", "--tool-choice")

    def settings(self, console: Console) -> GenerationRequest:
        settings = super().settings(console)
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
            raise UsageError(f"{error}.", "--tool-choice") from None


def schema_text(given: str) -> str:
    """The JSON of `--json-schema`. A file that exists wins over fields spelled like its name."""
    if given.lstrip().startswith("{"):
        return given
    if os.path.lexists(given):
        return read_file(Path(given))
    from streamers.chat.fields import EXAMPLE, schema_of_fields

    is_one_word = not re.search(r"[,:!\s]", given.strip())
    before_descriptions = given.partition(":")[0]
    if is_one_word or _PATH_SIGNS.search(before_descriptions) or _DRIVE.match(given):
        raise StreamersError(
            f"--json-schema: there is no file {given!r}.\n"
            f"Give a file, JSON, or fields such as {EXAMPLE}. A lone field needs its type."
        )
    try:
        return json.dumps(schema_of_fields(given), ensure_ascii=False)
    except ValueError as error:
        raise UsageError(f"--json-schema names no file, and {error}", "--json-schema") from None
