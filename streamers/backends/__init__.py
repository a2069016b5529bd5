"""The engines that make ids. They never print: notes go to the `streamers` logger."""

import logging

from .hardware import memory, usable_cores

__all__ = ["memory", "usable_cores"]

logging.getLogger("streamers").addHandler(logging.NullHandler())
