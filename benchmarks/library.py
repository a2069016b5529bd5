"""The library's cost per token, against its peers: python benchmarks/library.py"""

import time

import numpy as np
import splintr
import transformers
from measure import CHAT, report
from texts import mixed
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

from streamers import ByteLevelStreamingDecoder, TextStreamer
from streamers.backends.models.locate import tokenizer_file

PATH = str(tokenizer_file(CHAT))
TOKENIZER = Tokenizer.from_file(PATH)
IDS = TOKENIZER.encode(mixed()).ids[:100_000]


def nanoseconds(step, values):
    started = time.perf_counter_ns()
    for value in values:
        step(value)
    return (time.perf_counter_ns() - started) / len(values)


def decode_stream(values):
    step, tokenizer = DecodeStream().step, TOKENIZER
    started = time.perf_counter_ns()
    for value in values:
        step(tokenizer, value)
    return (time.perf_counter_ns() - started) / len(values)


def best(rounds, *timers):
    return [
        min(times)
        for times in zip(*([each() for each in timers] for _ in range(rounds)), strict=True)
    ]


def our_put():
    return TextStreamer(TOKENIZER, echo=False).put


def their_put():
    streamer = transformers.TextStreamer(transformers.PreTrainedTokenizerFast(tokenizer_file=PATH))
    streamer.on_finalized_text = lambda text, stream_end=False: None
    return streamer.put


def main():
    cold = nanoseconds(ByteLevelStreamingDecoder(TOKENIZER).add_token, IDS)
    print(f"first pass, while each step is learnt: {cold:.0f} ns")
    rust = splintr.from_json(PATH)
    ours, theirs, stream = best(
        15,
        lambda: nanoseconds(ByteLevelStreamingDecoder(TOKENIZER).add_token, IDS),
        lambda: nanoseconds(rust.streaming_decoder().add_token, IDS),
        lambda: decode_stream(IDS),
    )
    report("add_token against splintr-rs", ours, theirs, "ns")
    report("add_token against DecodeStream", ours, stream, "ns")
    rows = [np.array([each]) for each in IDS[:30_000]]
    timers = [lambda make=make: nanoseconds(make(), rows) for make in (our_put, their_put)]
    report("TextStreamer.put against transformers", *best(5, *timers), "ns")
    for name, ids in (("with", IDS), ("without", TOKENIZER.encode(mixed().replace("\n", " ")).ids)):
        streams = [[[each] for each in ids[:10_000]] * count for count in (1, 10, 100)]
        times = best(3, *(lambda each=each: nanoseconds(our_put(), each) for each in streams))
        print(f"put {name} newlines, 10k, 100k and 1M ids:", *(f"{each:.0f} ns" for each in times))


if __name__ == "__main__":
    main()
