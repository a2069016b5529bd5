"""Speaks llama-server's `/infill`, with which editors complete code."""
