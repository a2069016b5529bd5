"""Finds and loads the networks that a request's speakers are told apart by."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from ....requests import TranscriptionRequest
from ...models.locate import speaker_model
from ...models.store import ModelProgress
from ...models.voice_fallback import voice_model_if_any
from ..audio.samples import Recall, always_compute
from .cepstra import CepstralDescriber
from .embedding_describer import EmbeddingDescriber
from .pieces import FRAMES_A_SECOND, Segmenter
from .tracker import VoiceTracker
from .voice_embedder import VoiceEmbedder, load_voice_embedder
from .voices import Describer


@dataclass(frozen=True)
class SpeakerModels:
    """Without an `embedder`, voices are told apart by their cepstra."""

    segmenter: Path
    embedder: VoiceEmbedder | None

    @property
    def identity(self) -> str | None:
        return self.embedder.identity if self.embedder else None

    def tracker(
        self,
        count: int | Sequence[int] | None = None,
        start: float = 0,
        recall: Recall = always_compute,
    ) -> VoiceTracker:
        describer: Describer = CepstralDescriber()
        if self.embedder:
            describer = EmbeddingDescriber(self.embedder, round(start * FRAMES_A_SECOND))
        return VoiceTracker(Segmenter(self.segmenter, recall), describer, count, start)


def speaker_models(
    request: TranscriptionRequest, offline: bool, progress: ModelProgress | None
) -> SpeakerModels:
    """Fetch what is missing. A voice model that the request names must be usable."""
    if request.voice_model:
        embedder = load_voice_embedder(Path(request.voice_model))
        return SpeakerModels(speaker_model(offline, progress), embedder)
    segmenter = speaker_model(offline, progress)
    default = voice_model_if_any(offline, progress)
    return SpeakerModels(segmenter, load_voice_embedder(default) if default else None)
