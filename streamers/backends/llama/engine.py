"""Runs the scheduler on a thread of its own, and brings what it reports to each caller's thread.

Only the engine's thread touches llama.cpp's context, and it only queues ids. The caller's thread
feeds them to the streamer, so a slow reader stalls nobody else.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from weakref import WeakSet

from ...errors import DeviceLostError, StreamersError
from ...events import Candidate, Logprob, Prompt, Start
from ...filters.call_formats import UNKNOWN_FORMAT_WARNING
from ...requests import GenerationRequest
from ..call import Call, Steps
from .answer import Answer, Finished, Generated, PromptRead, Report, Scored, Started
from .answer_builder import AnswerBuilder
from .native import TokenScore, guarded
from .scheduler import Scheduler
from .tiles import text_ids


class Engine:
    """Takes answers from any thread, and computes batches for as long as there is work.

    For a model on a GPU, it calls `free_gpu` when it closes.
    """

    def __init__(self, scheduler: Scheduler, free_gpu: Callable[[], None] | None = None) -> None:
        self._scheduler = scheduler
        self._free_gpu = free_gpu
        self._loss: str | None = None
        self._submitted: WeakSet[Answer] = WeakSet()
        self._closing = False
        self._changed = threading.Condition()
        scheduler.on_new_work = self._wake
        run = self._run_guarded if free_gpu else self._run
        self._thread = threading.Thread(target=run, name="engine", daemon=True)
        self._computing_thread = self._thread
        self._thread.start()

    def submit(self, answer: Answer) -> None:
        with self._changed:
            if self._loss:
                raise DeviceLostError(self._loss)
            if self._closing:
                raise StreamersError("this Generator is closed")
            self._scheduler.waiting.append(answer)
            self._submitted.add(answer)
            self._changed.notify()

    def close(self, wait: bool = True) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify()
        for answer in list(self._submitted):  # their callers need not wait for the batch
            answer.reports.put(Finished("interrupted"))
        if wait and threading.current_thread() not in (self._thread, self._computing_thread):
            self._thread.join()

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _run_guarded(self) -> None:
        """Wait for `_run` on another thread, and end every answer if the GPU takes that with it."""
        try:
            guarded(self._run)
        except DeviceLostError as error:
            with self._changed:
                self._loss = str(error)
            for answer in list(self._submitted):
                answer.reports.put(DeviceLostError(self._loss))

    def _run(self) -> None:
        self._computing_thread = threading.current_thread()
        while self._await_work():
            self._scheduler.step()
        self._scheduler.close()
        if self._free_gpu:
            self._free_gpu()

    def _await_work(self) -> bool:
        with self._changed:
            self._changed.wait_for(lambda: self._closing or self._scheduler.has_work)
            return not self._closing


class RequestRunner:
    """Sees requests through on their callers' threads, since the engine runs no caller's code."""

    def __init__(self, builder: AnswerBuilder, engine: Engine) -> None:
        self._builder = builder
        self._engine = engine

    def steps(
        self, request: GenerationRequest, call: Call, make_start: Callable[..., Start]
    ) -> Steps:
        """Pass the engine's reports on to `call`, until the engine or a streamer ends it."""
        answers = call.interrupt.wait_for(lambda: self._builder.build(request))
        prompt = list(answers[0].tokens)
        call.listener.on_input_tokens(len(prompt))
        self._builder.check_fit(answers)
        call.events.logprobs = None if request.logprobs is None else []
        with ExitStack() as submitted:
            if request.max_tokens != 0:
                for answer in answers:
                    submitted.enter_context(self._running(answer, call))
            for report in _reports(request, answers, call):
                match report:
                    case Generated(token):
                        call.put(token)
                    case Scored() if call.events.logprobs is not None:
                        call.events.logprobs.append(self._logprob(report))
                    case Started(cached_tokens):
                        self._start(request, call, prompt, cached_tokens, make_start)
                    case PromptRead(count):
                        call.listener.on_read_tokens(count)
                    case Finished(reason):
                        return reason
                    case Exception():
                        raise report
                call.events.progress()
                yield
                if call.stopped:
                    break
        return "stop"

    @contextmanager
    def _running(self, answer: Answer, call: Call) -> Iterator[None]:
        """Submit the answer, and cancel whatever is left of it afterwards."""
        try:
            with call.interrupt.waking(lambda: answer.reports.put(Finished("interrupted"))):
                self._engine.submit(answer)
                yield
        finally:
            answer.cancelled = True

    def _start(
        self,
        request: GenerationRequest,
        call: Call,
        prompt: list[int],
        cached_tokens: int,
        make_start: Callable[..., Start],
    ) -> None:
        call.listener.on_cached_input_tokens(cached_tokens)
        call.events.on_progress(cached_tokens, len(prompt))
        call.events.add(make_start, input_tokens=len(prompt), cached_input_tokens=cached_tokens)
        is_first_of_job = not request.index
        if is_first_of_job and self._builder.prompts.has_unknown_call_format(request):
            call.events.on_warning(UNKNOWN_FORMAT_WARNING)
        ids = text_ids(prompt)
        if request.show_prompt:
            text = self._builder.tokenizer.decode(ids, skip_special_tokens=False)
            call.events.add(Prompt, text, tuple(ids))
        call.put_prompt(ids, self._builder.prompts.dialect(request))

    def _logprob(self, scored: Scored) -> Logprob:
        chosen = self._candidate(scored.chosen)
        top = tuple(self._candidate(each) for each in scored.top)
        return Logprob(chosen.id, chosen.text, chosen.logprob, top, bytes=chosen.bytes)

    def _candidate(self, score: TokenScore) -> Candidate:
        data = self._builder.model.piece(score.token)
        text = data.decode(errors="replace")
        is_whole = text.encode() == data
        return Candidate(
            score.token, text, score.logprob, bytes=None if is_whole else data.hex(" ")
        )


def _reports(request: GenerationRequest, answers: list[Answer], call: Call) -> Iterator[Report]:
    if request.max_tokens == 0:
        return iter([Started(0), Finished("length")])
    if request.choices:
        return _reports_of_best_choice(request, answers, call)
    return iter(answers[0].reports.get, None)


def _reports_of_best_choice(
    request: GenerationRequest, answers: list[Answer], call: Call
) -> Iterator[Report]:
    """Wait until every choice is scored, then give the tokens of the likeliest."""
    held_back: list[list[Report]] = [[] for _ in answers]
    for answer, held in zip(answers, held_back, strict=True):
        while (report := answer.reports.get()) != Finished("stop"):
            if isinstance(report, Scored | Generated):
                held.append(report)
            elif isinstance(report, Finished | Exception) or not answer.is_twin:
                yield report
    # A spelling's probability is that of all its tokens and then the end.
    scores = [
        sum(report.chosen.logprob for report in held if isinstance(report, Scored))
        for held in held_back
    ]
    highest = max(scores)
    spellings = request.spellings
    weights = dict.fromkeys(request.choices, 0.0)
    for (choice, _), score in zip(spellings, scores, strict=True):
        weights[choice] += math.exp(score - highest)
    total = sum(weights.values())
    call.events.choices = {choice: weight / total for choice, weight in weights.items()}
    best = max(weights, key=lambda choice: weights[choice])
    yield from held_back[spellings.index((best, best))]
