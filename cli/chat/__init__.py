"""`streamgen chat` and `streamgen history`. Start with `command.py`, which reads each line."""
