"""Each layer of the ONNX graph builder computes what NumPy does."""

import math

import numpy as np
import onnxruntime
import pytest

from streamers.backends.models.convert.graph import WEIGHT_LIMIT, quantized, writing_graph


def random(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


@pytest.fixture
def run(tmp_path):
    def run(layer, x):
        with writing_graph(tmp_path / "model.onnx") as graph:
            graph.output("y", layer(graph, graph.input("x", x.shape)), None)
        return onnxruntime.InferenceSession(tmp_path / "model.onnx").run(None, {"x": x})[0]

    return run


def test_rounding_keeps_weights_small_and_a_row_of_zeros_as_it_is():
    weight = random(4, 50) * np.array([[1], [0], [1e-4], [1e4]], np.float32)
    whole, scales = quantized(weight)
    assert np.abs(whole).max(axis=1).tolist() == [WEIGHT_LIMIT, 0, WEIGHT_LIMIT, WEIGHT_LIMIT]
    assert (np.abs(whole * scales[:, None] - weight) <= scales[:, None] * 0.501).all()


def test_linear_layers(run):
    x, weight, bias = random(1, 9, 96), random(80, 96), random(80)
    exact = x @ weight.T + bias
    assert np.allclose(run(lambda g, x: g.float_linear(x, weight, bias), x), exact, atol=1e-4)
    rounded = run(lambda g, x: g.linear(x, weight, bias), x)
    assert np.linalg.norm(rounded - exact) < 0.02 * np.linalg.norm(exact)


def test_the_largest_products_do_not_overflow(run):
    x, weight = np.ones((1, 8, 256), np.float32), np.ones((32, 256), np.float16)
    assert np.allclose(run(lambda g, x: g.linear(x, weight), x), 256)


def test_convolution(run):
    x, weight, bias = random(1, 3, 10), random(5, 3, 3), random(5)
    padded = np.pad(x[0], ((0, 0), (1, 1)))
    columns = [(weight * padded[:, at : at + 3]).sum(axis=(1, 2)) + bias for at in range(0, 10, 2)]
    found = run(lambda g, x: g.convolution(x, weight, bias, stride=2), x)
    assert np.allclose(found[0].T, columns, atol=1e-5)


def test_norm_and_activations(run):
    x, weight = random(1, 4, 16), random(16)
    normal = (x - x.mean(-1, keepdims=True)) / x.std(-1, keepdims=True)
    found = run(lambda g, x: g.layer_norm(x, weight, weight), x)
    assert np.allclose(found, normal * weight + weight, atol=1e-4)
    assert np.allclose(run(lambda g, x: g.silu(x), x), x / (1 + np.exp(-x)), atol=1e-5)
    gelu = x * (1 + np.vectorize(math.erf)(x / math.sqrt(2))) / 2
    assert np.allclose(run(lambda g, x: g.gelu(x), x), gelu, atol=1e-5)


@pytest.mark.parametrize("has_bias", [False, True])
def test_attention(run, has_bias):
    x, bias = random(1, 6, 48), random(1, 2, 6, 6)
    query, key, value = x.reshape(6, 3, 2, 8).transpose(1, 2, 0, 3)
    scores = query @ key.transpose(0, 2, 1) / math.sqrt(8)
    if has_bias:
        scores += bias[0]
    shares = np.exp(scores) / np.exp(scores).sum(-1, keepdims=True)
    expected = (shares @ value).transpose(1, 0, 2).reshape(1, 6, 16)

    def layer(graph, x):
        return graph.attention(*graph.split(x, 3), 2, graph.floats(bias) if has_bias else "")

    assert np.allclose(run(layer, x), expected, atol=1e-5)
