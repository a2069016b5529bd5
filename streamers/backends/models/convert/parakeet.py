"""Converts a transformers Parakeet TDT checkpoint to three int8 ONNX graphs.

The encoder turns a spectrogram into a frame for every 80 ms. The predictor sums up the tokens so
far. The joint layer takes one frame and that summary, and scores the next token and its duration.
"""

import json
import math
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from ..checkpoint import Checkpoint
from ..parakeet_files import ENCODER, JOINT, MAX_FRAMES, PREDICTOR, SETTINGS, ParakeetSettings
from .graph import Array, Graph, writing_graph

_SUPPORTED = {
    "hidden_act": "silu",
    "subsampler_hidden_act": "relu",
    "subsampling_factor": 8,
    "subsampling_conv_kernel_size": 3,
    "subsampling_conv_stride": 2,
}
"""The encoder's settings that have only one value here, which is also their default."""

_BATCH_NORM_EPSILON = 1e-5
_LONGEST_WAVE = 10_000  # of the sinusoids that encode a distance


def check_parakeet(config: dict[str, Any]) -> None:
    """Refuse a variant that would convert, and then give wrong words."""
    for key, supported in _SUPPORTED.items():
        found = config["encoder_config"].get(key, supported)
        if found != supported:
            raise ValueError(f"its {key} is {found!r}, not {supported!r}")
    if config.get("hidden_act", "relu") != "relu":
        raise ValueError(f"its joint layer's hidden_act is {config['hidden_act']!r}, not 'relu'")


def convert_parakeet(checkpoint: Checkpoint, out: Path, graph_class: type[Graph] = Graph) -> None:
    config = checkpoint.config
    settings = ParakeetSettings(
        bands=config["encoder_config"]["num_mel_bins"],
        layers=config["num_decoder_layers"],
        width=config["decoder_hidden_size"],
        blank=config["blank_token_id"],
        durations=config["durations"],
    )
    with writing_graph(out / ENCODER, graph_class) as graph:
        _add_encoder(graph, checkpoint, settings)
    with writing_graph(out / PREDICTOR, graph_class) as graph:
        _add_predictor(graph, checkpoint, settings)
    with writing_graph(out / JOINT, graph_class) as graph:
        _add_joint(graph, checkpoint, settings)
    (out / SETTINGS).write_text(json.dumps(asdict(settings)))
    shutil.copyfile(checkpoint.folder / "tokenizer.json", out / "tokenizer.json")


def _add_encoder(graph: Graph, checkpoint: Checkpoint, settings: ParakeetSettings) -> None:
    features = graph.input("features", [1, 1, "columns", settings.bands])
    x = _subsample(graph, checkpoint, features)
    x = _Conformer(graph, checkpoint, x).encode()
    x = graph.float_linear(x, *_weight_and_bias(checkpoint, "encoder_projector"))
    graph.output("frames", x, [1, "count", settings.width])


def _subsample(graph: Graph, checkpoint: Checkpoint, x: str) -> str:
    """Three strided convolutions, which leave one frame for every eight columns."""
    config = checkpoint.config["encoder_config"]
    channels = config["subsampling_conv_channels"]

    def convolve(x: str, number: int, stride: int = 1, groups: int = 1) -> str:
        weight, bias = _weight_and_bias(checkpoint, f"encoder.subsampling.layers.{number}")
        return graph.convolution(x, weight, bias, stride, groups)

    x = graph.op("Relu", convolve(x, 0, stride=2))
    for depthwise in (2, 5):
        x = convolve(x, depthwise, stride=2, groups=channels)
        x = graph.op("Relu", convolve(x, depthwise + 1))
    x = graph.reshape(graph.transpose(x, [0, 2, 1, 3]), [0, 0, -1])
    weight, bias = _weight_and_bias(checkpoint, "encoder.subsampling.linear")
    scale = math.sqrt(config["hidden_size"]) if config.get("scale_input", True) else 1
    return graph.float_linear(x, weight * scale, bias * scale)


def _add_predictor(graph: Graph, checkpoint: Checkpoint, settings: ParakeetSettings) -> None:
    """One step of the LSTM. Its state is the output and then the cell of each layer in turn."""
    token = graph.input("token", [1], np.int64)
    state_shape = [2 * settings.layers, settings.width]
    state = graph.split(graph.input("state", state_shape), state_shape[0], axis=0)
    x = graph.op("Gather", graph.floats(checkpoint["decoder.embedding.weight"]), token)
    new_state = []
    for layer in range(settings.layers):
        gates = [
            graph.linear(
                source,
                checkpoint[f"decoder.lstm.weight_{side}_l{layer}"],
                checkpoint[f"decoder.lstm.bias_{side}_l{layer}"],
            )
            for source, side in ((x, "ih"), (state[2 * layer], "hh"))
        ]
        x, cell = _lstm_cell(graph, graph.op("Add", *gates), state[2 * layer + 1])
        new_state += [x, cell]
    x = graph.float_linear(x, *_weight_and_bias(checkpoint, "decoder.decoder_projector"))
    graph.output("summary", x, [1, settings.width])
    graph.output("new_state", graph.op("Concat", *new_state, axis=0), state_shape)


def _lstm_cell(graph: Graph, gates: str, cell: str) -> tuple[str, str]:
    """A layer's new output and cell, from its four gates in PyTorch's order."""
    input_gate, forget_gate, candidate, output_gate = graph.split(gates, 4)
    kept = graph.op("Mul", graph.op("Sigmoid", forget_gate), cell)
    added = graph.op("Mul", graph.op("Sigmoid", input_gate), graph.op("Tanh", candidate))
    cell = graph.op("Add", kept, added)
    return graph.op("Mul", graph.op("Sigmoid", output_gate), graph.op("Tanh", cell)), cell


def _add_joint(graph: Graph, checkpoint: Checkpoint, settings: ParakeetSettings) -> None:
    frame = graph.input("frame", [1, settings.width])
    summary = graph.input("summary", [1, settings.width])
    weight, bias = _weight_and_bias(checkpoint, "joint.head")
    logits = graph.linear(graph.op("Relu", graph.op("Add", frame, summary)), weight, bias)
    graph.output("logits", logits, [1, len(bias)])


def _weight_and_bias(checkpoint: Checkpoint, name: str) -> tuple[Any, Any]:
    return checkpoint[f"{name}.weight"], checkpoint[f"{name}.bias"]


class _Conformer:
    """Adds the encoder's layers on `frames`, which is [1, up to `MAX_FRAMES`, width].

    A layer is attention with relative positions and then a convolution, between two halves of a
    feed-forward step. What does not depend on the audio is worked out here, once.
    """

    def __init__(self, graph: Graph, checkpoint: Checkpoint, frames: str) -> None:
        self._graph = graph
        self._checkpoint = checkpoint
        self._frames = frames
        self._config = checkpoint.config["encoder_config"]
        self._width: int = self._config["hidden_size"]
        self._heads: int = self._config["num_attention_heads"]
        self._distances = _distance_encodings(self._width)
        self._count = graph.op("Shape", frames, start=1, end=2)

    def encode(self) -> str:
        x = self._frames
        for number in range(self._config["num_hidden_layers"]):
            layer = f"encoder.layers.{number}"
            for step, part, norm in (
                (self._half_feed_forward, "feed_forward1", "norm_feed_forward1"),
                (self._attention, "self_attn", "norm_self_att"),
                (self._convolution, "conv", "norm_conv"),
                (self._half_feed_forward, "feed_forward2", "norm_feed_forward2"),
            ):
                x = self._graph.op("Add", x, step(x, f"{layer}.{part}", f"{layer}.{norm}"))
            x = self._graph.layer_norm(x, *self._layer(f"{layer}.norm_out"))
        return x

    def _half_feed_forward(self, x: str, name: str, norm: str) -> str:
        graph = self._graph
        x = graph.silu(self._normed_linear(x, norm, *self._layer(f"{name}.linear1")))
        # A few frames are far larger than the rest here, and would leave those no precision.
        peaks = graph.op("ReduceMax", x, graph.integers([-1]))
        scales = graph.op("Max", peaks, graph.floats(1.0))
        weight, bias = self._layer(f"{name}.linear2")
        x = graph.linear(graph.op("Mul", x, graph.op("Reciprocal", scales)), weight / 2)
        x = graph.op("Mul", x, scales)
        return graph.op("Add", x, graph.floats(bias / 2)) if bias.any() else x

    def _attention(self, x: str, name: str, norm: str) -> str:
        graph = self._graph
        weights, biases = zip(*(self._layer(f"{name}.{each}_proj") for each in "qkv"), strict=True)
        query, key, value = graph.split(
            self._normed_linear(x, norm, np.concatenate(weights), np.concatenate(biases)), 3
        )
        for_content = graph.op("Add", query, graph.floats(self._tensor(f"{name}.bias_u").ravel()))
        for_distance = graph.op("Add", query, graph.floats(self._tensor(f"{name}.bias_v").ravel()))
        scores = self._distance_scores(for_distance, f"{name}.relative_k_proj")
        x = graph.attention(for_content, key, value, self._heads, scores)
        return graph.linear(x, *self._layer(f"{name}.o_proj"))

    def _distance_scores(self, query: str, name: str) -> str:
        """For each head and pair of frames, what their distance adds to the attention score."""
        graph, count = self._graph, self._count
        head_width = self._width // self._heads
        keys = self._tensor(f"{name}.weight") @ self._distances.T / math.sqrt(head_width)
        keys_by_head = graph.floats(keys.reshape(1, self._heads, head_width, -1))
        middle = graph.integers([MAX_FRAMES])
        in_reach = self._slice(
            keys_by_head, graph.op("Sub", middle, count), graph.op("Add", middle, count)
        )
        query = graph.transpose(graph.reshape(query, [0, 0, self._heads, -1]), [0, 2, 1, 3])
        by_distance = graph.op("MatMul", query, in_reach)

        # Each row has the distances from count - 1 down to -count, and row i needs those from i
        # down. Read as rows that are one shorter, each starts one place further left.
        flat = graph.reshape(by_distance, [0, 0, -1])
        one, last = graph.integers([1]), graph.integers([-1])
        flat = self._slice(flat, graph.op("Sub", count, one), last)
        shape = graph.op("Concat", graph.integers([0, 0]), count, last, axis=0)
        return self._slice(graph.op("Reshape", flat, shape), graph.integers([0]), count)

    def _convolution(self, x: str, name: str, norm: str) -> str:
        graph = self._graph
        weight, bias = self._layer(f"{name}.pointwise_conv1")
        value, gate = graph.split(self._normed_linear(x, norm, weight[:, :, 0], bias), 2)
        x = graph.op("Mul", value, graph.op("Sigmoid", gate))

        # ONNX Runtime's fast depthwise kernel is for images, so the frames become one row.
        x = graph.transpose(graph.reshape(x, [1, 1, -1, self._width]), [0, 3, 1, 2])
        weight, bias = self._depthwise_with_batch_norm(name)
        x = graph.convolution(x, weight[:, :, None], bias, groups=self._width)
        x = graph.reshape(graph.transpose(x, [0, 2, 3, 1]), [1, -1, self._width])

        weight, bias = self._layer(f"{name}.pointwise_conv2")
        return graph.linear(graph.silu(x), weight[:, :, 0], bias)

    def _depthwise_with_batch_norm(self, name: str) -> tuple[Array, Array]:
        weight, bias = self._layer(f"{name}.depthwise_conv")
        gain, shift = self._layer(f"{name}.norm")
        scale = gain / np.sqrt(self._tensor(f"{name}.norm.running_var") + _BATCH_NORM_EPSILON)
        mean = self._tensor(f"{name}.norm.running_mean")
        return weight * scale[:, None, None], (bias - mean) * scale + shift

    def _normed_linear(self, x: str, norm: str, weight: Array, bias: Array) -> str:
        """A layer norm, and then a linear layer.

        The norm's shift can be a hundred times its gain, and rounding would then lose the signal.
        So the shift goes into the layer's bias, which is not rounded.
        """
        gain, shift = self._layer(norm)
        x = self._graph.layer_norm(x, gain, np.zeros_like(shift))
        return self._graph.linear(x, weight, bias + weight @ shift)

    def _slice(self, x: str, start: str, stop: str) -> str:
        """Along the last axis."""
        return self._graph.op("Slice", x, start, stop, self._graph.integers([-1]))

    def _layer(self, name: str) -> tuple[Array, Array]:
        """A layer's weight and bias. One that has no bias gets zeros."""
        weight = self._tensor(f"{name}.weight")
        if f"{name}.bias" not in self._checkpoint.shapes:
            return weight, np.zeros(len(weight), np.float32)
        return weight, self._tensor(f"{name}.bias")

    def _tensor(self, name: str) -> Array:
        return self._checkpoint[name].astype(np.float32, copy=False)


def _distance_encodings(width: int) -> Array:
    """A row of alternate sines and cosines for each distance, from `MAX_FRAMES` - 1 downwards."""
    distances = np.arange(MAX_FRAMES - 1, -MAX_FRAMES - 1, -1)
    angles = np.outer(distances, _LONGEST_WAVE ** (-np.arange(0, width, 2) / width))
    return np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, width).astype(np.float32)
