"""Which kernels to load a model for, and what to convert it to: python benchmarks/kernels.py PART

`speed [MODEL...]` compares weights that are repacked with weights that are only mapped.
`divergence [CHECKPOINT [QUANT...]]` compares each quantization's logits with the float model's.
"""

import statistics
import sys
import time
from contextlib import closing

import numpy as np
from texts import manual

from streamers.backends.hardware import usable_cores
from streamers.backends.llama import native
from streamers.backends.models import DEFAULT_CHAT_MODEL, chat_model

ROUNDS = 3
BATCHES = {  # the rows in a batch, the tokens in each row, and how many such batches are timed
    "one token": (1, 1, 8),
    "a draft of 4": (1, 4, 3),
    "a draft of 8": (1, 8, 2),
    "16 rows": (16, 1, 2),
    "a prompt of 24": (1, 24, 1),
    "a prompt of 256": (1, 256, 1),
}
TOPICS = ("execmodel", "objects", "exceptions", "import")
TOKENS_PER_TOPIC = 256


def text_ids(model, topic):
    return model.tokenize(manual(topic).encode(), markers=False)[:TOKENS_PER_TOPIC]


def new_context(model):
    context = native.Context(model, sequences=16, batch=256, threads=usable_cores())
    context.grow(512)
    return context


def timed(path, repack):
    """The seconds to load, and for each kind of batch. Then the logits after the last."""
    started = time.perf_counter()
    model = native.LlamaModel(path, repack=repack)
    seconds = {"loading": time.perf_counter() - started}
    ids = text_ids(model, TOPICS[0])
    with closing(new_context(model)) as context:
        context.decode([native.BatchPart(0, 0, ids[:1], 1)])  # the first batch is slower
        for name, (rows, length, count) in BATCHES.items():
            for row in range(rows):
                context.clear(row)
            outputs = length if "draft" in name else 1
            started = time.perf_counter()
            for start in range(0, count * length, length):
                tokens = ids[start : start + length]
                context.decode(
                    [native.BatchPart(row, start, tokens, outputs) for row in range(rows)]
                )
            seconds[name] = (time.perf_counter() - started) / count
        logits = np.array(context.logits(length - 1))
    model.free()
    return seconds, logits


def speed(*models):
    print(native.features())
    for name in models or [DEFAULT_CHAT_MODEL]:
        path = chat_model(name)
        print(f"{name}, which we load {'repacked' if native.should_repack(path) else 'mapped'}:")
        rounds = [(timed(path, True), timed(path, False)) for _ in range(ROUNDS)]
        for what in ("loading", *BATCHES):
            repacked, mapped = (
                statistics.median(seconds[what] for seconds, _ in runs)
                for runs in zip(*rounds, strict=True)
            )
            ratio = repacked / mapped
            print(f"  {what:<16} repacked {repacked:6.3f} s  mapped {mapped:6.3f} s  {ratio:5.2f}x")
        (_, first), (_, second) = rounds[0]
        print(f"  their divergence {kl(log_softmax(first), log_softmax(second)):.5f}", flush=True)


def log_softmax(logits):
    shifted = logits - logits.max(axis=-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True))


def kl(expected, found):
    """The mean Kullback-Leibler divergence of log probabilities, in nats for each token."""
    return float((np.exp(expected) * (expected - found)).sum(axis=-1).mean())


def log_probabilities(path):
    """Those of the next token, at each place in the texts."""
    model = native.LlamaModel(path, repack=native.should_repack(path))
    step, rows = native.MAX_OUTPUTS, []
    with closing(new_context(model)) as context:
        for topic in TOPICS:
            context.clear(0)
            ids = text_ids(model, topic)
            for start in range(0, len(ids), step):
                tokens = ids[start : start + step]
                context.decode([native.BatchPart(0, start, tokens, len(tokens))])
                rows += [np.array(context.logits(row)) for row in range(len(tokens))]
    return log_softmax(np.stack(rows))


def divergence(checkpoint="ibm-granite/granite-4.0-350m", *quants):
    expected = log_probabilities(chat_model(f"{checkpoint}:BF16"))
    print(f"{checkpoint} against BF16, over {len(expected)} tokens:")
    for quant in quants or ("Q8_0", "Q6_K", "Q5_K_M", "Q4_K_M"):
        path = chat_model(f"{checkpoint}:{quant}")
        found = log_probabilities(path)
        same = (expected.argmax(axis=-1) == found.argmax(axis=-1)).mean()
        print(
            f"  {quant:<7} {path.stat().st_size / 1e6:5.0f} MB"
            f"  divergence {kl(expected, found):.4f}  the same first choice {same:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    parts = {"speed": speed, "divergence": divergence}
    if len(sys.argv) < 2 or sys.argv[1] not in parts:
        sys.exit(__doc__)
    parts[sys.argv[1]](*sys.argv[2:])
