"""Loads Whisper, and makes a `Recognizer` of it: encode, follow the language, then search.

A short window asks for the encoder's short context, and gets the full one if that loops. Live,
the words already written are forced as a prefix, so that a pass only has to find the new ones.
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from ...errors import StreamersError
from ...interrupt import in_background
from ...requests import TranscriptionRequest
from ..hardware import Device
from ..models.locate import whisper_model
from ..models.names import check_translates
from ..models.store import ModelProgress
from ..speech.audio.voice import frames
from ..speech.audio.windows import Window
from ..speech.recognizer import (
    Hypothesis,
    Language,
    LanguageRelay,
    LiveBuffer,
    Recognition,
    Recognizer,
    SpeechModel,
    split_after,
)
from ..speech.terms import Terms
from ..speech.words import Segment, TimedWord, split_after_ids, words_in
from .devices import candidates
from .engine import FULL_SECONDS, Guess
from .languages import PASSAGE_SECONDS, LanguageDetector
from .model import PROMPT_TOKENS, SHORT_SECONDS, Encoded, WhisperModel, encode
from .search import DEFAULT_BEAM, RETRY_BEAM, WindowSearch, first_miss, has_echo, token_cap

_SHORT_WINDOW_FRAMES = frames(10.5)  # up to here, a window gets the encoder's short context
_SURE_OF_LANGUAGE = 0.4  # below this, the full context may know better

# For live audio:
_PADDING_SECONDS = 2  # that the short context needs after the audio
_LONG_SECONDS = 7  # a buffer of this length waits no longer for more audio
_LARGE_STEP_SECONDS = 3  # of audio without committed words, which in real time is rare
_FIRST_GUESS_SECONDS = 1.5  # of speech, before the language is guessed
_LAST_GUESS_SECONDS = 5  # of speech, after which any guess will do
_SURE_OF_LIVE_LANGUAGE = 0.8
_TOKENS_A_SECOND = 12  # more than speech has, so that a loop in the short context ends early


def load_whisper(
    name: str | os.PathLike[str],
    *,
    device: Device,
    threads: int,
    workers: int,
    compute_type: str | None,
    offline: bool,
    progress: ModelProgress | None,
) -> SpeechModel:
    devices = candidates(device)  # a device that is not there fails before any download
    folder = whisper_model(name, offline, progress)
    load = partial(WhisperModel, folder, devices, compute_type, threads, workers)
    model = in_background(load, awaited=True).result()  # so that this thread can be interrupted
    return SpeechModel(
        new_recognizer=partial(WhisperRecognizer, model),
        tokenizer=model.tokenizer,
        device=model.device,
        workers=model.workers,
        batch_size=model.batch_size,
        identity=model.identity,
    )


class WhisperRecognizer(Recognizer):
    """Whisper at work on one request. `name` is what errors call the model."""

    def __init__(self, model: WhisperModel, request: TranscriptionRequest, name: str) -> None:
        if request.task == "translate":
            check_translates(name, model.multilingual and not model.shape.is_pruned)
        self._model = model
        terms = Terms(request.vocabulary, model.tokenizer)
        self._search_in = partial(WindowSearch, model, request, terms=terms)
        self._languages = LanguageDetector(model, _allowed_languages(model, request, name))
        self._live = LiveDecoder(model, request, self._languages, self._search_in)
        self.fixed_language = self._languages.fixed
        for code in self._languages.allowed[:1]:
            self.input_ids(code)  # raises now if the model does not know the language
        prompt_tokens = len(model.ids_of(request.initial_prompt or ""))
        if prompt_tokens > PROMPT_TOKENS:
            self.request_warning = (
                f"the initial prompt has {prompt_tokens} tokens, and only its last {PROMPT_TOKENS} "
                "are used. Shorten it, or put what matters last"
            )

    def input_ids(self, language: str | None) -> list[int]:
        return self._search_in(language or "en").prompt

    def recognize(
        self, windows: Sequence[Window], is_first: bool, language: LanguageRelay
    ) -> Recognition:
        encoded = self._encode(windows)
        opening = None
        current = language.receive()
        if current is None:
            encoded, opening = self._detect_opening(encoded)
            current = opening.code

        by_language: dict[str, list[Encoded]] = {}
        for each in encoded:
            for passage in self._languages.follow(each, current):
                by_language.setdefault(passage.language, []).append(passage.encoded)
                current = passage.language
        language.send(current)

        segments: list[Segment] = []
        warnings: list[str] = []
        for code, passages in by_language.items():
            search = self._search_in(code)
            segments += search.segments(passages, quick=not is_first)
            warnings += search.warnings
        segments.sort(key=lambda segment: segment.offset)
        return Recognition(segments, opening, warnings)

    def revise(self, buffer: LiveBuffer) -> Hypothesis:
        return self._live.revise(buffer)

    def _encode(self, windows: Sequence[Window]) -> list[Encoded]:
        """Each window's own length chooses its context, whatever else is in the batch."""
        short = [window for window in windows if _is_short(window)]
        long = [window for window in windows if not _is_short(window)]
        short_encoded = iter(encode(self._model, short, SHORT_SECONDS))
        long_encoded = iter(encode(self._model, long))
        return [next(short_encoded if _is_short(window) else long_encoded) for window in windows]

    def _detect_opening(self, encoded: list[Encoded]) -> tuple[list[Encoded], Language]:
        """The language, and the windows: encoded again in full, if that was needed to tell it."""
        opening = self._languages.detect(encoded)
        if opening.probability < _SURE_OF_LANGUAGE and any(each.is_short for each in encoded):
            encoded = [each.in_full_context(self._model) for each in encoded]
            opening = self._languages.detect(encoded)
        return encoded, opening


def _is_short(window: Window) -> bool:
    return len(window) <= _SHORT_WINDOW_FRAMES


def _allowed_languages(
    model: WhisperModel, request: TranscriptionRequest, name: str
) -> tuple[str, ...]:
    """The codes to choose among. None at all means any."""
    codes = request.language
    if model.multilingual:
        return tuple(codes.split(",")) if codes else ()
    if codes not in (None, "en"):
        raise StreamersError(f"{name} knows only English, not {codes}. Use small.")
    return ("en",)


class LiveLanguage:
    """Follows the language of one live request, which may change after a pause."""

    def __init__(self, languages: LanguageDetector) -> None:
        self._model = languages.model
        self._languages = languages
        self.current = Language(languages.fixed, 1.0) if languages.fixed else None

    def revise(
        self, buffer: LiveBuffer, find_words: Callable[[Encoded, Language], Hypothesis]
    ) -> Hypothesis:
        """What `find_words` makes of the buffer, unless its language is unknown or has changed."""
        window = buffer.window
        self.current = self.current or self._opening_language(window, _can_wait(buffer))
        if self.current is None:
            return Hypothesis([], [], needs_more_audio=True)

        fits_short = window.seconds <= SHORT_SECONDS - _PADDING_SECONDS
        (encoded,) = encode(self._model, [window], SHORT_SECONDS if fits_short else FULL_SECONDS)
        foreign = self._seemingly_foreign(encoded, buffer.since_pause, self.current.code)
        too_early_to_tell = foreign is not None and foreign.speech_seconds < PASSAGE_SECONDS
        if foreign is not None and not too_early_to_tell:
            confirmed = self._languages.confirm(encode(self._model, [foreign])[0])
            if confirmed and confirmed.code != self.current.code:
                self.current = confirmed
                return Hypothesis([], [], language=confirmed, needs_restart=True)

        heard = find_words(encoded, self.current)
        return replace(heard, needs_more_audio=heard.needs_more_audio or too_early_to_tell)

    def _opening_language(self, window: Window, can_wait: bool) -> Language | None:
        """None while it is better to wait for more speech."""
        if can_wait and window.speech_seconds < _FIRST_GUESS_SECONDS:
            return None
        language = self._languages.detect(encode(self._model, [window]))
        is_unsure = language.probability < _SURE_OF_LIVE_LANGUAGE
        if can_wait and is_unsure and window.speech_seconds < _LAST_GUESS_SECONDS:
            return None
        return language

    def _seemingly_foreign(
        self, encoded: Encoded, since_pause: Window, current: str
    ) -> Window | None:
        """The latest passage, if at a glance it is not in the `current` language."""
        if self._languages.fixed:
            return None
        latest = since_pause.passages(PASSAGE_SECONDS / 2)[-1]
        if not latest.has_speech:
            return None
        (guess,) = self._languages.guess(encoded, [latest], current)
        return None if guess in (current, None) else latest


def _can_wait(buffer: LiveBuffer) -> bool:
    return not buffer.is_final and buffer.window.seconds <= _LONG_SECONDS


class LiveDecoder:
    """Runs the passes of one live request."""

    def __init__(
        self,
        model: WhisperModel,
        request: TranscriptionRequest,
        languages: LanguageDetector,
        search_in: Callable[[str], WindowSearch],
    ) -> None:
        self._model = model
        self._request = request
        self._language = LiveLanguage(languages)
        self._search_in = search_in

    def revise(self, buffer: LiveBuffer) -> Hypothesis:
        def find_words(encoded: Encoded, language: Language) -> Hypothesis:
            search = self._search_in(language.code)
            heard = self._continue(search, encoded, buffer.committed, _can_wait(buffer))
            return replace(heard, language=language, warnings=search.warnings)

        return self._language.revise(buffer, find_words)

    def _continue(
        self, search: WindowSearch, encoded: Encoded, committed: list[TimedWord], can_wait: bool
    ) -> Hypothesis:
        """The words that follow the committed ones, checked for what is missing or said twice."""
        window = encoded.window
        prefix = [token_id for each in committed for token_id in each.ids]
        committed_until = committed[-1].word.end if committed else window.offset
        new_seconds = window.end - committed_until
        beam = self._request.beam_size or DEFAULT_BEAM
        encoded, guess = self._decode(search, encoded, prefix, new_seconds, beam)
        if new_seconds > _LARGE_STEP_SECONDS and guess.is_unsure and not self._request.beam_size:
            # Behind the audio, words get no second pass. So they get a recording's second search.
            encoded, guess = self._decode(search, encoded, prefix, new_seconds, RETRY_BEAM)
        if not committed and search.is_silence(encoded, guess):
            return Hypothesis([], [], guess.scores)
        words = search.words_of(encoded, guess)
        has_hole = first_miss(window, words, self._request.vad, after=committed_until) is not None
        if not has_hole and not has_echo(window, words):
            written, fresh = split_after_ids(words, len(prefix), self._model.tokenizer)
            return Hypothesis(written, search.with_terms(encoded, fresh, prefix), guess.scores)

        if committed:
            # After a forced full stop Whisper may take the text for finished. Hear it all afresh,
            # since a cut after the committed words could clip the next.
            afresh = self._continue(search, encoded, [], can_wait)
            already_written, fresh = split_after(afresh.fresh, committed)
            return replace(afresh, committed=already_written, fresh=fresh)
        if can_wait:  # to commit a word after a hole would lose what is in it
            return Hypothesis([], words, guess.scores, needs_more_audio=True)
        segments = search.segments([encoded.in_full_context(self._model)])
        return Hypothesis([], words_in(segments), guess.scores)

    def _decode(
        self,
        search: WindowSearch,
        encoded: Encoded,
        prefix: list[int],
        new_seconds: float,
        beam: int,
    ) -> tuple[Encoded, Guess]:
        """The guess, which starts with `prefix`, and the encoding that it came from."""
        prompt = search.prompt + prefix
        cap = token_cap(encoded.window)
        # After a prefix the text may well be over, so the end of text must not be banned there.
        options = {"suppress_blank": not prefix}
        if encoded.is_short:
            new_tokens = _TOKENS_A_SECOND + math.ceil(new_seconds * _TOKENS_A_SECOND)
            short_cap = min(cap, len(prefix) + new_tokens)
            (guess,) = self._model.decode([encoded.states], prompt, beam, short_cap, **options)
            if not guess.loops and len(guess.ids) < short_cap - 1:
                return encoded, guess
            # A short context is known to loop, in German for one.
            encoded = encoded.in_full_context(self._model)
        (guess,) = self._model.decode([encoded.states], prompt, beam, cap, **options)
        if guess.loops:
            (guess,) = self._model.decode(
                [encoded.states], prompt, 1, cap, no_repeat_ngram_size=4, **options
            )
        return encoded, guess
