"""Finds the words in encoded windows, and tries again where Whisper got stuck or left some out.

Whisper decodes with timestamps off, because with them it often stops before a window's speech
does. An alignment then times the words, and shows any speech that no word accounts for. That is
decoded again, as are loops and doubtful windows.

Unless a beam is asked for, the first search has a narrow one. A window that it leaves unsure is
searched again, on all of its frames, with a wide one.

Whisper takes a prompt for the speech just before the window. In unclear audio it may then end at
once, skip ahead, or go on with the prompt's words. So an unsure window is also searched without.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from ...chunk import Scores
from ...requests import TranscriptionRequest
from ..speech.audio.voice import frames
from ..speech.audio.windows import Window
from ..speech.rehearing import confidence, weighed_speech, with_gaps_filled
from ..speech.terms import Terms, letters_of
from ..speech.words import Segment, TimedWord, segments_of, timed_words, words_in
from .engine import MAX_TOKENS, Guess
from .leaning import Leaning
from .model import SHORT_SECONDS, Encoded, WhisperModel, encode

DEFAULT_BEAM = 2
RETRY_BEAM = 5
_QUICK_WIDTH = 768  # up to `small`, the sizes on which the quick search has been measured
_MISSED_SECONDS = 1.6  # of speech that no word accounts for
_SECONDS_A_TOKEN = 0.3  # that a slow speaker may take
_FASTEST_WORD_SECONDS = 0.04
_HALVE_FRAMES = frames(7)  # a shorter window is not worth halving
_SOME_LANGUAGE = 0.8
_GAP_SECONDS = 0.5  # of speech between words, which is heard again alone
_CREDIBLE = 0.7
_MAYBE_SILENCE = 0.5
_CLEARLY_LIKELIER = 0.15
_CLEARLY_LONGER = 1.15
_MAX_DEPTH = 8
_MAX_MISS_DEPTH = 3  # what is still missed then is song or laughter more often than speech


@dataclass(frozen=True)
class _Verdict:
    """The segments of a window that are kept, and the parts of it to decode on their own."""

    keep: list[Segment] = field(default_factory=list)
    retry: list[Window] = field(default_factory=list)


class WindowSearch:
    """Decodes windows in one language. What it could not put right is added to `warnings`."""

    def __init__(
        self, model: WhisperModel, request: TranscriptionRequest, language: str, terms: Terms
    ) -> None:
        self.prompt = model.prompt(language, request.task, request.initial_prompt or "")
        self.warnings: list[str] = []
        self._bare_prompt = model.prompt(language, request.task)
        self._model = model
        self._beam_size = request.beam_size
        self._language = language
        self._request = request
        self._terms = terms

    def segments(
        self, encoded: Sequence[Encoded], quick: bool = False, depth: int = 0
    ) -> list[Segment]:
        """The windows' segments, in order. `depth` counts the tries before this one.

        With `quick`, the first search may read only every second frame of the encoder's output.
        """
        segments: list[Segment] = []
        retry: list[Window] = []
        for each, guess in zip(encoded, self._first_guesses(encoded, quick), strict=True):
            if self._request.initial_prompt and (guess.is_unsure or guess.loops):
                guess = self._unless_misled(each, guess)
            verdict = self._judge(each, guess, depth)
            segments += verdict.keep
            retry += [window for window in verdict.retry if window.has_speech]
        if retry:
            segments += self.segments(encode(self._model, retry), depth=depth + 1)
        return sorted(segments, key=lambda segment: segment.offset)

    def words_of(self, encoded: Encoded, guess: Guess) -> list[TimedWord]:
        """Time the words of a guess, by aligning them with the audio."""
        ids = guess.ids
        if not self._model.text_of(ids).strip():
            return []
        window = encoded.window
        times, probabilities = self._model.align(encoded.states, self.prompt, guess, window.seconds)
        return timed_words(self._model.tokenizer, ids, times, probabilities, window)

    def with_terms(
        self, encoded: Encoded, words: list[TimedWord], prefix: Sequence[int] = ()
    ) -> list[TimedWord]:
        """`words`, which follow the ids in `prefix`, with the vocabulary's terms."""
        leaning = Leaning(self._model, self._terms, self._prompt_with, self.words_of)
        return leaning.with_terms(encoded, words, prefix)

    def is_silence(self, encoded: Encoded, guess: Guess) -> bool:
        """Whether the guess was made up, for a window in which nobody speaks."""
        model = self._model
        has_letters = any(character.isalnum() for character in model.text_of(guess.ids))
        if guess.is_doubtful and not has_letters:
            return bool(guess.ids) or guess.is_silence
        if not (model.shape.is_pruned and model.multilingual):
            return guess.is_silence
        # turbo never says "no speech". What it makes of noise is sparse, and in no language.
        is_sparse = len(guess.ids) < encoded.window.speech_seconds
        if not (guess.is_doubtful or guess.loops or is_sparse):
            return False
        (probabilities,) = model.languages([encoded.states])
        return max(probabilities.values()) < _SOME_LANGUAGE

    def _prompt_with(self, text: str) -> list[int]:
        context = f"{self._request.initial_prompt or ''} {text}"
        return self._model.prompt(self._language, self._request.task, context)

    def _first_guesses(self, encoded: Sequence[Encoded], quick: bool) -> list[Guess]:
        if self._beam_size:
            return self._decode(encoded, self._beam_size)
        # On a CPU, decoding a batch is bound by reading the encoder's frames, and neighbours say
        # nearly the same. A beam of two over every second frame costs what a greedy search over
        # all of them does, and makes fewer errors.
        model = self._model
        skips_frames = quick and model.device == "cpu" and model.shape.width <= _QUICK_WIDTH
        guesses = self._decode(encoded, DEFAULT_BEAM, skips_frames)
        unsure = [index for index, each in enumerate(guesses) if each.is_unsure]
        redone = self._decode([encoded[index] for index in unsure], RETRY_BEAM)
        for index, guess in zip(unsure, redone, strict=True):
            guesses[index] = guess
        return guesses

    def _unless_misled(self, encoded: Encoded, prompted: Guess) -> Guess:
        """The guess that had the prompt, unless one without it is likelier, or says much more."""
        beam, cap = self._beam_size or RETRY_BEAM, token_cap(encoded.window)
        (bare,) = self._model.decode([encoded.states], self._bare_prompt, beam, cap)
        if bare.loops:
            return prompted
        gain = bare.scores.avg_logprob - prompted.scores.avg_logprob
        letters, prompted_letters = (
            len(letters_of(self._model.text_of(each.ids))) for each in (bare, prompted)
        )
        says_more = letters > _CLEARLY_LONGER * prompted_letters and gain > -_CLEARLY_LIKELIER
        return bare if prompted.loops or says_more or gain > 0 else prompted

    def _credible_words(self, gap: Window) -> list[TimedWord]:
        """What Whisper passed over once is believed only if it is now fairly sure."""
        if gap.seconds >= SHORT_SECONDS:
            return []
        (encoded,) = encode(self._model, [gap], SHORT_SECONDS)
        (guess,) = self._model.decode(
            [encoded.states], self._bare_prompt, DEFAULT_BEAM, token_cap(gap)
        )
        if guess.loops or guess.is_doubtful or guess.scores.no_speech_prob > _MAYBE_SILENCE:
            return []
        words = self.words_of(encoded, guess)
        return words if confidence(words) >= _CREDIBLE else []

    def _decode(
        self, encoded: Sequence[Encoded], beam: int, skips_frames: bool = False
    ) -> list[Guess]:
        """Windows share a call only if they would get the same settings alone."""
        alike: dict[tuple[bool, int], list[int]] = {}
        for index, each in enumerate(encoded):
            alike.setdefault((each.is_short, token_cap(each.window)), []).append(index)
        guesses: dict[int, Guess] = {}
        for (is_short, cap), indices in alike.items():
            step = 2 if skips_frames and not is_short else 1
            states = [encoded[index].states[::step] for index in indices]
            found = self._model.decode(states, self.prompt, beam, cap)
            guesses.update(zip(indices, found, strict=True))
        return [guesses[index] for index in range(len(encoded))]

    def _judge(self, encoded: Encoded, guess: Guess, depth: int) -> _Verdict:
        window = encoded.window
        in_full_context = _Verdict(retry=[window])
        if encoded.is_short and (guess.is_doubtful or guess.loops or _overflows(guess, window)):
            return in_full_context
        if guess.is_doubtful and not guess.loops and self._beam_size not in (None, RETRY_BEAM):
            (guess,) = self._decode([encoded], RETRY_BEAM)
        if self.is_silence(encoded, guess):
            return _Verdict()
        if guess.loops:
            if _can_halve(window, depth):
                return _Verdict(retry=window.halves())
            (guess,) = self._model.decode(
                [encoded.states], self.prompt, RETRY_BEAM, token_cap(window), no_repeat_ngram_size=6
            )
            self._warn(window, "made the model repeat itself, so its text is doubtful")

        words = self.with_terms(encoded, self.words_of(encoded, guess))
        segments = segments_of(window, words, guess.scores, self._language)
        if any(map(_takes_no_time, segments)):
            if encoded.is_short:
                return in_full_context
            segments = _without_echoes(segments)
        return self._recover_missed(window, words, segments, _overflows(guess, window), depth)

    def _recover_missed(
        self,
        window: Window,
        words: list[TimedWord],
        segments: list[Segment],
        overflows: bool,
        depth: int,
    ) -> _Verdict:
        """Retry speech that was left out, or that came after the tokens ran out."""
        missed = (
            words[-1].word.start
            if words and overflows
            else first_miss(window, words, self._request.vad)
        )
        if missed is None:
            return _Verdict(self._with_gaps_filled(window, segments))
        if depth < (_MAX_DEPTH if overflows else _MAX_MISS_DEPTH):
            # Go on from the last chunk that is whole, as Whisper's own seek does.
            whole = [each for each in segments if each.words[-1].word.start < missed]
            if whole:
                rest = window[max(1, frames(whole[-1].end - window.offset)) :]
                return _Verdict(whole, [rest.without_leading_silence()])
            if _can_halve(window, depth):
                return _Verdict(retry=window.halves())
        self._warn(window, "may have speech that is not in the transcript")
        return _Verdict(segments)

    def _with_gaps_filled(self, window: Window, segments: list[Segment]) -> list[Segment]:
        """A translation's words don't follow the speech closely enough to show a gap."""
        if not segments or self._request.task == "translate":
            return segments
        words = words_in(segments)
        filled = with_gaps_filled(
            window, words, self._credible_words, _GAP_SECONDS, self._request.vad
        )
        if len(filled) == len(words):
            return segments
        return segments_of(window, filled, segments[0].scores, self._language)

    def _warn(self, window: Window, what: str) -> None:
        self.warnings.append(f"the audio from {window.offset:.1f} s to {window.end:.1f} s {what}")


def token_cap(window: Window) -> int:
    """More tokens than the densest script needs. A loop in a short window ends here."""
    return min(MAX_TOKENS, 24 + int(40 * window.seconds))


def first_miss(window: Window, words: list[TimedWord], vad: bool, after: float = 0) -> float | None:
    """The start of the first word that is followed by more speech than it could have taken.

    An alignment gives every moment to some word, so a passage left out shows as a long one. The
    speech before the first word counts too, and nothing does before the time `after`.
    """
    starts = [window.offset, *(each.word.start for each in words)]
    ends = [*starts[1:], window.end]
    token_counts = [0, *(len(each.ids) for each in words)]
    for start, end, tokens in zip(starts, ends, token_counts, strict=True):
        start, end = max(start, after), max(end, after)
        span = window[frames(start - window.offset) : frames(end - window.offset)]
        if weighed_speech(span, vad) > _MISSED_SECONDS + _SECONDS_A_TOKEN * tokens:
            return start
    return None


def _overflows(guess: Guess, window: Window) -> bool:
    return len(guess.ids) >= token_cap(window) - 1


def _can_halve(window: Window, depth: int) -> bool:
    return len(window) >= _HALVE_FRAMES and depth < _MAX_DEPTH


def _takes_no_time(segment: Segment) -> bool:
    """As a sentence does that Whisper says again, and the speaker did not."""
    count = len(segment.words)
    return count > 2 and segment.end - segment.start < _FASTEST_WORD_SECONDS * count


def has_echo(window: Window, words: list[TimedWord]) -> bool:
    """Whether Whisper said a sentence again that the speaker did not."""
    segments = segments_of(window, words, Scores(), None)
    return len(_without_echoes(segments)) < len(segments)


def _without_echoes(segments: list[Segment]) -> list[Segment]:
    """Leave out the segments that take no time and only repeat the others."""
    said = "".join(each.letters for each in segments if not _takes_no_time(each))
    return [each for each in segments if not (_takes_no_time(each) and each.letters in said)]
