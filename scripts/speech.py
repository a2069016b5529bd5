"""Makes the speech that the demo and the tests use, with Piper's LJSpeech voice.

pip install piper-tts && python scripts/speech.py
"""

from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice

ROOT = Path(__file__).parent.parent
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
CLIPS = {
    "examples/harbour.ogg": (
        "The old lighthouse stands at the end of the island. "
        "Every morning, the keeper climbs the stairs and cleans the glass. "
        "When the weather turns bad, the fishing boats follow the light, and they come home "
        "safely before the storm reaches the village. "
        "In winter, the children bring him bread and apples."
    ),
    "tests/data/garden.ogg": "My sister grows yellow flowers in the garden behind the kitchen.",
    "tests/data/thanks.ogg": "Thank you.",
}


def main():
    hf_hub_download("rhasspy/piper-voices", VOICE + ".json")
    voice = PiperVoice.load(hf_hub_download("rhasspy/piper-voices", VOICE))
    rate = voice.config.sample_rate
    pause = np.zeros(rate * 6 // 10, np.float32)
    for name, text in CLIPS.items():
        parts = [
            part for each in voice.synthesize(text) for part in (each.audio_float_array, pause)
        ]
        frame = av.AudioFrame.from_ndarray(0.7 * np.concatenate(parts)[None], "flt", "mono")
        frame.sample_rate = rate
        with av.open(ROOT / name, "w") as file:
            stream = file.add_stream("libopus", 24_000, layout="mono", bit_rate=24_000)
            file.mux(stream.encode(frame))
            file.mux(stream.encode(None))


if __name__ == "__main__":
    main()
