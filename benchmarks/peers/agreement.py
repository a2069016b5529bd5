"""MODEL THREADS LANGUAGE: live words from 16 kHz samples on stdin, the plain way.

Every second, `WhisperModel.transcribe` runs on the buffer, and words that two passes agree on
are committed. Past 15 s the buffer is cut at the last committed word.
"""

import sys
import threading
import time

import numpy as np
from faster_whisper import WhisperModel

path, threads, language = sys.argv[1:]
model = WhisperModel(path, compute_type="int8", cpu_threads=int(threads))
received = bytearray()


def read():
    while block := sys.stdin.buffer.read1():
        received.extend(block)


reader = threading.Thread(target=read)
reader.start()
offset, committed, heard, before, last = 0.0, 0.0, 0, [], False
while not last:
    while reader.is_alive() and len(received) < 2 * (heard + 16_000):
        time.sleep(0.02)
    last, heard = not reader.is_alive(), len(received) // 2
    audio = np.frombuffer(received[2 * int(offset * 16_000) : 2 * heard], "<i2") / np.float32(32768)
    segments, _ = model.transcribe(audio, language=language, word_timestamps=True)
    words = [
        w for each in segments for w in each.words if offset + (w.start + w.end) / 2 > committed
    ]
    now, count = [word.word.strip(" ,.?!").lower() for word in words], 0
    while count < len(now) and (last or now[count : count + 1] == before[count : count + 1]):
        print(words[count].word, end="", flush=True)
        committed, count = offset + words[count].end, count + 1
    before = now[count:]
    if heard / 16_000 - offset > 15:
        offset = max(offset, committed)
