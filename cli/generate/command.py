"""`streamgen generate` answers one prompt, a long text in pieces, or each line of its input."""

from dataclasses import dataclass, replace

from typer import Typer

from streamers.chat import history
from streamers.chat.conversation import Conversation
from streamers.chat.long_text import LongText
from streamers.chat.question import Question, answer, converse
from streamers.events.jobs import Output
from streamers.formats import JsonLines

from ..hosting.model_options import SMALLER_CHAT_MODELS, ChatModelOptions
from ..hosting.options import ClusterOptions
from ..options.declaring import add_command
from ..options.shared import OutputOptions
from ..records.options import BatchOptions
from ..signals import interrupt
from ..terminal.answers import AnswerPanel
from ..terminal.console import Console
from .answer import AnswerOptions
from .extract import ExtractOptions
from .prompt import PromptOptions
from .tools import ToolOptions

SECTIONS = {
    "Common options": "--model --file --system --continue --conversation --max-tokens --temp",
    "Long texts": "--split --merge --ctx-size",
    "Many lines or rows": "--each-line --records --input --encoding --into --max-line-width",
    "Long jobs": "--output-file --retry-failed --overwrite --parallel --cluster --cluster-timeout "
    "--cluster-insecure",
    "The form of the answer": "--extract --choice --json-schema --grammar-file --stop "
    "--thinking --thinking-budget",
    "Tools": "--tools --tool-choice",
    "Input": "--messages --raw --no-stdin",
    "Output": "--format --markdown --chunk --show-prompt --special --logprobs --panel --stats",
    "Sampling": "--seed --top-k --top-p --min-p --repeat-penalty",
    "Speed and hardware": "--keep --device --threads --gpu-layers --no-cache --no-draft",
}
_TOO_LONG_FOR_A_CONVERSATION = (
    ".\nShorten the last message or tool result. For a long text, use --merge in a run of its own."
)


def register(app: Typer) -> None:
    add_command(app, "generate", generate, SECTIONS)


def generate(
    prompt: PromptOptions,
    batch: BatchOptions,
    model: ChatModelOptions,
    answering: AnswerOptions,
    tools: ToolOptions,
    extract: ExtractOptions,
    output: OutputOptions,
    runtime: ClusterOptions,
) -> None:
    """Answer a prompt with a local chat model.

    \b
    Examples:
      streamgen generate "What is the capital of Australia?"
      streamgen generate --continue "And its population?"
      streamgen generate --file report.pdf "List the risks."
      streamgen transcribe meeting.mp4 | streamgen generate --merge "Summarise this."
      streamgen generate --each-line --choice happy,unhappy "The mood is:" < reviews.txt
      streamgen generate --records csv "Translate into French: {review}" < reviews.csv
    """
    prompt.check_against(batch)
    tools.check_against(prompt, batch, answering)
    extract.check_against(prompt, batch, answering, tools)
    with runtime.console(SMALLER_CHAT_MODELS, to_stdout=batch.output_path is None) as console:
        run = _Run(prompt, model, answering, tools, extract, output, runtime, console)
        # Any of these files may be a pipe, and Ctrl-C must not wait for it.
        conversation = interrupt.wait_for(lambda: prompt.open_conversation(model))
        question = interrupt.wait_for(lambda: run.question(conversation))
        if batch.is_wanted:
            # Loaded here, so that one answer starts sooner.
            from ..records.run import answer_each, protect_sources

            protect_sources(prompt, batch, model, answering, tools)
            history.leave_last()
            answer_each(question, batch, model, answering, output, runtime, console)
        else:
            question = interrupt.wait_for(lambda: prompt.with_stdin(question, console))
            run.answer_one(conversation, question)


@dataclass(frozen=True)
class _Run:
    """The options and the console of one run, which each kind of job needs."""

    prompt: PromptOptions
    model: ChatModelOptions
    answering: AnswerOptions
    tools: ToolOptions
    extract: ExtractOptions
    output: OutputOptions
    runtime: ClusterOptions
    console: Console

    def question(self, conversation: Conversation) -> Question:
        settings = replace(
            self.tools.added_to(self.answering.settings(self.console)),
            scope=self.model.new_scope(),
            chunk=self.output.chunking,
            special=self.output.special,
        )
        return self.prompt.question(settings, conversation.messages, self.console)

    def answer_one(self, conversation: Conversation, question: Question) -> None:
        prompt, console = self.prompt, self.console
        outputs = self._events_output() or self.answering.text_outputs(console, prompt.raw)
        outputs = self.extract.outputs(outputs)  # the conversation keeps the model's own words
        if prompt.raw or prompt.cuts_text:
            history.leave_last()
        else:
            conversation.begin_exchange(question.message)
            outputs.append(conversation)
        spec = self.runtime.chat_spec(self.model, conversation.model, question.settings, console)
        with self.runtime.chat_backend(spec, console) as loaded:
            backend = self.extract.backend(loaded)
            if prompt.cuts_text:
                text = LongText(backend, question, self.model.ctx_size, interrupt)
                events = text.merged() if prompt.merge else text.each_piece()
            elif prompt.converses:
                console.remedies["prompt_too_long"] = _TOO_LONG_FOR_A_CONVERSATION
                events = converse(backend, question, interrupt)
            else:
                events = answer(backend, question.request(), interrupt)
            console.play(events, AnswerPanel(), outputs)

    def _events_output(self) -> list[Output]:
        """The output for `-f jsonl`, or none."""
        if self.output.format != "jsonl":
            return []
        return [JsonLines(self.console.write, self.answering.thinking == "show")]
