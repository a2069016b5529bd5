"""The model `auto`: a small Whisper names each passage's language, which says who is to write it.

That is Parakeet for the languages that it knows, and a larger Whisper for the rest. Each is loaded,
and fetched, only when a passage needs it. Every word is spelt in Whisper's ids, so that a
transcript has one vocabulary.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import filterfalse, groupby, starmap
from typing import NamedTuple

from ..errors import StreamersError
from ..requests import TranscriptionRequest
from .models.locate import stored_speech_model
from .models.speech_default import (
    AUTO,
    LISTENER,
    LIVE_WHISPER,
    PARAKEET,
    WHISPER,
    parakeet_knows,
    requested_languages,
)
from .parakeet.recognizer import is_unclear
from .speech.audio.voice import frames
from .speech.audio.windows import Window, joined
from .speech.recognizer import (
    Hypothesis,
    Language,
    LanguageRelay,
    LiveBuffer,
    Recognition,
    Recognizer,
    SpeechModel,
)
from .speech.terms import Terms
from .speech.words import Segment, TimedWord, words_in
from .whisper.languages import PASSAGE_SECONDS, SURE, LanguageDetector, Sample
from .whisper.model import WhisperModel, encode, identity_of
from .whisper.recognizer import LiveLanguage

Load = Callable[[str], SpeechModel]

# A small Whisper spreads its guesses at noisy speech over many languages, so the likeliest one says
# little. Speech is taken for foreign when all of Parakeet's together get less than:
_FOREIGN_UNHEARD = 1 / 3  # before Parakeet has tried it
_FOREIGN_UNCLEAR = 1 / 2  # once it has tried, and can't make it out
_LIKELY = 1 / 2  # live words can't be taken back, so Parakeet gets only a likely language


class _Passage(NamedTuple):
    window: Window
    language: str


def auto_model(listener: WhisperModel, load: Load) -> SpeechModel:
    """`load` gives the model of a name, and is quick after the first time."""
    return SpeechModel(
        new_recognizer=lambda request, _name: AutoRecognizer(listener, load, request),
        tokenizer=listener.tokenizer,
        device="cpu",
        workers=listener.workers,
        batch_size=1,  # which also makes the batches the same on every machine
        identity=AUTO,
        stands_in_for=_whisper_alone,
    )


def _whisper_alone() -> tuple[str, object] | None:
    folder = stored_speech_model(WHISPER)
    return (WHISPER, identity_of(folder, "cpu", None)) if folder else None


class AutoRecognizer(Recognizer):
    """The models at work on one request, which must be one that Parakeet can follow."""

    model_name = PARAKEET

    def __init__(self, listener: WhisperModel, load: Load, request: TranscriptionRequest) -> None:
        self._listener = listener
        self._languages = LanguageDetector(listener, tuple(requested_languages(request)))
        self.fixed_language = self._languages.fixed
        self._load = load
        self._request = request
        self._terms = Terms(request.vocabulary, listener.tokenizer)
        self._recognizers: dict[str, Recognizer] = {}
        self._live_language = LiveLanguage(self._languages)
        self._live_whisper: str | None = None  # while one is at work

    def input_ids(self, language: str | None) -> list[int]:
        return self._listener.prompt(language or "en", "transcribe")

    def recognize(
        self, windows: Sequence[Window], is_first: bool, language: LanguageRelay
    ) -> Recognition:
        if self.fixed_language:
            return _together([self._by_parakeet(each, self.fixed_language) for each in windows])
        samples = [self._languages.sample(window) for window in windows]
        before = language.receive()
        opening = None
        settled = before
        if before is None:
            opening = self._opening_language(samples)
            passages = self._passages(samples, opening.code)
            if opening.probability >= SURE and parakeet_knows(opening.code):
                settled = opening.code
        else:
            passages = self._passages(samples, before)
        if all(passage.language == settled for passage in passages):
            language.send(settled)  # otherwise the next batch waits for what the models find

        found: list[Recognition] = []
        current = before
        for is_known, group in groupby(passages, key=lambda each: parakeet_knows(each.language)):
            if is_known:
                for passage in group:
                    found += self._checked(passage.window, passage.language, is_first)
                    segments = found[-1].segments
                    current = segments[-1].language if segments else passage.language
            else:
                relay = LanguageRelay(None if current and parakeet_knows(current) else current)
                found.append(self._by_whisper([each.window for each in group], is_first, relay))
                current = relay.sent()
        language.send(current)
        if opening:  # where Whisper has heard the first speech, it knows better
            opening = found[0].opening_language or opening
        return _together(found, opening)

    def revise(self, buffer: LiveBuffer) -> Hypothesis:
        def find_words(_: object, language: Language) -> Hypothesis:
            if parakeet_knows(language.code) and language.probability >= _LIKELY:
                return self._revised_by_parakeet(buffer, language)
            return self._revised_by_whisper(buffer)

        if self.fixed_language:
            return self._revised_by_parakeet(buffer, Language(self.fixed_language, 1.0))
        return self._live_language.revise(buffer, find_words)

    def _revised_by_parakeet(self, buffer: LiveBuffer, language: Language) -> Hypothesis:
        if self._live_whisper:  # the next one must find its language afresh
            del self._recognizers[self._live_whisper]
            self._live_whisper = None
        heard = self._recognizer(PARAKEET).revise(buffer)
        window = buffer.since_pause
        written_until = max((each.word.end for each in buffer.committed), default=0)
        unwritten = window[max(0, frames(written_until - window.offset)) :]
        if is_unclear(unwritten, heard.fresh) and (foreign := self._foreign_language(unwritten)):
            self._live_language.current = foreign
            return Hypothesis([], [], needs_restart=True)
        fresh = self._in_whispers_ids(heard.fresh)
        return replace(heard, fresh=fresh, language=language, model=PARAKEET)

    def _revised_by_whisper(self, buffer: LiveBuffer) -> Hypothesis:
        """Live audio can't be heard again, so a model that can't be had must not end it."""
        warnings = []
        if self._live_whisper is None:
            try:
                self._recognizer(LIVE_WHISPER)
                self._live_whisper = LIVE_WHISPER
            except StreamersError as error:
                self._live_whisper = LISTENER
                warnings.append(f"using {LISTENER}, since {str(error).splitlines()[0]}")
        heard = self._recognizer(self._live_whisper).revise(buffer)
        return replace(heard, model=self._live_whisper, warnings=warnings + heard.warnings)

    def _opening_language(self, samples: list[Sample]) -> Language:
        opening = self._languages.detect([sample.encoded for sample in samples])
        if opening.probability >= SURE:
            return opening
        encoded = encode(self._listener, [sample.window for sample in samples])
        votes = self._languages.votes(encoded)
        if self._languages.allowed or _known_share(votes) < _FOREIGN_UNHEARD:
            return self._languages.detect(encoded)
        code = max(filter(parakeet_knows, votes), key=lambda code: votes[code])
        return Language(code, votes[code])

    def _passages(self, samples: list[Sample], current: str) -> list[_Passage]:
        passages: list[_Passage] = []
        for sample in samples:
            passages += starmap(_Passage, self._languages.follow_sample(sample, current))
            current = passages[-1].language
        return passages

    def _foreign_language(self, unclear: Window) -> Language | None:
        """The likeliest that Parakeet lacks, if the speech is more likely than not in one."""
        if self._languages.allowed:
            return None
        votes = self._languages.votes(encode(self._listener, [unclear]))
        if _known_share(votes) >= _FOREIGN_UNCLEAR:
            return None
        code = max(filterfalse(parakeet_knows, votes), key=lambda code: votes[code])
        return Language(code, votes[code])

    def _checked(self, window: Window, language: str, is_first: bool) -> list[Recognition]:
        """Parakeet's words, but Whisper's for what it can't make out and may well be foreign.

        The listener follows a change only if it is sure which language has come. It often is not.
        """
        found = self._by_parakeet(window, language)
        words = words_in(found.segments)

        def lacks_sure_words(stretch: Window) -> bool:
            own = [each for each in words if stretch.offset <= each.word.start < stretch.end]
            return is_unclear(stretch, own)

        verdicts = []
        for is_in_doubt, run in groupby(window.passages(PASSAGE_SECONDS), key=lacks_sure_words):
            part = joined(list(run))
            verdicts.append((is_in_doubt and bool(self._foreign_language(part)), part))
        if not any(is_foreign for is_foreign, _ in verdicts):
            return [found]
        return [
            self._by_whisper([part], is_first, LanguageRelay())
            if is_foreign
            else self._by_parakeet(part, language)
            for is_foreign, part in verdicts
        ]

    def _by_parakeet(self, window: Window, language: str) -> Recognition:
        found = self._recognizer(PARAKEET).recognize([window], False, LanguageRelay())
        return replace(found, segments=[self._respelt(each, language) for each in found.segments])

    def _by_whisper(
        self, windows: list[Window], is_first: bool, language: LanguageRelay
    ) -> Recognition:
        found = self._recognizer(WHISPER).recognize(windows, is_first, language)
        return replace(found, segments=[replace(each, model=WHISPER) for each in found.segments])

    def _respelt(self, segment: Segment, language: str) -> Segment:
        words = self._in_whispers_ids(segment.words)
        return replace(segment, words=words, language=language, model=PARAKEET)

    def _in_whispers_ids(self, words: list[TimedWord]) -> list[TimedWord]:
        """These can also spell a term with a character that Parakeet lacks."""
        spell = partial(self._listener.tokenizer.encode, add_special_tokens=False)
        return self._terms.respelt([replace(each, ids=spell(each.word.word).ids) for each in words])

    def _recognizer(self, name: str) -> Recognizer:
        """If two threads each make one, both use the first."""
        if name not in self._recognizers:
            self._recognizers.setdefault(name, self._load(name).new_recognizer(self._request, name))
        return self._recognizers[name]


def _known_share(votes: dict[str, float]) -> float:
    return sum(share for code, share in votes.items() if parakeet_knows(code))


def _together(found: list[Recognition], opening: Language | None = None) -> Recognition:
    segments = [segment for each in found for segment in each.segments]
    return Recognition(segments, opening, [text for each in found for text in each.warnings])
