"""The engines that make ids. They never print: notes go to the `streamers` logger."""

import logging

logging.getLogger("streamers").addHandler(logging.NullHandler())
