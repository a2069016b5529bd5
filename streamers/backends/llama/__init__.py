"""Generates text with llama.cpp.

A request passes through these files in order:

- generator.py is the public class, and loading.py loads its model, as far as fitting.py allows.
- runner.py sees one request through, on the caller's thread.
- answer_builder.py makes an `Answer` (answer.py) of it, with prompts.py and sampling.py.
- constraints.py holds it to a schema or grammar, and call_constraints.py keeps its calls valid.
- engine.py is the thread that computes. It runs scheduler.py, which fills each batch.
- pool.py lets answers into the KV cache, reusing what sequences.py and prefix_cache.py have kept.
- growing_context.py gives the pool more room, for as long as there is memory.
"""

from typing import TYPE_CHECKING

from ...lazy import names_from

__all__ = ["Generation", "Generator", "check_constraint", "features", "gpus", "self_check"]

__getattr__ = names_from(__name__, {".generator": "Generation Generator check_constraint"})

if TYPE_CHECKING:
    from ..trial import Trial
    from .generator import Generation, Generator, check_constraint
    from .native.library import Gpu


def gpus() -> "list[Gpu]":
    """The GPUs that this build of llama.cpp can use."""
    from .native import api

    return api.gpus()


def features() -> str:
    """What this build of llama.cpp was compiled for."""
    from .native import api

    return api.features()


def self_check() -> "list[Trial]":
    """Run a model of random weights on each device, and compare with the CPU."""
    from .trials import trials

    return trials()
