"""Makes a GPU as small as a test needs, and a model that is heavy but quick to run."""

import ctypes
import http.client
import json
import re
from contextlib import closing, contextmanager

import numpy as np
import pytest

from streamers.backends.llama.native import library

from .ggufs import ATTENTION, FEED, HEADS, WIDTH, Toy, write_gguf
from .running import read_until, start

MIB = 1 << 20
HEAVY_LAYERS = 8
HEAVY_LAYER_BYTES = 24 * MIB
HEAVY_TOKEN_BYTES = HEAVY_LAYERS * 2 * 2 * WIDTH  # in the KV cache: a key and a value, in float16
_EXPERTS = 128
_BLOCK_BYTES = 512 * MIB


def write_heavy_gguf(path):
    """Nearly all of its weight is in experts, of which each token uses one."""
    experts = np.zeros((_EXPERTS, WIDTH, WIDTH), np.float32)
    layer = ATTENTION | {name: FEED[name] for name in ("attn_norm", "ffn_norm")}
    layer["ffn_gate_inp"] = (_EXPERTS, WIDTH)
    layer |= {f"ffn_{name}_exps.weight": experts for name in ("gate", "up", "down")}
    settings = {
        "expert_count": _EXPERTS,
        "expert_used_count": 1,
        "expert_feed_forward_length": WIDTH,
        "attention.head_count_kv": HEADS,
        "context_length": 1 << 20,
    }
    return write_gguf(path, Toy("qwen3moe", [layer] * HEAVY_LAYERS, settings))


class Ballast:
    """Holds a GPU's memory, as another program would."""

    def __init__(self, gpu):
        self._gpu = gpu
        self._buffers = []

    def leave_free(self, size):
        kind = _call("ggml_backend_dev_buffer_type", ctypes.c_void_p(self._gpu.handle))
        while (surplus := (before := self._gpu.free_bytes()) - size) > 2 * MIB:
            block = ctypes.c_size_t(min(surplus - MIB, _BLOCK_BYTES))
            buffer = _call("ggml_backend_buft_alloc_buffer", kind, block)
            assert buffer, f"{before // MIB} MiB are said to be free, but can't be had"
            self._buffers.append(buffer)
            if self._gpu.free_bytes() == before:
                pytest.skip("this GPU's driver does not count the memory that is in use")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for buffer in self._buffers:
            _call("ggml_backend_buffer_free", buffer)


def _call(name, *arguments):
    return ctypes.c_void_p(library.bind(name, ctypes.c_void_p)(*arguments))


@contextmanager
def serving(model, env=None):
    """Give `streamgen serve` on loopback, and a function that posts to it and gives the reply."""
    with start("serve", "-m", model, "-t", 1, "--port", 0, env=env) as server:
        port = int(re.search(r":(\d+)/v1", read_until(server.stderr, "/v1\n"))[1])
        with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=90)) as connection:

            def ask(**fields):
                body = {"messages": [{"role": "user", "content": "Hi"}], "temperature": 0}
                headers = {"Content-Type": "application/json"}
                connection.request(
                    "POST", "/v1/chat/completions", json.dumps(body | fields), headers
                )
                return connection.getresponse()

            yield server, ask
