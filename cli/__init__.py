"""The streamgen command."""

import gc

gc.set_threshold(50_000)  # starting up makes many objects and no garbage
