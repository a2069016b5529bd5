"""Generates text with llama.cpp.

A request passes through these files in order:

- generator.py is the public class, and loading.py loads its model onto the devices that have room.
- answer_builder.py makes an `Answer` (answer.py) of the request, with its prompt from templates/.
- infill.py has the prompt for a gap in code.
- vision.py makes ids of its pictures, and encodes them later. tiles.py says where they lie.
- constraints.py holds it to a schema or grammar, and call_constraints.py keeps its calls valid.
- engine.py has the thread that computes. It runs scheduler.py, which fills each batch.
- pool.py lets answers into the KV cache, reusing what sequences.py and prefix_cache.py have kept.
- native/ calls llama.cpp.

embedder.py stands apart, and turns texts into vectors.
"""

from typing import TYPE_CHECKING

from ...lazy import names_from

__all__ = ["Generation", "Generator", "check_constraint", "features", "gpus", "self_check"]

__getattr__ = names_from(
    __name__,
    {
        ".generator": "Generation Generator check_constraint",
        ".native": "features",
        ".trials": "self_check",
    },
)

if TYPE_CHECKING:
    from .generator import Generation, Generator, check_constraint
    from .native import Gpu, features
    from .trials import self_check


def gpus() -> "list[Gpu]":
    """The GPUs that this build of llama.cpp can use. Only calling this loads llama.cpp."""
    from . import native

    return native.gpus()
