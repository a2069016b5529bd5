"""Makes the engine's `Answer` from a request: its ids, sampler, grammar and thinking budget."""

from dataclasses import replace
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING

from ...errors import PromptTooLongError, StreamersError
from ...filters.thinking import PROMPT_TAIL_IDS, ThinkingSplitter
from ...requests import GenerationRequest
from ..libllama.native import LlamaModel, Sampler
from ..libllama.tokenizer import GgufTokenizer
from ..models.stored_prompts import Origin
from .answer import Answer
from .drafts import Drafter
from .prefix_cache import PrefixCache
from .prompts import PromptEncoder
from .sampling import sampling_settings
from .scheduler import Scheduler
from .thinking_budget import ThinkingBudget

if TYPE_CHECKING:
    from .constraints import Constraint, ConstraintMaker


class AnswerBuilder:
    """Does all the slow preparation of a request, so that the engine's thread need not."""

    def __init__(
        self,
        model: LlamaModel,
        tokenizer: GgufTokenizer,
        scheduler: Scheduler,
        cache: PrefixCache | None,
    ) -> None:
        self.prompts = PromptEncoder(model, tokenizer)
        self._model = model
        self._tokenizer = tokenizer
        self._scheduler = scheduler
        self._cache = cache

    def build(self, request: GenerationRequest) -> list[Answer]:
        """Return one answer, or one to score each of the request's choices."""
        self.prompts.refuse_oversize(request, self._scheduler.limit)
        answer = self._plain_answer(request)
        if request.choices:
            answers = [self._scoring(answer, choice) for choice in request.choices]
            for twin in answers[1:]:
                twin.is_twin = True
            return answers
        if request.max_tokens != 0:
            answer.constraint = self._constraint(request, answer.tokens)
        answer.budget = self._budget(request, answer.tokens)
        if request.draft and self._model.rewinds:
            answer.drafter = Drafter()
        return [answer]

    def check_fit(self, answers: list[Answer]) -> None:
        """Raise unless the context has room for the prompt, any choice, and one token more."""
        needed = max(answer.prompt_length + len(answer.script or ()) for answer in answers)
        if needed >= self._scheduler.limit:
            raise PromptTooLongError(needed, self._scheduler.limit)

    def _plain_answer(self, request: GenerationRequest) -> Answer:
        ids = self.prompts.encode(request)
        if not ids:
            raise StreamersError("the prompt is empty. Give the model some text to continue.")
        answer = Answer(
            ids,
            request.max_tokens,
            Sampler(self._model, ids, sampling_settings(self._model, request)),
            self._scheduler.limit_for(len(ids), request.max_tokens),
            logprobs=request.logprobs,
            continues=request.continues,
            scope=request.scope,
            store=request.store,
            exclusive=request.exclusive,
            reuses=request.seed is None,
            reusable=self.prompts.reusable(request, ids),
        )
        if self._cache and answer.reuses and not answer.scope:
            answer.origin = Origin.of(request.messages)
            answer.on_disk = self._cache.matches(ids, answer.continues)
        return answer

    def _scoring(self, answer: Answer, choice: str) -> Answer:
        """Copy the answer into one that must say `choice` and then end."""
        script = self._tokenizer.encode_continuation(choice, parse_special=False)
        script.append(self._model.eos)
        return replace(
            answer,
            tokens=list(answer.tokens),
            max_tokens=None,
            limit=self._scheduler.limit_for(answer.prompt_length, len(script)),
            script=script,
            logprobs=answer.logprobs or 0,
            continues=False,
            reports=SimpleQueue(),
            copy_at=set(),
        )

    def _constraint(self, request: GenerationRequest, ids: list[int]) -> "Constraint | None":
        if request.may_call_tools:
            from .call_constraints import CallConstraintMaker

            maker = CallConstraintMaker(self._model, self._tokenizer, self._constraints.vocabulary)
            return maker.make(request, self.prompts.dialect(request), ids)
        if request.constrained:
            return self._constraints.make(request)
        if request.tools and not request.raw and (opener := self.prompts.call_opener()) is not None:
            from .call_constraints import NoCalls

            return NoCalls(opener)
        return None

    def _budget(self, request: GenerationRequest, ids: list[int]) -> ThinkingBudget | None:
        dialect = None if request.constrained else self.prompts.dialect(request)
        if dialect is None:
            return None
        tokens = request.thinking_budget
        if dialect.opens and not request.thinking:  # the prompt could not turn it off
            tokens = 0
        if tokens is None:
            return None
        prompt_tail = self._tokenizer.decode(ids[-PROMPT_TAIL_IDS:], skip_special_tokens=False)
        splitter = ThinkingSplitter(prompt_tail, dialect)
        return ThinkingBudget(tokens, splitter, self._tokenizer)

    @cached_property
    def _constraints(self) -> "ConstraintMaker":
        from .constraints import ConstraintMaker  # NumPy and llguidance are slow to load

        return ConstraintMaker(self._model)
