"""`streamgen generate` answers one prompt, a long text in pieces, or each line of its input.

What only some options need is imported where it is used, so that a plain answer starts sooner.
"""

import os
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from typer import Typer

from streamers.chat.conversation import converse
from streamers.chat.question import Question
from streamers.events import Event
from streamers.events.jobs import Output
from streamers.protocols import ChatBackend

from ..hosting.opening import find_chat_model, open_backend, search_by_meaning
from ..hosting.options import SMALLER_CHAT_MODELS, ChatModelOptions, ClusterOptions, at_server
from ..options.declaring import add_command, refuse_together
from ..options.shared import OutputOptions
from ..records.options import BatchOptions
from ..signals import interrupt
from ..terminal.answers import AnswerPanel, MarkdownText, SlowReading, SourceList
from ..terminal.console import Console
from ..terminal.streams import STDERR
from . import history
from .answer import ScriptAnswerOptions
from .prompt import PromptOptions, fixed_forms
from .sight import TOO_LONG_WITH_PICTURES, Sight

if TYPE_CHECKING:
    from streamers.chat.transcript_times import Transcripts

    from .searching import Searched

SECTIONS = {
    "Common options": "--model --file --system --continue --conversation --max-tokens --temp",
    "Long texts": "--search --meaning --merge --split --ctx-size",
    "Many lines or rows": "--each-line --records --input --encoding --into --max-line-width",
    "Long jobs": "--output-file --retry-failed --overwrite --parallel --cluster --cluster-timeout "
    "--cluster-insecure",
    "The form of the answer": "--extract --choice --json-schema --grammar-file --stop "
    "--thinking --thinking-budget",
    "Tools": "--tools --tool-choice",
    "Input": "--messages --raw --no-stdin",
    "Output": "--format --markdown --chunk --show-prompt --special --logprobs --panel --stats",
    "Sampling": "--seed --top-k --top-p --min-p --repeat-penalty",
    "Speed and hardware": "--remote --keep --device --threads --gpu-layers --no-cache --no-draft",
}
_TOO_LONG_FOR_A_CONVERSATION = (
    ".\nShorten the last message or tool result. For a long text, use --search for a question, "
    "or --merge for a summary in a run of its own."
)
_TOO_LONG_FOR_A_SEARCH = ".\nRaise -c, or ask a shorter question."
_FASTER_THAN_READING = (
    "For a question, --search reads only the best passages. For a summary, use --merge."
)


def register(app: Typer) -> None:
    add_command(app, "generate", generate, SECTIONS)


def generate(
    prompt: PromptOptions,
    batch: BatchOptions,
    model: ChatModelOptions,
    answering: ScriptAnswerOptions,
    output: OutputOptions,
    runtime: ClusterOptions,
) -> None:
    """Answer a prompt with a local chat model.

    \b
    Examples:
      streamgen generate "What is the capital of Australia?"
      streamgen generate --continue "And its population?"
      streamgen generate --file report.pdf "List the risks."
      streamgen generate --file photo.jpg "What is this?"
      streamgen generate --search --file contracts/ "What is the notice period?"
      streamgen transcribe -f md meeting.mp4 | streamgen generate --merge "Summarise this."
      streamgen generate --each-line --choice happy,unhappy "The mood is:" < reviews.txt
      streamgen generate --records csv "Translate into French: {review}" < reviews.csv
    """
    _refuse_conflicts(prompt, batch, answering)
    refuse_together("--remote", model.remote, cluster=runtime.cluster)
    with runtime.console(SMALLER_CHAT_MODELS, to_stdout=batch.output_path is None) as console:
        # Any of the files that these read may be a pipe, and Ctrl-C must not wait for it.
        conversation = interrupt.wait_for(lambda: prompt.open_conversation(model))
        settings = interrupt.wait_for(lambda: answering.settings(console))
        settings = replace(
            settings, scope=model.new_scope(), chunk=output.chunking, special=output.special
        )
        sight = Sight(conversation.model, prompt.names_model, model, runtime, console)
        question = interrupt.wait_for(
            lambda: prompt.question(settings, conversation.messages, sight, console)
        )
        if batch.is_wanted:
            from ..records.run import answer_records, protect_inputs

            named = [
                prompt.messages,
                answering.json_schema,
                answering.grammar_file,
                answering.tools,
            ]
            protect_inputs(batch, model, named, prompt.file or [])
            if model.remote and batch.records and answering.choice:
                console.note("a server gives no probabilities of choices, so that field is empty.")
            history.leave_last()
            if question.has_pictures:
                model = replace(model, model=interrupt.wait_for(sight.model_for_pictures))
            answer_records(
                question,
                batch,
                model,
                runtime,
                console,
                has_limit=answering.max_tokens is not None,
                as_events=output.format == "jsonl",
                shows_thinking=answering.shows_thinking,
            )
            return

        text_of_files = question.text
        question = interrupt.wait_for(lambda: prompt.with_stdin(question, console))
        piped = question.text.removeprefix(text_of_files)
        question, searched = interrupt.wait_for(
            lambda: _searched(question, prompt, answering, conversation, console)
        )
        if searched and prompt.meaning:
            search_by_meaning(searched.index, console, runtime.offline, model.threads)
        question, transcripts = interrupt.wait_for(
            lambda: _transcripts(question, piped, prompt, answering)
        )
        outputs = _outputs(answering, output, prompt.raw, console)
        if prompt.raw or prompt.cuts_text:
            history.leave_last()
        else:
            conversation.begin_exchange(question.message, pictures=question.pictures)
            if searched:
                conversation.note_searched(searched.paths)
            outputs.append(conversation)  # it keeps the model's own words, even under --extract
            if question.text and not question.pictures and os.isatty(STDERR):
                outputs.append(SlowReading(console.note, _FASTER_THAN_READING))
        if question.has_pictures:
            conversation.model = interrupt.wait_for(sight.model_for_pictures)
            if prompt.resume and conversation.model != sight.name:
                console.note(f"going on with {conversation.model}, which can see.")
        spec = find_chat_model(model, conversation.model, question.settings, console, runtime)
        if model.remote:
            conversation.model = at_server(spec.name, spec.path)
        with open_backend(spec, console, runtime) as backend:
            if searched:
                console.remedies["prompt_too_long"] = _TOO_LONG_FOR_A_SEARCH
                events = searched.answer(backend, question)
            else:
                if question.pictures:
                    console.remedies["prompt_too_long"] = TOO_LONG_WITH_PICTURES
                elif prompt.converses:
                    console.remedies["prompt_too_long"] = _TOO_LONG_FOR_A_CONVERSATION
                events = _events(backend, question, prompt, answering.extract, model.ctx_size)
            if transcripts:
                events = transcripts.with_times(events)
            console.play(events, AnswerPanel(), outputs)


def _transcripts(
    question: Question, piped: str, prompt: PromptOptions, answering: ScriptAnswerOptions
) -> tuple[Question, "Transcripts | None"]:
    if not (question.text and prompt.summarises) or question.pictures or _has_a_form(answering):
        return question, None
    from streamers.chat.transcript_times import Transcripts

    transcripts = Transcripts(question, piped)
    return transcripts.question, transcripts


def _searched(
    question: Question,
    prompt: PromptOptions,
    answering: ScriptAnswerOptions,
    conversation: history.KeptConversation,
    console: Console,
) -> tuple[Question, "Searched | None"]:
    """A follow-up that brings no text of its own searches what the question before it did."""
    paths = prompt.file or []
    if not (paths or question.pictures or (question.prompt and question.text.strip())):
        paths = prompt.searched_before(conversation)
    if not prompt.search and (prompt.file or not paths or _has_a_form(answering)):
        return question, None
    from .searching import split_off_text

    return split_off_text(question, paths, console.note)


def _has_a_form(answering: ScriptAnswerOptions) -> bool:
    return any(_forms(answering).values())


def _forms(answering: ScriptAnswerOptions) -> dict[str, object]:
    return {**fixed_forms(answering), "tools": answering.tools, "extract": answering.extract}


def _events(
    backend: ChatBackend,
    question: Question,
    prompt: PromptOptions,
    extract: bool,
    ctx_size: int | None,
) -> Iterator[Event]:
    if extract:
        from .extract import UntilCodeEnds

        backend = UntilCodeEnds(backend)
    if prompt.cuts_text:
        from streamers.chat.long_text import LongText

        text = LongText(backend, question, ctx_size, interrupt)
        return text.merged() if prompt.merge else text.each_piece()
    if prompt.converses:
        return converse(backend, question, interrupt)
    return question.events(backend, interrupt)


def _outputs(
    answering: ScriptAnswerOptions, output: OutputOptions, raw: bool, console: Console
) -> list[Output]:
    outputs: list[Output]
    if output.format == "jsonl":
        from streamers.formats import JsonLines

        outputs = [JsonLines(console.write, answering.shows_thinking)]
    else:
        outputs = [*answering.text_outputs(console, raw), SourceList(console.write)]
    if answering.extract:
        from .extract import CodeOnly

        return [CodeOnly(each, fenced=isinstance(each, MarkdownText)) for each in outputs]
    return outputs


def _refuse_conflicts(
    prompt: PromptOptions, batch: BatchOptions, answering: ScriptAnswerOptions
) -> None:
    """Those between groups of options. Each group has checked its own."""
    pieces = {"split": prompt.split, "merge": prompt.merge}
    rows = {"each_line": batch.each_line, "records": batch.records}
    refuse_together(
        "--continue" if prompt.resume else "--conversation",
        prompt.converses,
        raw=prompt.raw,
        messages=prompt.messages,
        **pieces,
        **rows,
    )
    refuse_together(
        "--search", prompt.search, raw=prompt.raw, **pieces, **rows, **_forms(answering)
    )
    refuse_together("--raw", prompt.raw, system=prompt.system is not None, messages=prompt.messages)
    refuse_together(
        "--records" if batch.records else "--each-line",
        batch.is_wanted,
        **pieces,
        no_stdin=prompt.no_stdin and not batch.input_path,
    )
    refuse_together(
        "--tools",
        answering.tools,
        raw=prompt.raw,
        **pieces,
        records=batch.records,
        choice=answering.choice,
        grammar_file=answering.grammar_file,
    )
    refuse_together(
        "--extract",
        answering.extract,
        **rows,
        merge=prompt.merge,
        choice=answering.choice,
        json_schema=answering.json_schema is not None,
        logprobs=answering.logprobs is not None,
        tools=answering.tools,
    )
