"""Checks that an engine computes the same on a device as on the CPU, for `info --check`."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

_MAX_DIFFERENCE = 0.1  # rounding gives about 0.02, and a broken kernel about 1


@dataclass(frozen=True)
class Trial:
    """The result of running an engine on one device, with a model of random weights."""

    device: str
    passed: bool
    detail: str


def compare(device: str, run: Callable[[], Any], expected: Any) -> Trial:
    """Compare the array that `run` gives with the `expected` one. If it raises, the trial fails."""
    started = time.perf_counter()
    try:
        found = run()
    except Exception as error:  # ONNX Runtime's errors share no narrower class
        return Trial(device, False, str(error).strip().partition("\n")[0])
    difference = np.linalg.norm(found - expected) / np.linalg.norm(expected)
    seconds = time.perf_counter() - started
    detail = f"{difference:.2%} from the CPU's reference, in {seconds:.2f} s"
    return Trial(device, bool(difference < _MAX_DIFFERENCE), detail)
