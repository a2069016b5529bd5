"""`streamgen transcribe`, from recordings to files. Start with `command.py`."""
