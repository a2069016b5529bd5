"""Makes the engine's `Answer` from a request: its ids, sampler, grammar and thinking budget."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from queue import SimpleQueue
from typing import TYPE_CHECKING

from ...chat.messages import TOOL_CHOICES, Message, Picture
from ...errors import PromptTooLongError, StreamersError
from ...filters.call_formats import CallDialect
from ...filters.thinking import PROMPT_TAIL_IDS, SPANS, Dialect, ThinkingSplitter
from ...requests import GenerationRequest
from ...requests.infill import InfillRequest
from ..models.stored_prompts import Origin
from .answer import Answer, Constraint, Drafter, ThinkingBudget
from .infill import infill_ids
from .native import GgufTokenizer, LlamaModel, Sampler
from .prefix_cache import PrefixCache, shared_length
from .scheduler import Scheduler
from .templates.turn_forms import SYSTEM_ROLES
from .tiles import text_ids
from .vision import Vision

if TYPE_CHECKING:
    from .constraints import ConstraintMaker
    from .templates.chat_encoder import ChatEncoder


MAX_MESSAGES = 10_000
_PROBE_CHARACTERS = 100_000
_UNKNOWN_TEXT = "\ufffd"  # stands for what a later request will say


class PromptEncoder:
    """Encodes one model's prompts, and says what follows from their text."""

    def __init__(self, model: LlamaModel, tokenizer: GgufTokenizer, vision: Vision) -> None:
        self._model = model
        self._vision = vision
        self._tokenizer = tokenizer
        self._template = tokenizer.chat_template or tokenizer.tool_use_template

    def encode(self, request: GenerationRequest) -> list[int]:
        if isinstance(request, InfillRequest):
            return infill_ids(request, self._model, self._tokenizer)
        if request.raw:
            return self._tokenizer.with_bos(self._tokenizer.encode(str(request.prompt)))
        turns = [message.to_dict() for message in request.as_guided().messages]
        tools = request.tools if request.may_call_tools else ()
        thinking = self.thinks(request) and not request.constrained
        return self._chat_encoder.encode(
            turns, thinking, tools, request.template_variables, request.reasoning_effort
        )

    def thinks(self, request: GenerationRequest) -> bool:
        """Say whether a model that can reason is to do so."""
        if request.thinking is not None:
            return request.thinking
        if request.raw or Dialect(self._template).reasons_unasked:
            return True
        return _instructions_name(request, ["/think"])

    def opening(self, request: GenerationRequest, ids: list[int]) -> int:
        """Count the first `ids` that any question would have: the template's, and our example."""
        if request.raw:
            return 0
        thinking = self.thinks(request) and not request.constrained
        schema = request.json_schema if request.guided else None
        try:
            bare = self.encode(
                GenerationRequest(_UNKNOWN_TEXT, thinking=thinking, json_schema=schema)
            )
        except StreamersError:  # the template needs more than a question
            return 0
        return min(shared_length(ids, bare), len(ids) - 1)

    def refuse_oversize(self, request: GenerationRequest, limit: int) -> None:
        """Raise as soon as a prompt's start shows that it can't fit: tokenizing it all is slow."""
        messages = request.messages
        if len(messages) > MAX_MESSAGES:
            raise StreamersError(f"there are more messages than the limit of {MAX_MESSAGES:,}.")
        text = "\n".join(message.content for message in messages)
        if request.may_call_tools:
            text += json.dumps(request.tools, ensure_ascii=False)
        text += json.dumps(request.template_variables, ensure_ascii=False)
        count = 0
        for end in range(_PROBE_CHARACTERS, len(text), _PROBE_CHARACTERS):
            count += len(self._tokenizer.encode(text[end - _PROBE_CHARACTERS : end]))
            if count > 2 * limit:
                raise PromptTooLongError(count * len(text) // end, limit, exact=False)
        pictures = _pictures_of(request)
        for number, picture in enumerate(pictures, 1):
            count += len(self._vision.ids(picture))
            if count > 2 * limit and number < len(pictures):
                raise PromptTooLongError(count * len(pictures) // number, limit, exact=False)

    def dialect(self, request: GenerationRequest) -> Dialect | None:
        """Say how the answer marks its reasoning and calls. A constrained one does not reason.

        A tag from a model that does not reason, or has been told not to, is just text.
        """
        if isinstance(request, InfillRequest):  # code may well start with a tag
            return None
        calls = self._calls(request) if request.may_call_tools else None
        template = self._chat_encoder.tool_source if calls else self._template
        if request.constrained:
            return Dialect(template, False, calls) if calls else None
        known = Dialect(template)
        template_reasons = bool(known.span or known.headers)
        starts_turn = not (request.raw or _continues_an_answer(request))
        if request.raw:
            opens = template_reasons or self._knows_tags
        elif template_reasons:
            opens = self.thinks(request) and starts_turn
        else:
            opens = self._knows_tags or _instructions_name(request, SPANS)
        return Dialect(template, opens, calls, self.thinks(request), starts_turn)

    def has_unknown_call_format(self, request: GenerationRequest) -> bool:
        return request.may_call_tools and self._chat_encoder.has_unknown_call_format

    def call_opener(self) -> int | None:
        """Return the token with which the model opens a call, if it has one."""
        return self._tokenizer.token_to_id(self._chat_encoder.call_format.opener)

    def _calls(self, request: GenerationRequest) -> CallDialect:
        functions = [tool["function"] for tool in request.tools]
        schemas = {function["name"]: function["parameters"] for function in functions}
        if request.tool_choice not in TOOL_CHOICES:
            schemas = {request.tool_choice: schemas[request.tool_choice]}
        calls = CallDialect(
            self._chat_encoder.call_format,
            schemas,
            required=request.tool_choice != "auto",
            opener_is_token=self.call_opener() is not None,
        )
        if request.seed is None:
            return calls
        digest = hashlib.sha256(request.to_json().encode()).hexdigest()  # the ids repeat too
        return replace(calls, id_prefix=f"call_{digest[:20]}")

    def reusable(self, request: GenerationRequest, ids: list[int]) -> int | None:
        """Count the `ids` that later requests will repeat, by encoding one such request."""
        if request.continues:
            if request.raw or _continues_an_answer(request):
                return len(ids)
            return self._kept_by_next_turn(request, ids)
        if request.reusable is None:
            return None
        *earlier, last = request.messages
        start = last.content[: request.reusable]
        later = start if request.raw else [*earlier, replace(last, content=start + _UNKNOWN_TEXT)]
        return shared_length(ids, self.encode(replace(request, prompt=later)))

    def _kept_by_next_turn(self, request: GenerationRequest, ids: list[int]) -> int | None:
        """A template may write a turn differently once it is no longer the last."""
        exchange = [Message("assistant", _UNKNOWN_TEXT), Message("user", _UNKNOWN_TEXT)]
        try:
            later = self.encode(replace(request, prompt=[*request.messages, *exchange]))
        except StreamersError:  # the template refuses the made-up turns, not the real ones
            return None
        return shared_length(ids, later)

    @cached_property
    def _knows_tags(self) -> bool:
        """Whether the model may reason though its template never writes reasoning."""
        return any(
            closer in self._template or self._tokenizer.token_to_id(closer) is not None
            for closer in SPANS.values()
        )

    @cached_property
    def _chat_encoder(self) -> "ChatEncoder":
        from .templates.chat_encoder import ChatEncoder  # Jinja is slow to load

        if not self._template:
            from ..models.apps import ollama

            advice = "Use a chat model, or have this one continue a raw prompt (generate --raw)."
            if ollama.is_blob(self._model.path):  # it keeps one in a form that only it reads
                advice = ollama.ADVICE
            raise StreamersError(f"{self._model.path} has no chat template.\n{advice}")
        return ChatEncoder(self._tokenizer, self._vision.ids)


def _pictures_of(request: GenerationRequest) -> list[Picture]:
    return [picture for message in request.messages for picture in message.pictures]


def _continues_an_answer(request: GenerationRequest) -> bool:
    from .templates.chat_encoder import ends_with_begun_answer

    return ends_with_begun_answer([message.to_dict() for message in request.messages[-2:]])


def _instructions_name(request: GenerationRequest, tags: Iterable[str]) -> bool:
    """Say whether the system prompt has one of these tags, which ask for reasoning."""
    instructions = [each for each in request.messages if each.role in SYSTEM_ROLES]
    return any(tag in message.content for tag in tags for message in instructions)


class AnswerBuilder:
    """Does all the slow preparation of a request, so that the engine's thread need not."""

    def __init__(
        self,
        model: LlamaModel,
        tokenizer: GgufTokenizer,
        scheduler: Scheduler,
        cache: PrefixCache | None,
        vision: Vision,
    ) -> None:
        self.prompts = PromptEncoder(model, tokenizer, vision)
        self.model = model
        self.tokenizer = tokenizer
        self._scheduler = scheduler
        self._cache = cache
        self._vision = vision

    def build(self, request: GenerationRequest) -> list[Answer]:
        """Return one answer, or one to score each spelling of the request's choices."""
        self.prompts.refuse_oversize(request, self._scheduler.limit)
        answer = self._plain_answer(request)
        if request.choices:
            answers = [self._scoring(answer, spelling) for _, spelling in request.spellings]
            for twin in answers[1:]:
                twin.is_twin = True
            return answers
        if request.max_tokens != 0:
            answer.constraint = self._constraint(request, answer.tokens)
        answer.budget = self._budget(request, answer.tokens)
        if request.draft and self.model.rewinds:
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
            Sampler(self.model, text_ids(ids), request.as_guided()),
            self._scheduler.limit_for(len(ids), request.max_tokens),
            logprobs=request.logprobs,
            tiles=self._vision.tiles(_pictures_of(request), ids, request.scope),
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
            answer.opening = self.prompts.opening(request, ids)
        return answer

    def _scoring(self, answer: Answer, choice: str) -> Answer:
        """Copy the answer into one that must say `choice` and then end."""
        script = self.tokenizer.encode_continuation(choice, parse_special=False)
        script.append(self.model.eos)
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

    def _constraint(self, request: GenerationRequest, ids: list[int]) -> Constraint | None:
        if request.may_call_tools:
            from .call_constraints import call_constraint

            dialect, tail = self.prompts.dialect(request), self._tail(ids)
            vocabulary = self._constraints.vocabulary
            return call_constraint(request, dialect, tail, self.model, self.tokenizer, vocabulary)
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
        tokens = request.thinking_limit
        if dialect.opens and not dialect.wants_reasoning:  # the prompt could not turn it off
            tokens = 0
        if tokens is None:
            return None
        return ThinkingBudget(tokens, ThinkingSplitter(self._tail(ids), dialect), self.tokenizer)

    def _tail(self, prompt: list[int]) -> str:
        """The end of a prompt, which shows whether the answer starts within its reasoning."""
        return self.tokenizer.decode(text_ids(prompt[-PROMPT_TAIL_IDS:]), skip_special_tokens=False)

    @cached_property
    def _constraints(self) -> "ConstraintMaker":
        from .constraints import ConstraintMaker  # NumPy and llguidance are slow to load

        return ConstraintMaker(self.model)
