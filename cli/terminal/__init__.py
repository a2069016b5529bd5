"""Writes to the terminal: the screen, the panel's frame, answers and Markdown."""
