"""MODEL THREADS plain|batched AUDIO: faster-whisper with its defaults, in int8."""

import sys

from faster_whisper import BatchedInferencePipeline, WhisperModel

path, threads, mode, audio = sys.argv[1:]
model = WhisperModel(path, compute_type="int8", cpu_threads=int(threads))
for segment in (BatchedInferencePipeline(model) if mode == "batched" else model).transcribe(audio)[
    0
]:
    print(segment.text, flush=True)
