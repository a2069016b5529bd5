"""`streamgen generate`, for one question. Start with `command.py`."""
