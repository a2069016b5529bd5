"""The engines that make ids. They never print: notes go to the `streamers` logger."""

import logging
import os
from typing import TYPE_CHECKING

from ..lazy import names_from

if TYPE_CHECKING:
    from .hardware import memory, usable_cores
else:
    __getattr__ = names_from(__name__, {".hardware": "memory usable_cores"})

__all__ = ["memory", "usable_cores"]

logging.getLogger("streamers").addHandler(logging.NullHandler())

# Left to itself, ONNX Runtime reports to Microsoft and stores a device id. It reads this variable
# when it is imported, and every backend is imported after this file.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
