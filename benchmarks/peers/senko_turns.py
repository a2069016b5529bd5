"""Writes senko's turns as NAME.rttm: python benchmarks/peers/senko_turns.py FOLDER AUDIO...

It needs `pip install senko av`, best in a venv of its own.
"""

import sys
import time
from pathlib import Path

import av
import numpy as np
import senko


def samples_of(audio):
    resampler = av.AudioResampler("flt", "mono", 16_000)
    with av.open(audio) as file:
        frames = [out for frame in file.decode(audio=0) for out in resampler.resample(frame)]
    return np.concatenate([frame.to_ndarray()[0] for frame in frames]).clip(-1, 1)


def main(folder, *recordings):
    Path(folder).mkdir(parents=True, exist_ok=True)
    diarizer = senko.Diarizer(device="cpu", warmup=False)
    for audio in map(Path, recordings):
        samples = samples_of(audio)
        started = time.process_time()
        turns = diarizer.diarize_samples(samples)["raw_segments"]
        print(f"{audio.name:<20} {time.process_time() - started:.1f} s of CPU", flush=True)
        lines = [
            f"SPEAKER {audio.stem} 1 {turn['start']:.3f} {turn['end'] - turn['start']:.3f}"
            f" <NA> <NA> {turn['speaker']} <NA> <NA>\n"
            for turn in turns
        ]
        Path(folder, f"{audio.stem}.rttm").write_text("".join(lines))


if __name__ == "__main__":
    main(*sys.argv[1:])
