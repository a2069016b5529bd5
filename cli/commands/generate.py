import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Argument, Typer

from streamers import StreamersError
from streamers.backends.models.names import DEFAULT_CHAT_MODEL

from ..errors import Failed, UsageError
from ..inputs import text as inputs
from ..inputs.messages import read_messages
from ..inputs.pieces import cut_to_fit
from ..panels.console import Console
from . import options
from .answering import Answering, Job, Question
from .options import Option, refuse_together

if TYPE_CHECKING:
    from streamers.backends.llama import Generator

_LINE_TOKENS = 256
_SPLIT_CONTEXT = 8192
_SPLIT_ANSWER_TOKENS = 1024
_SMALLER = "For a smaller model: -m HuggingFaceTB/SmolLM2-360M-Instruct"


def register(app: Typer) -> None:
    app.command("generate")(generate)


def generate(
    prompt: Annotated[
        str | None, Argument(metavar="[PROMPT]", help="Comes after any text piped in.")
    ] = None,
    model: Annotated[
        str,
        Option("-m", "--model", metavar="MODEL", help="A GGUF file, a folder, or repo[:QUANT]."),
    ] = DEFAULT_CHAT_MODEL,
    system: Annotated[str | None, Option(metavar="TEXT", help="A system prompt.")] = None,
    messages: Annotated[
        Path | None, Option(metavar="FILE", help="A conversation in JSON, which PROMPT continues.")
    ] = None,
    raw: Annotated[
        bool, Option("--raw", help="No chat template. Control markers are parsed.")
    ] = False,
    show_prompt: Annotated[
        bool, Option("--show-prompt", help="Write the prompt first, as the model sees it.")
    ] = False,
    max_tokens: Annotated[
        int | None,
        Option("-n", "--max-tokens", metavar="N", min=-1, help="The most tokens in an answer."),
    ] = None,
    ctx_size: Annotated[
        int | None,
        Option(
            "-c",
            "--ctx-size",
            metavar="N",
            min=0,
            max=1 << 24,
            help="Tokens that all requests share.",
        ),
    ] = None,
    temperature: Annotated[
        float | None,
        Option("--temp", "--temperature", metavar="N", min=0, help="0 always takes the likeliest."),
    ] = None,
    top_k: Annotated[
        int | None, Option(metavar="N", min=0, help="Sample from this many tokens. 0 is all.")
    ] = None,
    top_p: Annotated[
        float | None, Option(metavar="N", min=0, max=1, help="Sample from this much probability.")
    ] = None,
    min_p: Annotated[
        float | None,
        Option(metavar="N", min=0, max=1, help="Drop tokens below this share of the likeliest."),
    ] = None,
    repeat_penalty: Annotated[
        float | None, Option(metavar="N", min=0.01, help="Above 1 discourages repeats.")
    ] = None,
    seed: Annotated[
        int | None, Option(metavar="N", min=-1, help="Repeatable sampling. Implies --no-cache.")
    ] = None,
    stop: Annotated[
        list[str] | None, Option(metavar="TEXT", help="End the answer before this. Repeatable.")
    ] = None,
    thinking: Annotated[
        Literal["show", "hide", "off"], Option(help="Reasoning shows in the panel and in events.")
    ] = "show",
    json_schema: Annotated[
        str | None, Option(metavar="JSON|FILE", help="The answer must follow this schema.")
    ] = None,
    grammar_file: Annotated[
        Path | None,
        Option(metavar="FILE", help="The answer must follow this GBNF or Lark grammar."),
    ] = None,
    each_line: Annotated[
        bool, Option("--each-line", help="Answer each line of stdin, on a line of its own.")
    ] = False,
    split: Annotated[bool, Option("--split", help="Answer a long input piece by piece.")] = False,
    parallel: Annotated[
        int, Option(metavar="N", min=1, max=256, help="Lines to answer at once.")
    ] = 16,
    no_cache: Annotated[
        bool, Option("--no-cache", help="Neither read nor store prompts on disk.")
    ] = False,
    no_draft: Annotated[
        bool, Option("--no-draft", help="Don't guess ahead from the prompt.")
    ] = False,
    no_stdin: Annotated[bool, Option("--no-stdin", help="Leave stdin unread.")] = False,
    gpu_layers: Annotated[
        int | None,
        Option(
            "-ngl",
            "--gpu-layers",
            metavar="N",
            min=-1,
            max=9999,
            help="Layers on the GPU.",
            show_default="all",
        ),
    ] = None,
    device: options.Device = "auto",
    threads: options.Threads = None,
    format: options.Format = "text",
    chunk: options.Chunk = "word",
    special: options.Special = False,
    panel: options.Panel = None,
    stats: options.Stats = False,
    offline: options.Offline = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = False,
) -> None:
    """Answer a prompt with a local chat model.

    \b
    Examples:
      streamgen generate "What is the capital of Australia?"
      cat report.txt | streamgen generate "List the risks"
      streamgen generate --each-line "Translate into French:" < phrases.txt
    """
    constrained = json_schema is not None or grammar_file is not None
    refuse_together("--raw", raw, system=system is not None, messages=messages)
    refuse_together("--each-line", each_line, split=split, no_stdin=no_stdin)
    refuse_together("--json-schema", json_schema is not None, grammar_file=grammar_file, stop=stop)
    refuse_together("--grammar-file", grammar_file, stop=stop)
    if "" in (stop or ()):
        raise UsageError("--stop can't be empty.")
    if not all(math.isfinite(each or 0) for each in (temperature, top_p, min_p, repeat_penalty)):
        raise UsageError("--temp, --top-p, --min-p and --repeat-penalty take finite numbers.")
    if max_tokens is None and each_line:
        max_tokens = _LINE_TOKENS
    max_tokens = None if max_tokens == -1 else max_tokens  # llama.cpp's ways of saying "none"
    seed = None if seed == -1 else seed
    chunking = options.chunking(chunk)

    with Console(panel, stats, quiet, verbose, _SMALLER) as console:
        inputs.checked((prompt or "") + (system or ""), "the prompt")
        history = read_messages(messages) if messages else []
        if system is not None:
            rest = [each for each in history if each["role"] != "system"]
            history = [{"role": "system", "content": system}, *rest]
        question = Question(prompt or "", history, raw, thinking != "off" and not constrained)
        constraint = _read_constraint(json_schema, grammar_file)
        reads = not (each_line or no_stdin) and inputs.stdin_has_data()
        piped = inputs.read_stdin(console.warn) if reads else ""
        if not (prompt or piped.strip() or messages or each_line):
            raise UsageError(
                'there is no prompt. Give one, or pipe one in: streamgen generate "Hello"'
            )
        if each_line and console.screen and not inputs.stdin_has_data():
            console.drop_panel()  # it would draw over what the user types

        console.on_step(f"Loading {model}")
        from streamers.backends.llama import Generator

        slots = parallel if each_line else 1
        with Generator(
            model,
            device=device,
            threads=threads,
            gpu_layers=gpu_layers,
            ctx_size=ctx_size or None,
            parallel=slots,
            cache=not no_cache,
            offline=offline,
            progress=console,
        ) as generator:
            settings = dict(
                max_tokens=max_tokens,
                stop=stop or (),
                temperature=temperature,
                top_k=top_k,
                top_p=top_p,
                min_p=min_p,
                repeat_penalty=repeat_penalty,
                seed=seed,
                draft=not no_draft,
                **constraint,
            )
            answering = Answering(
                generator, model, console, question, settings, format, chunking, special,
                shows_thinking=thinking == "show", shows_prompt=show_prompt,
            )  # fmt: skip
            if each_line:
                # A shared batch changes the logits slightly, and with the timing of the input.
                answering.answer_lines(_lines(question), 1 if seed is not None else slots)
            elif split:
                answering.answer_pieces(_pieces(generator, question, piped, ctx_size, max_tokens))
            else:
                answering.answer_one(Job(question.after(piped)))
    if answering.failed:
        raise Failed


def _read_constraint(json_schema: str | None, grammar_file: Path | None) -> dict[str, Any]:
    """`generate`'s keyword for the schema or grammar, checked before any model is fetched."""
    if json_schema is None and grammar_file is None:
        return {}
    from streamers.backends.llama.constraints import compile_grammar

    if json_schema is not None and not json_schema.lstrip().startswith("{"):
        json_schema = inputs.read_file(Path(json_schema))
    grammar = inputs.read_file(grammar_file) if grammar_file else None
    compile_grammar(json_schema, grammar)
    return {"json_schema": json_schema, "grammar": grammar}


def _lines(question: Question) -> Iterator[Job]:
    for index, line in enumerate(inputs.read_lines()):
        if isinstance(line, StreamersError):
            yield Job(line, index, "")
        else:
            yield Job(question.before(line) if line.strip() else None, index, line)


def _pieces(
    generator: "Generator", question: Question, text: str, size: int | None, answer: int | None
) -> list[Job]:
    limit = min(generator.context_limit, size or _SPLIT_CONTEXT)
    room = limit - (min(_SPLIT_ANSWER_TOKENS, limit // 4) if answer is None else answer)

    def fits(piece: str) -> bool:
        return len(generator.encode_prompt(**question.arguments(question.after(piece)))) < room

    pieces = [piece for piece in cut_to_fit(text, fits) if piece.strip()] or [""]
    return [Job(question.after(piece), index) for index, piece in enumerate(pieces)]
