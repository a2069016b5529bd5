"""pyannote's segmentation model: which of up to three voices is heard, in ten seconds."""

from functools import lru_cache
from pathlib import Path

import numpy as np

from ..audio.samples import RATE, Recall, Samples
from ..audio.voice import levelled, onnx_session

STEP = 270
"""Samples from one of its frames to the next."""
SPAN = 592 * STEP
SAMPLE = round(4.5 * RATE)
"""Of each voice, when two are compared."""
_GAP = RATE // 4
# Its classes are nobody, each voice, and each pair.
_VOICES = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32
)
_session = lru_cache(maxsize=1)(onnx_session)


class Segmenter:
    def __init__(self, model: Path, recall: Recall) -> None:
        self._model = model
        self._recall = recall

    def activity(self, samples: Samples) -> Samples:
        """For each frame, the probability of each voice. The voices' order means nothing."""
        return self._recall(lambda: self._run(samples).reshape(-1)).reshape(-1, 3)

    def likeness(self, first: Samples, second: Samples) -> float:
        """From 0 to 1: whether the model, hearing one after the other, takes them for one voice."""

        def compare() -> Samples:
            one, other = (_evened(np.resize(each, SAMPLE)) for each in (first, second))
            found = self._run(np.concatenate([one, np.zeros(_GAP, np.float32), other]))
            before, after = (
                found[: SAMPLE // STEP].sum(axis=0),
                found[(SAMPLE + _GAP) // STEP :].sum(axis=0),
            )
            return np.array(
                [before @ after / (np.linalg.norm(before) * np.linalg.norm(after) + 1e-6)],
                np.float32,
            )

        return float(self._recall(compare)[0])

    def _run(self, samples: Samples) -> Samples:
        sound = np.pad(levelled(samples), (0, SPAN + 1000 - len(samples)))
        session = _session(self._model)
        (found,) = session.run(None, {session.get_inputs()[0].name: sound[None, None]})
        activity = np.exp(found[0]) @ _VOICES
        # A frame's centre lies over a step after its start.
        return np.asarray(
            np.concatenate([activity[:1], activity])[: len(samples) // STEP], np.float32
        )


def _evened(samples: Samples) -> Samples:
    return np.asarray(samples * (0.05 / (samples.std() + 1e-9)), np.float32)
