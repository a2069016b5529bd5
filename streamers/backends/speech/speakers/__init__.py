"""Tells who spoke when: by the sound of the voices, or by a channel each.

pieces.py (short pieces of one voice) -> embedding_describer.py or cepstra.py (how each sounds) ->
voices.py (groups of pieces) -> tracker.py (lasting numbers) -> timeline.py (each word's speaker).
For a recording, the reading thread does all but the last step. models.py puts them together.
"""
