"""A CTranslate2 Whisper's size, from the index of its model.bin, and what follows from that."""

import math
from dataclasses import dataclass
from pathlib import Path

from ...models.whisper_weights import tensor_shapes

_FRAMES = 1500
_HEAD_WIDTH = 64
_MOST_WINDOWS = {"cpu": 8, "cuda": 24, "metal": 8}  # in a batch: more are no faster
_MOST_BYTES = {"cpu": 2e9, "cuda": 8e9, "metal": 2e9}  # for all batches, however much is free


@dataclass(frozen=True)
class Shape:
    encoder_layers: int
    decoder_layers: int
    width: int
    weights: int

    @property
    def is_pruned(self) -> bool:
        """As turbo and the distilled models are, which were trained without translation."""
        return self.decoder_layers < self.encoder_layers

    def sound_heads(self, stated: list[list[int]]) -> list[list[int]]:
        """The heads to align words by. Distilled models state their teacher's, which they lack."""
        layers, heads = self.decoder_layers, self.width // _HEAD_WIDTH
        if stated and all(0 <= layer < layers and 0 <= head < heads for layer, head in stated):
            return stated
        return [[layer, head] for layer in range(layers // 2, layers) for head in range(heads)]

    def windows_at_once(self, device: str, workers: int, free: int) -> int:
        """How many windows one worker's batch may have."""
        number = 4 if device == "cpu" else 2
        window = _FRAMES * self.width * (2 * self.decoder_layers * number + 12)  # keys and values
        attention = _FRAMES**2 * self.width // _HEAD_WIDTH * number  # while it is encoded
        room = min(free / 2, _MOST_BYTES[device]) / workers
        count = (room - attention) // window if device == "cpu" else room // (window + attention)
        return int(max(1, min(_MOST_WINDOWS[device], count)))


def read_shape(path: Path) -> Shape:
    sizes = tensor_shapes(path)

    def layers(side: str) -> int:
        return len(
            {each.split("/")[1] for each in sizes if each.startswith(f"{side}/layer_")}
            - {"layer_norm"}
        )

    width = sizes["decoder/layer_norm/gamma"][0]
    return Shape(layers("encoder"), layers("decoder"), width, sum(map(math.prod, sizes.values())))
