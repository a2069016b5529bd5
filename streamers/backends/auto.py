"""The model `auto`: a small Whisper names each passage's language, which says who is to write it.

That is Parakeet for the languages that it knows, and a larger Whisper for the rest. Each is loaded,
and fetched, only when a passage needs it. Every word is spelt in Whisper's ids, so that a
transcript has one vocabulary.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby, starmap
from typing import NamedTuple

from ..requests import TranscriptionRequest
from .models.locate import stored_speech_model
from .models.speech_default import AUTO, PARAKEET, WHISPER, parakeet_knows, requested_languages
from .parakeet.recognizer import is_unclear
from .speech.audio.windows import Window, joined
from .speech.recognizer import Language, LanguageRelay, Recognition, Recognizer, SpeechModel
from .speech.words import Segment, words_in
from .whisper.languages import PASSAGE_SECONDS, SURE, LanguageDetector, Sample
from .whisper.model import WhisperModel, encode, identity_of

Load = Callable[[str], SpeechModel]

# A small Whisper spreads its guesses at noisy speech over many languages, so the likeliest one says
# little. Speech is taken for foreign when all of Parakeet's together get less than:
_FOREIGN_UNHEARD = 1 / 3  # before Parakeet has tried it
_FOREIGN_UNCLEAR = 1 / 2  # once it has tried, and can't make it out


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
        self._new_recognizer = lambda name: load(name).new_recognizer(request, name)
        self._recognizers: dict[str, Recognizer] = {}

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
        if before is None:
            opening = self._opening_language(samples)
            passages = self._passages(samples, opening.code)
        else:
            passages = self._passages(samples, before)
        if all(passage.language == before for passage in passages):
            language.send(before)  # after a change, the next batch waits for the last word on it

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

    def _seems_foreign(self, unclear: Window) -> bool:
        if self._languages.allowed:
            return False
        votes = self._languages.votes(encode(self._listener, [unclear]))
        return _known_share(votes) < _FOREIGN_UNCLEAR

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
            verdicts.append((is_in_doubt and self._seems_foreign(part), part))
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
        spell = partial(self._listener.tokenizer.encode, add_special_tokens=False)
        words = [replace(each, ids=spell(each.word.word).ids) for each in segment.words]
        return replace(segment, words=words, language=language, model=PARAKEET)

    def _recognizer(self, name: str) -> Recognizer:
        """If two threads each make one, both use the first."""
        made = self._recognizers.get(name) or self._new_recognizer(name)
        return self._recognizers.setdefault(name, made)


def _known_share(votes: dict[str, float]) -> float:
    return sum(share for code, share in votes.items() if parakeet_knows(code))


def _together(found: list[Recognition], opening: Language | None = None) -> Recognition:
    segments = [segment for each in found for segment in each.segments]
    return Recognition(segments, opening, [text for each in found for text in each.warnings])
