"""MODEL THREADS plain|batched AUDIO: faster-whisper with its defaults, in int8."""

import sys

from faster_whisper import BatchedInferencePipeline, WhisperModel
from faster_whisper.feature_extractor import FeatureExtractor

path, threads, mode, audio = sys.argv[1:]
model = WhisperModel(path, compute_type="int8", cpu_threads=int(threads))
model.feature_extractor = FeatureExtractor(model.model.n_mels)  # our folders don't state it
segments, _ = (BatchedInferencePipeline(model) if mode == "batched" else model).transcribe(audio)
for segment in segments:
    print(segment.text, flush=True)
