import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from typer import Typer

from streamers import GenerationRequest
from streamers.backends.models import DEFAULT_CHAT_MODEL

from ..console import Console
from ..errors import UsageError
from ..events import Output
from ..inputs import text as inputs
from ..inputs.messages import read_messages
from ..jobs.answers import Question, answer, answer_lines, answer_pieces
from ..outputs.json_lines import JsonLines
from ..outputs.text import OneLine, PlainText
from ..panels.asides import Reasoning
from ..panels.status import Answering
from ..signals import interrupt
from .flags import Display, Hardware, Writing, argument, command, flag, refuse_together, switch

if TYPE_CHECKING:
    from streamers.backends.llama import Generator

_LINE_TOKENS = 256
_SMALLER = ("HuggingFaceTB/SmolLM2-360M-Instruct", "HuggingFaceTB/SmolLM2-135M-Instruct")


@dataclass(frozen=True)
class Asking:
    prompt: str | None = argument("[PROMPT]", "Comes after any text piped in.")
    system: str | None = flag(None, "TEXT", "A system prompt.")
    messages: Path | None = flag(None, "FILE", "A conversation in JSON, which PROMPT continues.")
    raw: bool = switch("--raw", "No chat template. Control markers are parsed.")
    show_prompt: bool = switch("--show-prompt", "Write the prompt first, as the model sees it.")
    each_line: bool = switch("--each-line", "Answer each line of stdin, on a line of its own.")
    split: bool = switch("--split", "Answer a long input piece by piece.")
    parallel: int = flag(16, "N", "Lines to answer at once.", min=1, max=256)
    no_stdin: bool = switch("--no-stdin", "Leave stdin unread.")

    def __post_init__(self) -> None:
        refuse_together("--raw", self.raw, system=self.system is not None, messages=self.messages)
        refuse_together("--each-line", self.each_line, split=self.split, no_stdin=self.no_stdin)

    def question(self, request: GenerationRequest, console: Console) -> Question:
        inputs.checked((self.prompt or "") + (self.system or ""), "the prompt")
        history = read_messages(self.messages) if self.messages else []
        reads = not (self.each_line or self.no_stdin) and inputs.stdin_has_data()
        piped = inputs.read_stdin(console.warn) if reads else ""
        if not (self.prompt or piped.strip() or history or self.each_line):
            raise UsageError(
                'there is no prompt. Give one, or pipe one in: streamgen generate "Hello"'
            )
        request = replace(request, system=self.system, raw=self.raw, show_prompt=self.show_prompt)
        return Question(request, history, piped, self.prompt or "")


@dataclass(frozen=True)
class Sampling:
    max_tokens: int | None = flag(
        None, "N", "The most tokens in an answer.", "-n", "--max-tokens", min=-1
    )
    temperature: float | None = flag(
        None, "N", "0 always takes the likeliest.", "--temp", "--temperature", min=0
    )
    top_k: int | None = flag(None, "N", "Sample from this many tokens. 0 is all.", min=0)
    top_p: float | None = flag(None, "N", "Sample from this much probability.", min=0, max=1)
    min_p: float | None = flag(None, "N", "Drop tokens below this share of the top.", min=0, max=1)
    repeat_penalty: float | None = flag(None, "N", "Above 1 discourages repeats.", min=0.01)
    seed: int | None = flag(None, "N", "Repeatable sampling. Implies --no-cache.", min=-1)
    stop: list[str] | None = flag(None, "TEXT", "End the answer before this. Repeatable.")
    thinking: Literal["show", "hide", "off"] = flag(
        "show", None, "Reasoning shows in the panel and in events."
    )
    thinking_budget: int | None = flag(None, "N", "End the reasoning after N tokens.", min=0)
    json_schema: str | None = flag(None, "JSON|FILE", "The answer must follow this schema.")
    grammar_file: Path | None = flag(None, "FILE", "The answer must follow this GBNF or Lark.")
    no_draft: bool = switch("--no-draft", "Don't guess ahead from the prompt.")

    def __post_init__(self) -> None:
        schema, grammar = self.json_schema is not None, self.grammar_file
        refuse_together("--json-schema", schema, grammar_file=grammar, stop=self.stop)
        refuse_together("--grammar-file", grammar, stop=self.stop)
        if "" in (self.stop or ()):
            raise UsageError("--stop can't be empty.")
        if not all(math.isfinite(each) for each in vars(self).values() if type(each) is float):
            raise UsageError("--temp, --top-p, --min-p and --repeat-penalty take finite numbers.")

    def request(self, writing: Writing, max_tokens: int | None = None) -> GenerationRequest:
        """All but the prompt. -1 is llama.cpp's way of saying "none"."""
        schema = self.json_schema
        if schema is not None and not schema.lstrip().startswith("{"):
            schema = inputs.read_file(Path(schema))
        names = ("temperature", "top_k", "top_p", "min_p", "repeat_penalty", "thinking_budget")
        return GenerationRequest(
            "",
            max_tokens={None: max_tokens, -1: None}.get(self.max_tokens, self.max_tokens),
            seed=None if self.seed == -1 else self.seed,
            stop=self.stop or (),
            thinking=self.thinking != "off",
            json_schema=schema,
            grammar=inputs.read_file(self.grammar_file) if self.grammar_file else None,
            draft=not self.no_draft,
            **{name: getattr(self, name) for name in names} | writing.options,
        )


@dataclass(frozen=True)
class ChatModel(Hardware):
    model: str = flag(
        DEFAULT_CHAT_MODEL, "MODEL", "A GGUF file, a folder, or repo[:QUANT].", "-m", "--model"
    )
    ctx_size: int | None = flag(
        None, "N", "Tokens that all requests share.", "-c", "--ctx-size", min=0, max=1 << 24
    )
    gpu_layers: int | None = flag(
        None, "N", "Layers on the GPU.", "-ngl", "--gpu-layers", min=-1, max=9999
    )
    no_cache: bool = switch("--no-cache", "Neither read nor store prompts on disk.")

    def load(
        self, first: GenerationRequest, slots: int, offline: bool, console: Console
    ) -> "Generator":
        console.on_step(f"Loading {self.model}")
        from streamers.backends.llama import Generator, check_constraint

        check_constraint(first)  # before any model is fetched
        return Generator(
            self.model,
            device=self.device,
            threads=self.threads,
            gpu_layers=self.gpu_layers,
            ctx_size=self.ctx_size or None,
            parallel=slots,
            cache=not self.no_cache,
            offline=offline,
            progress=console,
        )


def register(app: Typer) -> None:
    app.command("generate")(command(generate))


def generate(
    asking: Asking, model: ChatModel, sampling: Sampling, writing: Writing, display: Display
) -> None:
    """Answer a prompt with a local chat model.

    \b
    Examples:
      streamgen generate "What is the capital of Australia?"
      cat report.txt | streamgen generate "List the risks"
      streamgen generate --each-line "Translate into French:" < phrases.txt
    """
    lines, slots = asking.each_line, asking.parallel if asking.each_line else 1
    with display.console(_SMALLER) as console:
        request = interrupt.wait_for(
            lambda: sampling.request(writing, _LINE_TOKENS if lines else None)
        )
        question = interrupt.wait_for(lambda: asking.question(request, console))
        if lines and not inputs.stdin_has_data():
            console.drop_panel()  # it would draw over what the user types
        with interrupt.wait_for(
            lambda: model.load(request, slots, display.offline, console)
        ) as backend:
            if lines:
                events = answer_lines(backend, question, inputs.read_lines(), slots, interrupt)
            elif asking.split:
                events = answer_pieces(backend, question, model.ctx_size, interrupt)
            else:
                events = answer(backend, question.about(question.text), interrupt)
            outputs = _outputs(console, writing, lines, sampling.thinking == "show")
            console.play(events, Answering(), *outputs)


def _outputs(console: Console, writing: Writing, lines: bool, reasoning: bool) -> list[Output]:
    if writing.format == "jsonl":
        return [JsonLines(console.write, reasoning)]
    if lines:
        return [OneLine(console.write)]
    asides = [Reasoning(console.screen)] if console.screen and reasoning else []
    return [*asides, PlainText(console.write)]
